//! The answers to reads. Final gives them for a connection that has requests in flight, and the
//! selector itself for one that has none; either holds the tree's lock meanwhile.

use super::{Client, Database};
use crate::protocol::request::{AddWatchMode, Read, SetWatches, WatcherType};
use crate::protocol::{DecodeError, ErrorCode, EventType, OpCode, Put, Stat, Zxid, path, perms, reply};
use crate::tree::{DataTree, NodeRef};
use crate::watch::{WatchKinds, WatchManager};

/// A list is sent whole even past `jute.maxbuffer`, as clients may have raised theirs. A frame's
/// length is a signed 32-bit number, though.
const MAX_LIST_BYTES: usize = 1 << 30;
/// In units of `jute.maxbuffer`. A multiRead can name one large node 60,000 times.
const MAX_MULTI_READ_BUFFERS: usize = 64;
/// What is expected of a reply that holds no data and no list.
const SMALL_REPLY_BYTES: usize = reply::HEADER_BYTES + Stat::ENCODED_BYTES;
/// Setting this much aside in vain still lets a connection have about a thousand reads in flight.
const SMALL_DATA_BYTES: usize = 4 << 10;

type Answer = Result<(), ErrorCode>;

pub struct Reads<'a> {
    pub db: &'a Database,
    pub tree: &'a DataTree,
    pub client: &'a Client,
    /// Saves the lookup, if it is the node that the read names.
    pub guess: Option<NodeRef<'a>>,
}

impl<'a> Reads<'a> {
    /// Appends the reply to `out`, after the events that a `setWatches` has missed.
    #[inline]
    pub fn answer(&self, xid: i32, read: Result<Read<'_>, DecodeError>, out: &mut Vec<u8>) {
        let restored = match &read {
            Ok(Read::SetWatches(watches)) => self.set_watches(watches, out),
            _ => Ok(()),
        };
        let _ = reply::put(out, xid, self.tree.last_zxid(), |out| restored.and(self.body(&read?, out)));
    }

    /// About how large the reply would be now, beyond what it repeats of the request.
    pub fn reply_bytes(&self, read: &Read<'_>) -> usize {
        let node = |path: &str| self.tree.get(path);
        SMALL_REPLY_BYTES
            + match read {
                Read::GetData { path, .. } => node(path).map_or(0, NodeRef::data_length),
                Read::GetChildren { path, .. } => node(path).map_or(0, NodeRef::child_list_bytes),
                Read::GetAcl { path } => node(path).map_or(0, |node| node.acl().as_bytes().len()),
                Read::Multi(parts) => parts.iter().map(|part| self.reply_bytes(part)).sum(),
                Read::GetEphemerals { .. } => self.tree.ephemeral_list_bytes(self.client.session.id),
                // A byte that is not UTF-8 comes back as the three of U+FFFD.
                Read::Sync { path: Some(path) } => 2 * path.len(),
                Read::WhoAmI => self.client.identities.encoded_bytes(),
                _ => 0,
            }
    }

    /// [`Self::reply_bytes`], or a little more. Among small siblings it leaves the node alone, which is
    /// likely to be in the cache of Final's core and not in this one.
    #[inline]
    pub fn reply_bound(&self, read: &Read<'_>) -> usize {
        if let Read::GetData { path, .. } = read
            && let Some((parent, _)) = path::split(path).filter(|(_, name)| !name.is_empty())
            && let Some(bytes @ ..=SMALL_DATA_BYTES) = self.tree.get(parent).map(NodeRef::child_data_bound)
        {
            return SMALL_REPLY_BYTES + bytes;
        }
        self.reply_bytes(read)
    }

    #[inline]
    fn body(&self, read: &Read<'_>, out: &mut Vec<u8>) -> Answer {
        match read {
            Read::Ping | Read::SetWatches(_) => Ok(()),
            Read::Exists { path, watch } => self.exists(path, *watch, out),
            Read::GetData { path, watch } => self.get_data(path, *watch, out),
            Read::GetChildren { path, watch, with_stat } => self.get_children(path, *watch, *with_stat, out),
            Read::GetAcl { path } => self.get_acl(path, out),
            Read::Multi(parts) => self.multi_read(parts, out),
            Read::GetAllChildrenNumber { path } => {
                self.node(path, perms::READ).map(|node| out.put_i32((node.usage().count - 1) as i32))
            }
            Read::GetEphemerals { prefix } => self.get_ephemerals(prefix, out),
            Read::WhoAmI => put_list(out, self.client.identities.users(), |out, (scheme, user)| {
                out.put_str(scheme);
                out.put_str(&user);
            }),
            // All that any client has seen is already applied.
            Read::Sync { path } => {
                out.put_buffer(path.map(String::from_utf8_lossy).as_deref().map(str::as_bytes));
                Ok(())
            }
            Read::AddWatch { path, mode } => self.add_watch(path, *mode, out),
            Read::CheckWatches { path, watcher, remove } => self.check_watches(path, *watcher, *remove),
        }
    }

    #[inline]
    fn node(&self, path: &str, perms: i32) -> Result<NodeRef<'a>, ErrorCode> {
        let node = self.tree.get_with(self.guess, path).ok_or(ErrorCode::NoNode)?;
        self.db.auth.check(&self.client.identities, node.acl(), perms)?;
        Ok(node)
    }

    fn exists(&self, path: &str, watch: bool, out: &mut Vec<u8>) -> Answer {
        let node = self.node(path, perms::READ);
        if node.is_err() && path.contains('\0') {
            return Err(ErrorCode::BadArguments);
        }
        if watch && node.err() != Some(ErrorCode::NoAuth) {
            self.watch(path, WatchKinds::DATA)?;
        }
        node.map(|node| node.stat().encode(out))
    }

    #[inline]
    fn get_data(&self, path: &str, watch: bool, out: &mut Vec<u8>) -> Answer {
        let node = self.node(path, perms::READ)?;
        if watch {
            self.watch(path, WatchKinds::DATA)?;
        }
        out.reserve(4 + node.data_length() + Stat::ENCODED_BYTES);
        out.put_buffer(node.data());
        node.stat().encode(out);
        Ok(())
    }

    fn get_children(&self, path: &str, watch: bool, with_stat: bool, out: &mut Vec<u8>) -> Answer {
        let node = self.node(path, perms::READ)?;
        let (bytes, limit) = (node.child_list_bytes(), self.db.config.limits.max_buffer_bytes);
        if bytes > limit {
            crate::warn_limited!(
                "the child list of {path:?} for {} takes {bytes} bytes, over jute.maxbuffer ({limit}); a client that \
                 has not raised its own limit will lose its connection on reading it",
                self.client.identities.ip()
            );
        }
        if bytes > MAX_LIST_BYTES {
            return Err(ErrorCode::MarshallingError);
        }
        if watch {
            self.watch(path, WatchKinds::CHILD)?;
        }
        out.reserve(bytes + Stat::ENCODED_BYTES);
        out.put_length(node.num_children());
        node.children().for_each(|child| out.put_buffer(Some(child.name_bytes())));
        if with_stat {
            node.stat().encode(out);
        }
        Ok(())
    }

    fn get_acl(&self, path: &str, out: &mut Vec<u8>) -> Answer {
        let node = self.tree.get(path).ok_or(ErrorCode::NoNode)?;
        out.extend_from_slice(self.db.auth.shown_acl(&self.client.identities, node.acl())?.as_bytes());
        node.stat().encode(out);
        Ok(())
    }

    fn multi_read(&self, parts: &[Read<'_>], out: &mut Vec<u8>) -> Answer {
        let limit =
            self.db.config.limits.max_buffer_bytes.saturating_mul(MAX_MULTI_READ_BUFFERS).min(MAX_LIST_BYTES);
        let bytes: usize = parts.iter().map(|part| self.reply_bytes(part)).sum();
        if bytes > limit {
            let ip = self.client.identities.ip();
            crate::warn_limited!(
                "refusing a multiRead from {ip}: its reply would take {bytes} bytes, over {limit}"
            );
            return Err(ErrorCode::MarshallingError);
        }
        for part in parts {
            let start = out.len();
            reply::put_part(
                out,
                if let Read::GetData { .. } = part { OpCode::GetData } else { OpCode::GetChildren },
            );
            if let Err(error) = self.body(part, out) {
                out.truncate(start);
                reply::put_failed_part(out, error.code());
            }
        }
        reply::put_end_of_parts(out);
        Ok(())
    }

    fn get_ephemerals(&self, prefix: &str, out: &mut Vec<u8>) -> Answer {
        let prefix = if matches!(prefix.trim_ascii(), "" | path::ROOT) { "" } else { prefix };
        let paths = self.tree.ephemerals(self.client.session.id).map(NodeRef::path);
        put_list(out, paths.filter(|path| path.starts_with(prefix)), |out, path| out.put_str(&path))
    }

    fn add_watch(&self, path: &str, mode: AddWatchMode, out: &mut Vec<u8>) -> Answer {
        let kind = match mode {
            AddWatchMode::Persistent => WatchKinds::PERSISTENT,
            AddWatchMode::PersistentRecursive => WatchKinds::RECURSIVE,
        };
        // The Java client drops the connection if this reply has no body.
        self.watch(path, kind).map(|()| out.put_i32(0))
    }

    fn check_watches(&self, path: &str, watcher: WatcherType, remove: bool) -> Answer {
        let kinds = match watcher {
            WatcherType::Children => WatchKinds::CHILD,
            WatcherType::Data => WatchKinds::DATA,
            WatcherType::Any => WatchKinds::ANY,
            WatcherType::Persistent => WatchKinds::PERSISTENT,
            WatcherType::PersistentRecursive => WatchKinds::RECURSIVE,
        };
        let mut watches = self.db.watches.lock();
        if !watches.contains(self.client.connection, path, kinds) {
            return Err(ErrorCode::NoWatcher);
        }
        if remove {
            watches.remove(self.client.connection, path, kinds);
        }
        Ok(())
    }

    /// Sets each watch again or, if it would have fired while the client was away, sends its event.
    fn set_watches(&self, watches: &SetWatches<'_>, out: &mut Vec<u8>) -> Answer {
        use EventType::*;
        let (since, table) = (watches.since, &mut *self.db.watches.lock());
        self.restore(table, &watches.data, WatchKinds::DATA, out, |node| {
            node.map_or(Some(NodeDeleted), |node| (node.persisted().mzxid > since).then_some(NodeDataChanged))
        })?;
        self.restore(table, &watches.exist, WatchKinds::DATA, out, |node| node.and(Some(NodeCreated)))?;
        self.restore(table, &watches.child, WatchKinds::CHILD, out, |node| {
            node.map_or(Some(NodeDeleted), |node| {
                (node.persisted().pzxid > since).then_some(NodeChildrenChanged)
            })
        })?;
        watches.persistent.iter().try_for_each(|path| self.watch_in(table, path, WatchKinds::PERSISTENT))?;
        watches.recursive.iter().try_for_each(|path| self.watch_in(table, path, WatchKinds::RECURSIVE))
    }

    fn restore(
        &self,
        table: &mut WatchManager,
        paths: &[impl AsRef<str>],
        kind: WatchKinds,
        out: &mut Vec<u8>,
        missed: impl Fn(Option<NodeRef<'_>>) -> Option<EventType>,
    ) -> Answer {
        for (path, node) in paths.iter().map(AsRef::as_ref).zip(self.tree.get_many(paths)) {
            let may_hear = || {
                node.is_none_or(|node| self.db.auth.permits(&self.client.identities, node.acl(), perms::READ))
            };
            match missed(node) {
                Some(event) if may_hear() => reply::put_event(out, Zxid::NONE, event, path),
                Some(_) => {}
                None => self.watch_in(table, path, kind)?,
            }
        }
        Ok(())
    }

    fn watch(&self, path: &str, kind: WatchKinds) -> Answer {
        self.watch_in(&mut self.db.watches.lock(), path, kind)
    }

    fn watch_in(&self, table: &mut WatchManager, path: &str, kind: WatchKinds) -> Answer {
        table.add(self.client.connection, path, kind).map_err(|why| {
            crate::warn_limited!(
                "refusing a watch for session {} from {}: {why}",
                self.client.session.id,
                self.client.identities.ip()
            );
            ErrorCode::QuotaExceeded
        })
    }
}

/// Writes a list whose length is known only afterwards.
fn put_list<T>(out: &mut Vec<u8>, items: impl Iterator<Item = T>, put: impl Fn(&mut Vec<u8>, T)) -> Answer {
    let (start, mut count) = (out.len(), 0_i32);
    out.put_i32(count);
    for item in items {
        put(out, item);
        count += 1;
        if out.len() - start > MAX_LIST_BYTES {
            return Err(ErrorCode::MarshallingError);
        }
    }
    out[start..start + 4].copy_from_slice(&count.to_be_bytes());
    Ok(())
}
