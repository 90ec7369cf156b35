//! The rules of each write: which error it gets or, if none, what its txn and its reply hold.
//!
//! The tests run in ZooKeeper's order, because clients tell situations apart by which error wins.

use std::borrow::Cow;

use super::lazy_tree::LazyTree;
use super::outstanding::{NodeState, Outstanding, Slot};
use crate::auth::Identities;
use crate::pipeline::{Database, container_manager};
use crate::protocol::request::{ANY_VERSION, Create, CreateMode, NullablePath, Op, Write};
use crate::protocol::txn::{CreateTxn, SetDataTxn, Txn, TxnBody, TxnHeader, TxnOp};
use crate::protocol::{
    AclList, ErrorCode, MAX_TTL_MS, NodeKind, OpCode, Put, StatPersisted, path, perms, reply,
};
use crate::tree::quota::Usage;
use crate::tree::{ContentCrc, SharedAcl};

/// The tree stores a parent's name once, but the end of a session spells out every path. This fits a
/// million ephemerals on paths of 130 bytes.
const MAX_EPHEMERAL_LIST_BYTES: usize = 128 << 20;

/// One txn in the making. Its changes go straight into `outstanding`, where each part of a multi
/// sees those before it, and stay there unless it is rolled back.
pub(super) struct Transaction<'a, 't> {
    pub(super) db: &'a Database,
    pub(super) tree: &'a LazyTree<'t>,
    pub(super) outstanding: &'a mut Outstanding,
    pub(super) header: TxnHeader,
    /// What the ACLs of its remaining parts may take, once `auth` is expanded.
    acl_budget_bytes: usize,
}

impl<'a, 't> Transaction<'a, 't> {
    pub fn new(
        db: &'a Database,
        tree: &'a LazyTree<'t>,
        outstanding: &'a mut Outstanding,
        header: TxnHeader,
    ) -> Self {
        outstanding.begin_txn();
        Self { db, tree, outstanding, header, acl_budget_bytes: db.config.storage.max_record_size }
    }

    pub fn txn<'w>(&self, body: TxnBody<'w>) -> Txn<'w> {
        let digest = self.db.config.storage.digest_enabled.then_some(self.outstanding.digest);
        Txn { header: self.header, body, digest }
    }

    pub fn roll_back(&mut self) {
        self.outstanding.roll_back();
    }

    /// The error for a write whose record ZooKeeper could not read back.
    pub fn too_large(&self) -> ErrorCode {
        crate::warn_limited!(
            "refusing a write of session {}: its log record would exceed jute.maxbuffer plus its extrasize ({} bytes)",
            self.header.session,
            self.db.config.storage.max_record_size
        );
        ErrorCode::BadArguments
    }

    /// Appends the reply's body to `reply`.
    #[inline]
    pub fn write<'w>(
        &mut self,
        who: &Identities,
        write: &'w Write<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<TxnBody<'w>, ErrorCode> {
        match write {
            Write::Single(op) => self.op(who, op, reply).map(TxnBody::Single),
            Write::Multi(ops) => self.multi(who, ops, reply).map(TxnBody::Multi),
            Write::Reconfig if self.db.config.reconfig_enabled => Err(ErrorCode::Unimplemented),
            Write::Reconfig => Err(ErrorCode::ReconfigDisabled),
            Write::CloseSession => Ok(self.close_session()),
        }
    }

    #[inline]
    fn op<'w>(
        &mut self,
        who: &Identities,
        op: &'w Op<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<TxnOp<'w>, ErrorCode> {
        let txn = match op {
            Op::Create(create) => self.create(who, create, reply),
            Op::Delete { path, version } => self.delete(who, not_null(path)?, *version),
            Op::SetData { path, data, version } => self.set_data(who, path, *data, *version, reply),
            Op::SetAcl { path, acl, version } => self.set_acl(who, path, acl, *version, reply),
            Op::Check { path, version } => return self.check(who, path, *version),
        }?;
        self.outstanding.quotas_changed |=
            self.db.config.enforce_quota && path::is_within(op.path(), path::QUOTA);
        Ok(txn)
    }

    /// A multi that fails still has a reply with a body, and a txn: a code for each part.
    fn multi<'w>(
        &mut self,
        who: &Identities,
        ops: &'w [Op<'_>],
        reply: &mut Vec<u8>,
    ) -> Result<Vec<TxnOp<'w>>, ErrorCode> {
        let (start, mut parts) = (reply.len(), Vec::with_capacity(ops.len()));
        let outcome = ops.iter().try_for_each(|op| {
            let has_stat = op.op().is_create() && op.op() != OpCode::Create;
            reply::put_part(reply, if has_stat { OpCode::Create2 } else { op.op() });
            self.op(who, op, reply).map(|part| parts.push(part))
        });
        match outcome {
            Ok(()) => {}
            Err(ErrorCode::MarshallingError) => return Err(ErrorCode::MarshallingError),
            Err(error) => {
                self.roll_back();
                reply.truncate(start);
                let mut codes = vec![0; parts.len()];
                codes.push(error.code());
                codes.resize(ops.len(), ErrorCode::RuntimeInconsistency.code());
                codes.iter().for_each(|&code| reply::put_failed_part(reply, code));
                parts = codes.into_iter().map(|code| TxnOp::Error { code }).collect();
            }
        }
        reply::put_end_of_parts(reply);
        Ok(parts)
    }

    fn create<'w>(
        &mut self,
        who: &Identities,
        create: &'w Create<'_>,
        reply: &mut Vec<u8>,
    ) -> Result<TxnOp<'w>, ErrorCode> {
        let mode = CreateMode::from_code(create.flags).or(Err(ErrorCode::BadArguments))?;
        let kind = self.kind(create, mode)?;
        let asked = not_null(&create.path)?;
        let parent_path = parent_of(asked)?;
        let acl = self.fix_up(who, &create.acl)?;
        let (parent_slot, parent) = self.node(who, parent_path, perms::CREATE)?;
        let parent_stat = parent.stat;
        let path = match mode.is_sequential() {
            true => Cow::from(format!("{asked}{:010}", parent_stat.cversion)),
            false => Cow::from(asked),
        };
        let slot = self.outstanding.slot(self.tree, validated(&path)?);
        if self.outstanding[slot].node.is_some() {
            return Err(ErrorCode::NodeExists);
        }
        if let NodeKind::Ephemeral(_) = parent_stat.kind() {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        if let NodeKind::Ephemeral(_) = kind {
            self.check_room_for_ephemeral()?;
        }
        let (data, data_length) = (create.data, create.data.map_or(0, <[u8]>::len));
        self.check_and_charge_quota(&path, Usage::of_node(data_length))?;

        let (zxid, parent_cversion) = (self.header.zxid, parent_stat.cversion.wrapping_add(1));
        self.change(parent_slot, |parent| {
            parent.stat.child_created(zxid, parent_cversion);
            parent.num_children += 1;
        });
        let node = NodeState {
            stat: StatPersisted::created(&self.header, kind),
            acl: SharedAcl::new(&acl),
            crc: ContentCrc::new(&path, data),
            data_length: self.stats_length(&path).unwrap_or(data_length),
            num_children: 0,
        };
        reply.put_str(&path);
        if create.op != OpCode::Create {
            node.to_stat().encode(reply);
        }
        self.outstanding.change_node(slot, zxid, |absent| *absent = Some(node));
        self.outstanding.note_if_ephemeral(slot);
        Ok(TxnOp::Create(CreateTxn {
            path,
            data,
            acl,
            kind,
            parent_cversion,
            create2: create.op == OpCode::Create2,
        }))
    }

    /// Outstanding creates are not counted: the throttler keeps those of one session to a few MiB.
    fn check_room_for_ephemeral(&self) -> Result<(), ErrorCode> {
        if self.tree.ephemeral_list_bytes(self.header.session) < MAX_EPHEMERAL_LIST_BYTES {
            return Ok(());
        }
        crate::warn_limited!(
            "refusing an ephemeral for session {}: the paths of those that it has already take {} MiB",
            self.header.session,
            MAX_EPHEMERAL_LIST_BYTES >> 20
        );
        Err(ErrorCode::QuotaExceeded)
    }

    /// The opcode, the mode and the TTL must agree.
    fn kind(&self, create: &Create<'_>, mode: CreateMode) -> Result<NodeKind, ErrorCode> {
        if mode.is_ttl() && !self.db.config.extended_types {
            return Err(ErrorCode::Unimplemented);
        }
        match (mode.is_ttl(), create.ttl_ms, create.op == OpCode::CreateContainer, mode.is_ephemeral()) {
            (true, Some(ms @ 1..=MAX_TTL_MS), ..) => Ok(NodeKind::Ttl { ms }),
            (false, None, true, false) => Ok(NodeKind::Container),
            (false, None, false, true) => Ok(NodeKind::Ephemeral(self.header.session)),
            (false, None, false, false) => Ok(NodeKind::Persistent),
            _ => Err(ErrorCode::BadArguments),
        }
    }

    fn delete<'w>(&mut self, who: &Identities, path: &'w str, version: i32) -> Result<TxnOp<'w>, ErrorCode> {
        if path::is_built_in(path) {
            return Err(ErrorCode::BadArguments);
        }
        let (parent, _) = self.node(who, parent_of(path)?, perms::DELETE)?;
        let slot = self.outstanding.slot(self.tree, path);
        let node = self.outstanding[slot].node.as_ref().ok_or(ErrorCode::NoNode)?;
        next_version(node.stat.version, version)?;
        if node.num_children > 0 {
            return Err(ErrorCode::NotEmpty);
        }
        self.remove(parent, slot, path);
        Ok(TxnOp::Delete { path })
    }

    #[inline]
    fn set_data<'w>(
        &mut self,
        who: &Identities,
        path: &'w str,
        data: Option<&'w [u8]>,
        version: i32,
        reply: &mut Vec<u8>,
    ) -> Result<TxnOp<'w>, ErrorCode> {
        let (slot, node) = self.node(who, validated(path)?, perms::WRITE)?;
        let (current, old_length, new_length) =
            (node.stat.version, node.data_length, data.map_or(0, <[u8]>::len));
        self.check_and_charge_quota(path, Usage::of_resize(old_length, new_length))?;
        let (version, header) = (next_version(current, version)?, self.header);
        self.change(slot, |node| {
            node.stat.set_data(&header, version);
            (node.crc, node.data_length) = (ContentCrc::new(path, data), new_length);
            node.to_stat().encode(reply);
        });
        Ok(TxnOp::SetData(SetDataTxn { path, data, version }))
    }

    fn set_acl<'w>(
        &mut self,
        who: &Identities,
        path: &'w str,
        acl: &'w AclList<'_>,
        version: i32,
        reply: &mut Vec<u8>,
    ) -> Result<TxnOp<'w>, ErrorCode> {
        let (path, acl) = (validated(path)?, self.fix_up(who, acl)?);
        let (slot, node) = self.node(who, path, perms::ADMIN)?;
        let version = next_version(node.stat.aversion, version)?;
        self.change(slot, |node| {
            (node.acl, node.stat.aversion) = (SharedAcl::new(&acl), version);
            node.to_stat().encode(reply);
        });
        Ok(TxnOp::SetAcl { path, acl, version })
    }

    fn check<'w>(&mut self, who: &Identities, path: &'w str, version: i32) -> Result<TxnOp<'w>, ErrorCode> {
        let (_, node) = self.node(who, validated(path)?, perms::READ)?;
        Ok(TxnOp::Check { path, version: next_version(node.stat.version, version)? })
    }

    /// Lists only the paths that fit a record which ZooKeeper can read. Applying it removes the rest too.
    pub fn close_session(&mut self) -> TxnBody<'static> {
        let (session, config) = (self.header.session, &self.db.config.storage);
        let (mut listed, mut list_bytes) = (Vec::new(), 0);
        for slot in self.outstanding.take_ephemeral_candidates(self.tree, session) {
            if self.outstanding[slot]
                .node
                .as_ref()
                .is_some_and(|node| node.stat.kind() == NodeKind::Ephemeral(session))
            {
                let path = self.outstanding.path(slot).to_owned();
                self.remove_unasked(slot, &path);
                list_bytes += 4 + path.len();
                listed.extend((list_bytes <= config.max_record_size / 2).then_some(Cow::from(path)));
            }
        }
        TxnBody::CloseSession { ephemerals: config.close_session_txn.then_some(listed) }
    }

    /// `None` if the node is no longer due for deletion.
    pub fn delete_container<'w>(&mut self, path: &'w str) -> Option<TxnBody<'w>> {
        let slot = self.outstanding.slot(self.tree, path);
        let node = self.outstanding[slot].node.as_ref()?;
        container_manager::is_due(&node.stat, node.num_children, self.header.time, &self.db.config).then(
            || {
                self.remove_unasked(slot, path);
                TxnBody::Single(TxnOp::DeleteContainer { path })
            },
        )
    }

    fn remove_unasked(&mut self, slot: Slot, path: &str) {
        let (parent_path, _) = path::split(path).expect("a node's path has a slash");
        let parent = self.outstanding.slot(self.tree, parent_path);
        self.remove(parent, slot, path);
    }

    fn remove(&mut self, parent: Slot, slot: Slot, path: &str) {
        let (zxid, mut data_length) = (self.header.zxid, 0);
        self.outstanding
            .change_node(slot, zxid, |node| data_length = node.take().map_or(0, |node| node.data_length));
        self.change(parent, |parent| {
            parent.stat.child_deleted(zxid);
            parent.num_children -= 1;
        });
        self.charge_quota(path, -Usage::of_node(data_length));
    }

    /// A node that exists and on which `who` has the permission.
    #[inline]
    fn node(&mut self, who: &Identities, path: &str, perms: i32) -> Result<(Slot, &NodeState), ErrorCode> {
        let slot = self.outstanding.slot(self.tree, path);
        let node = self.outstanding[slot].node.as_ref().ok_or(ErrorCode::NoNode)?;
        self.db.auth.check(who, &node.acl, perms)?;
        Ok((slot, node))
    }

    #[inline]
    fn change(&mut self, slot: Slot, change: impl FnOnce(&mut NodeState)) {
        self.outstanding
            .change_node(slot, self.header.zxid, |node| change(node.as_mut().expect("the node exists")));
    }

    fn fix_up<'w>(&mut self, who: &Identities, asked: &'w AclList<'_>) -> Result<AclList<'w>, ErrorCode> {
        let acl = self.db.auth.fix_up(who, asked.borrowed(), self.acl_budget_bytes);
        let acl =
            acl.map_err(|error| if error == ErrorCode::BadArguments { self.too_large() } else { error })?;
        self.acl_budget_bytes = self.acl_budget_bytes.saturating_sub(acl.as_bytes().len());
        self.outstanding.note_acl(&acl);
        Ok(acl)
    }
}

#[inline]
fn validated(path: &str) -> Result<&str, ErrorCode> {
    path::is_valid(path).then_some(path).ok_or(ErrorCode::BadArguments)
}

/// All that `create` and `delete` test of a path before they look for its parent.
fn parent_of(path: &str) -> Result<&str, ErrorCode> {
    path::split(path)
        .filter(|_| !path.contains('\0'))
        .map(|(parent, _)| parent)
        .ok_or(ErrorCode::BadArguments)
}

fn not_null<'p>(path: &'p NullablePath<'_>) -> Result<&'p str, ErrorCode> {
    path.as_deref().ok_or(ErrorCode::MarshallingError)
}

/// A version that has wrapped skips the wildcard, which no client could name.
#[inline]
fn next_version(current: i32, expected: i32) -> Result<i32, ErrorCode> {
    if expected != ANY_VERSION && expected != current {
        return Err(ErrorCode::BadVersion);
    }
    let next = current.wrapping_add(1);
    Ok(if next == ANY_VERSION { 0 } else { next })
}
