//! The DataTree: the nodes and sessions as of the last applied txn.
//!
//! It changes only by [`DataTree::apply`], which cannot fail and reads nothing but the txn, so the
//! live server, recovery and the offline tools all reach the same state.
//!
//! A node holds its own name and the id of its parent; there is no copy of its path. Nodes lie in
//! copy-on-write pages, which is what makes [`DataTree::freeze`] cheap.

mod acl_cache;
mod apply;
mod digest;
mod frozen;
mod loader;
mod mutate;
mod node;
mod prefetch;
pub mod quota;

use std::collections::{BTreeMap, VecDeque};

use ahash::HashMap;

pub use acl_cache::SharedAcl;
pub use digest::ContentCrc;
pub use frozen::{FrozenTree, NodeRecord, OPEN_ACL_KEY};
pub use loader::{LoadError, TreeLoader};
pub use node::NodeRef;
pub use prefetch::Fetch;

use crate::collections::{Slab, Table};
use crate::protocol::{Acl, AclList, SessionId, StatPersisted, Zxid, path, perms};
use acl_cache::AclCache;
use node::{Directory, Node, NodeId, ROOT};

pub struct DataTree {
    nodes: Slab<Node>,
    directories: Slab<Directory>,
    acls: AclCache,
    /// Each session's timeout in milliseconds.
    sessions: BTreeMap<SessionId, i32>,
    ephemerals: HashMap<SessionId, Ephemerals>,
    ephemeral_count: usize,
    /// Containers and TTL nodes.
    reapable: Table<NodeId>,
    /// `/zookeeper/quota`, which every write consults.
    quota_root: Option<NodeId>,
    last_zxid: Zxid,
    digest: u64,
    digest_log: VecDeque<(Zxid, u64)>,
    path_bytes: u64,
}

/// Those of one session.
#[derive(Default)]
struct Ephemerals {
    nodes: Table<NodeId>,
    path_bytes: usize,
}

impl DataTree {
    /// The tree of a new server: only the built-in nodes.
    pub fn new() -> Self {
        let mut tree = Self::bare();
        let (empty, stat) = (Some(&[][..]), StatPersisted::default());
        let zookeeper = tree.insert(ROOT, path::ZOOKEEPER, empty, &AclList::OPEN, stat);
        tree.insert(zookeeper, path::QUOTA, empty, &AclList::OPEN, stat);
        let read_only: AclList = [Acl::world(perms::READ)].into_iter().collect();
        tree.insert(zookeeper, path::CONFIG, empty, &read_only, StatPersisted { aversion: -1, ..stat });
        tree
    }

    /// The root alone.
    fn bare() -> Self {
        let mut nodes = Slab::default();
        let root = Node::new(ROOT, path::ROOT, Some(&[]), acl_cache::OPEN, StatPersisted::default());
        let digest = root.digest(path::ROOT);
        nodes.insert(root);
        Self {
            nodes,
            directories: Slab::default(),
            acls: AclCache::new(),
            sessions: BTreeMap::new(),
            ephemerals: HashMap::default(),
            ephemeral_count: 0,
            reapable: Table::default(),
            quota_root: None,
            last_zxid: Zxid::default(),
            digest,
            digest_log: VecDeque::new(),
            path_bytes: path::ROOT.len() as u64,
        }
    }

    pub fn root(&self) -> NodeRef<'_> {
        self.node(ROOT)
    }

    /// Takes any text: an invalid path just names no node, except that `""` is the root too.
    #[inline]
    pub fn get(&self, path: &str) -> Option<NodeRef<'_>> {
        match path.as_bytes() {
            b"" | b"/" => Some(self.root()),
            [b'/', names @ ..] => names.split(|&byte| byte == b'/').try_fold(self.root(), NodeRef::child),
            _ => None,
        }
    }

    #[inline]
    fn node(&self, id: NodeId) -> NodeRef<'_> {
        NodeRef::new(self, id)
    }

    pub fn last_zxid(&self) -> Zxid {
        self.last_zxid
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The digests after recent zxids that are multiples of 128, oldest first.
    pub fn digest_log(&self) -> impl Iterator<Item = (Zxid, u64)> {
        self.digest_log.iter().copied()
    }

    /// Counts the root once; ZooKeeper's reports count it twice.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn ephemeral_count(&self) -> usize {
        self.ephemeral_count
    }

    /// The bytes of all paths and data.
    pub fn approximate_data_size(&self) -> u64 {
        self.path_bytes + self.root().usage().bytes.cast_unsigned()
    }

    /// Each session with its timeout in milliseconds, in order of id.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = (SessionId, i32)> {
        self.sessions.iter().map(|(&id, &timeout_ms)| (id, timeout_ms))
    }

    /// The sessions that own ephemerals, and how many each.
    pub fn ephemeral_owners(&self) -> impl Iterator<Item = (SessionId, usize)> {
        self.ephemerals.iter().map(|(&session, owned)| (session, owned.nodes.len()))
    }

    pub fn ephemeral_count_of(&self, session: SessionId) -> usize {
        self.ephemerals.get(&session).map_or(0, |owned| owned.nodes.len())
    }

    /// The size of the list of their paths.
    pub fn ephemeral_list_bytes(&self, session: SessionId) -> usize {
        4 + self.ephemerals.get(&session).map_or(0, |owned| owned.path_bytes + 4 * owned.nodes.len())
    }

    pub fn ephemerals(&self, session: SessionId) -> impl Iterator<Item = NodeRef<'_>> {
        self.ephemerals
            .get(&session)
            .into_iter()
            .flat_map(|owned| owned.nodes.iter())
            .map(|&id| self.node(id))
    }

    /// The same, in parts as [`Table::part`] gives them.
    pub fn ephemerals_part(
        &self,
        session: SessionId,
        part: usize,
    ) -> Option<impl Iterator<Item = NodeRef<'_>>> {
        Some(self.ephemerals.get(&session)?.nodes.part(part)?.map(|&id| self.node(id)))
    }

    /// Containers and TTL nodes, in parts as [`Table::part`] gives them.
    pub fn reapable(&self, part: usize) -> Option<impl Iterator<Item = NodeRef<'_>>> {
        Some(self.reapable.part(part)?.map(|&id| self.node(id)))
    }
}

impl Default for DataTree {
    fn default() -> Self {
        Self::new()
    }
}
