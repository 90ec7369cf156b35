//! The changes that Prep has lately decided, laid over the tree. Final may have yet to apply them.
//!
//! Every change passes through here, so an entry is right whether or not its change has been
//! applied since. Applied entries stay for a while, so that Prep judges the next write to a busy
//! node without the tree's lock, and without taking the node out of the cache of Final's core.

use std::hint::black_box;
use std::ops::{Deref, Index, Range};

use ahash::HashMap;
use hashbrown::HashTable;

use crate::collections::KeyHash;
use crate::protocol::{AclList, NodeKind, OpCode, SessionId, Stat, StatPersisted, Zxid, path};
use crate::tree::quota::Usage;
use crate::tree::{ContentCrc, DataTree, Fetch, NodeRef, SharedAcl};

/// How much the entries may grow before the applied ones are forgotten.
const KEPT_BYTES: usize = 4 << 20;
/// Room for more entries than this, as the end of a large session needs, is given back afterwards.
const KEPT_ENTRIES: usize = KEPT_BYTES / size_of::<Record>();
/// Twice what the throttler admits, for each path and its parent. Expiry and reaping have no other bound.
const MAX_PATH_BYTES: usize = 128 << 20;

/// All that judging a write needs to know of a node.
#[derive(Clone)]
pub(super) struct NodeState {
    pub stat: StatPersisted,
    pub acl: SharedAcl,
    pub crc: ContentCrc,
    pub data_length: usize,
    pub num_children: usize,
}

impl NodeState {
    fn of(node: NodeRef<'_>) -> Self {
        Self {
            stat: *node.persisted(),
            acl: node.acl().clone(),
            crc: node.content_crc(),
            data_length: node.data_length(),
            num_children: node.num_children(),
        }
    }

    pub fn to_stat(&self) -> Stat {
        self.stat.to_stat(self.data_length, self.num_children)
    }
}

/// What is at a path.
#[derive(Clone)]
pub(super) struct Entry {
    pub node: Option<NodeState>,
    /// Of the quota on this path, if outstanding changes count towards it.
    pub quota_usage: Option<Usage>,
    changed_at: Zxid,
}

/// Names an entry until the next [`Outstanding::forget_applied`].
#[derive(Clone, Copy)]
pub(super) struct Slot(usize);

struct Record {
    hash: KeyHash,
    path: Range<usize>,
    entry: Entry,
}

pub(super) struct Outstanding {
    /// The tree's digest with all these changes.
    pub digest: u64,
    /// A change to the quotas themselves is among them.
    pub quotas_changed: bool,
    /// False only if there is no quota in the tree, and none among these changes.
    may_have_quotas: bool,
    /// About what the entries hold, and what they held when the applied ones were last forgotten.
    bytes: usize,
    kept_bytes: usize,
    records: Vec<Record>,
    paths: String,
    index: HashTable<(KeyHash, u32)>,
    /// Where each session has created ephemerals. They may since have gone or changed hands.
    ephemerals: HashMap<SessionId, Vec<Slot>>,
    /// The entries as they were before the present txn changed them, and the digest.
    undo: Vec<(Slot, Entry)>,
    undo_digest: u64,
    applied: Zxid,
}

impl Outstanding {
    pub fn new(tree: &DataTree) -> Self {
        Self {
            digest: tree.digest(),
            quotas_changed: false,
            may_have_quotas: tree.has_quotas(),
            bytes: 0,
            kept_bytes: 0,
            records: Vec::new(),
            paths: String::new(),
            index: HashTable::new(),
            ephemerals: HashMap::default(),
            undo: Vec::new(),
            undo_digest: 0,
            applied: tree.last_zxid(),
        }
    }

    /// Copies the nodes that these writes name, and the parents of those that come or go. The tree
    /// is not looked at if they are all here.
    pub fn load<'p>(
        &mut self,
        tree: &impl Deref<Target = DataTree>,
        writes: impl Iterator<Item = (OpCode, &'p str)>,
    ) {
        let mut needed = Vec::with_capacity(writes.size_hint().1.unwrap_or(0));
        for (op, path) in writes {
            needed.push((KeyHash::of(path), path));
            if (op.is_create() || op == OpCode::Delete)
                && let Some((parent, _)) = path::split(path)
            {
                needed.push((KeyHash::of(parent), parent));
            }
        }
        // In short loops, as the tree's prefetch does it. A hash is evidence enough here.
        let mut present = Vec::with_capacity(needed.len());
        needed.retain(|&(hash, _)| self.find(hash, |_| true).map(|slot| present.push(slot)).is_none());
        present.into_iter().for_each(|slot| self.prefetch(slot));
        if !needed.is_empty() {
            tree.prefetch(needed.iter().map(|(_, path)| path.as_bytes()), Fetch::Stat);
            needed.into_iter().for_each(|(_, path)| _ = self.slot(tree, path));
        }
    }

    #[inline]
    fn prefetch(&self, slot: Slot) {
        let Record { hash, path, entry } = &self.records[slot.0];
        let node = entry.node.as_ref().map(|node| (node.stat.mzxid, node.stat.version, node.crc));
        black_box((*hash, self.paths.as_bytes().get(path.start).copied(), entry.changed_at, node));
    }

    #[inline]
    fn find(&self, hash: KeyHash, is: impl Fn(Slot) -> bool) -> Option<Slot> {
        let found = self.index.find(hash.wide(), |&(held, at)| held == hash && is(Slot(at as usize)));
        found.map(|&(_, at)| Slot(at as usize))
    }

    /// The entry for `path`, copied from the tree if there is none yet.
    #[inline]
    pub fn slot(&mut self, tree: &impl Deref<Target = DataTree>, path: &str) -> Slot {
        let hash = KeyHash::of(path);
        self.find(hash, |slot| self.path(slot) == path).unwrap_or_else(|| self.copy(tree, hash, path))
    }

    fn copy(&mut self, tree: &DataTree, hash: KeyHash, path: &str) -> Slot {
        let entry =
            Entry { node: tree.get(path).map(NodeState::of), quota_usage: None, changed_at: Zxid::NONE };
        self.push(hash, path, entry)
    }

    fn push(&mut self, hash: KeyHash, path: &str, entry: Entry) -> Slot {
        let (at, start) = (self.records.len(), self.paths.len());
        self.paths.push_str(path);
        self.bytes += size_of::<Record>() + path.len();
        self.may_have_quotas |= path.starts_with(path::QUOTA);
        self.records.push(Record { hash, path: start..self.paths.len(), entry });
        self.index.insert_unique(hash.wide(), (hash, at as u32), |(hash, _)| hash.wide());
        Slot(at)
    }

    pub fn path(&self, slot: Slot) -> &str {
        &self.paths[self.records[slot.0].path.clone()]
    }

    #[inline]
    pub fn may_have_quotas(&self) -> bool {
        self.may_have_quotas
    }

    /// Counts the copy of `acl` that an entry is about to hold.
    pub fn note_acl(&mut self, acl: &AclList<'_>) {
        self.bytes += acl.as_bytes().len();
    }

    /// Whether Prep must wait for Final before it goes on. Quotas are looked up in the tree alone, so
    /// a change to one must get there first.
    #[inline]
    pub fn must_be_applied(&self) -> bool {
        self.quotas_changed || self.paths.len() > MAX_PATH_BYTES
    }

    pub fn begin_txn(&mut self) {
        self.undo.clear();
        self.undo_digest = self.digest;
    }

    /// The entry, to be changed by the txn `zxid`.
    #[inline]
    pub fn edit(&mut self, slot: Slot, zxid: Zxid) -> &mut Entry {
        let entry = &mut self.records[slot.0].entry;
        if entry.changed_at != zxid {
            self.undo.push((slot, entry.clone()));
            entry.changed_at = zxid;
        }
        entry
    }

    /// Changes the node, which may create or delete it, and the digest with it.
    #[inline]
    pub fn change_node(&mut self, slot: Slot, zxid: Zxid, change: impl FnOnce(&mut Option<NodeState>)) {
        let before = self.node_digest(slot);
        change(&mut self.edit(slot, zxid).node);
        self.digest = self.digest.wrapping_sub(before).wrapping_add(self.node_digest(slot));
    }

    #[inline]
    fn node_digest(&self, slot: Slot) -> u64 {
        self[slot].node.as_ref().map_or(0, |node| node.crc.node_digest(self.path(slot), &node.stat))
    }

    /// Undoes all changes since [`Self::begin_txn`].
    pub fn roll_back(&mut self) {
        self.digest = self.undo_digest;
        for (slot, entry) in self.undo.drain(..) {
            self.records[slot.0].entry = entry;
        }
    }

    pub fn note_if_ephemeral(&mut self, slot: Slot) {
        if let Some(NodeKind::Ephemeral(owner)) = self[slot].node.as_ref().map(|node| node.stat.kind()) {
            self.ephemerals.entry(owner).or_default().push(slot);
        }
    }

    /// Every path at which `session` may have an ephemeral, some of them twice.
    pub fn take_ephemeral_candidates(&mut self, tree: &DataTree, session: SessionId) -> Vec<Slot> {
        let mut slots = self.ephemerals.remove(&session).unwrap_or_default();
        slots.extend(tree.ephemerals(session).map(|node| self.slot(&tree, &node.path())));
        slots
    }

    /// Forgets the applied entries if it is time to. With quotas none may linger, because the tree
    /// changes stats nodes, and counts their usage anew, without a txn.
    #[inline]
    pub fn trim(&mut self, tree: &impl Deref<Target = DataTree>) {
        // Doubled, so that the work stays linear even while Final makes no progress.
        let has_grown = self.bytes > 2 * self.kept_bytes + KEPT_BYTES;
        if has_grown || self.may_have_quotas && self.applied != tree.last_zxid() {
            self.forget_applied(tree);
        }
    }

    /// Drops the entries that say no more than the tree now does.
    pub fn forget_applied(&mut self, tree: &DataTree) {
        if (self.applied, self.kept_bytes) == (tree.last_zxid(), self.bytes) {
            return;
        }
        (self.applied, self.may_have_quotas, self.bytes) = (tree.last_zxid(), tree.has_quotas(), 0);
        self.index.clear();
        self.index.shrink_to(KEPT_ENTRIES, |_| unreachable!("the index is empty"));
        self.ephemerals.clear();
        self.undo.clear();
        self.undo.shrink_to(KEPT_ENTRIES);
        let room = Vec::with_capacity(self.records.len().min(KEPT_ENTRIES));
        let (records, paths) = (std::mem::replace(&mut self.records, room), std::mem::take(&mut self.paths));
        for record in records.into_iter().filter(|record| record.entry.changed_at > tree.last_zxid()) {
            let slot = self.push(record.hash, &paths[record.path], record.entry);
            self.note_if_ephemeral(slot);
        }
        self.kept_bytes = self.bytes;
    }
}

impl Index<Slot> for Outstanding {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: Slot) -> &Entry {
        &self.records[slot.0].entry
    }
}
