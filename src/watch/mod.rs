//! The WatchManager: which connection watches which path, and whom a change must be told to.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::BitOr;
use std::sync::Arc;

use ahash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::collections::{KeyHash, Table};
use crate::protocol::{ConnectionId, EventType, path};

/// A watch needs no node and no write, so nothing else would bound them. This fits two million
/// watches on paths of 100 bytes.
const MAX_CONNECTION_BYTES: usize = 512 << 20;
/// For all connections together: sixteen million such watches.
const MAX_TOTAL_BYTES: usize = 4 << 30;
/// What a connection may hold whatever others do.
const ALLOWANCE_BYTES: usize = 1 << 20;
/// About what the tables spend on a watch besides its path.
const WATCH_OVERHEAD_BYTES: usize = 160;

/// A set of kinds of watch. One connection may hold all four on one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WatchKinds(u8);

impl WatchKinds {
    pub const DATA: Self = Self(1);
    pub const CHILD: Self = Self(2);
    pub const PERSISTENT: Self = Self(4);
    pub const RECURSIVE: Self = Self(8);
    pub const ANY: Self = Self(15);

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn fired_by(event: EventType) -> Self {
        Self::PERSISTENT
            | match event {
                EventType::NodeCreated | EventType::NodeDataChanged => Self::DATA | Self::RECURSIVE,
                EventType::NodeDeleted => Self::DATA | Self::CHILD | Self::RECURSIVE,
                EventType::NodeChildrenChanged => Self::CHILD,
            }
    }
}

impl BitOr for WatchKinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooManyWatches {
    #[error("its watches already take {} MiB", MAX_CONNECTION_BYTES >> 20)]
    OfConnection,
    #[error("the watches of all connections already take {} MiB", MAX_TOTAL_BYTES >> 20)]
    InAll,
}

#[derive(Clone)]
pub struct WatchedPath {
    pub path: Arc<str>,
    /// In order of connection. Most paths have one.
    pub watchers: SmallVec<[(ConnectionId, WatchKinds); 1]>,
}

impl WatchedPath {
    fn position(&self, connection: ConnectionId) -> Result<usize, usize> {
        self.watchers.binary_search_by_key(&connection, |&(watcher, _)| watcher)
    }
}

/// What a closed connection still has on one path.
pub struct Detached {
    connection: ConnectionId,
    hash: KeyHash,
    path: Arc<str>,
}

#[derive(Default)]
pub struct WatchManager {
    paths: Table<WatchedPath>,
    ledger: Ledger,
}

/// What is derived from `paths`, and kept in step with it.
#[derive(Default)]
struct Ledger {
    connections: HashMap<ConnectionId, Holdings>,
    /// How many recursive watches have a path of each length. A change looks up only the ancestors
    /// of those lengths, so a deep path is not hashed once per level.
    recursive_lengths: BTreeMap<usize, usize>,
    count: usize,
    /// The sum of the holdings.
    bytes: usize,
}

#[derive(Default)]
struct Holdings {
    paths: Table<Arc<str>>,
    bytes: usize,
}

impl WatchManager {
    pub fn watch_count(&self) -> usize {
        self.ledger.count
    }

    pub fn count_of(&self, connection: ConnectionId) -> usize {
        self.ledger.connections.get(&connection).map_or(0, |holdings| holdings.paths.len())
    }

    /// All watches, in parts as [`Table::part`] gives them.
    pub fn part(&self, index: usize) -> Option<impl Iterator<Item = &WatchedPath>> {
        self.paths.part(index)
    }

    pub fn contains(&self, connection: ConnectionId, path: &str, kinds: WatchKinds) -> bool {
        let watched = self.paths.find(KeyHash::of(path), |watched| *watched.path == *path);
        watched.is_some_and(|watched| {
            watched.position(connection).is_ok_and(|at| watched.watchers[at].1.intersects(kinds))
        })
    }

    pub fn add(
        &mut self,
        connection: ConnectionId,
        path: &str,
        kind: WatchKinds,
    ) -> Result<(), TooManyWatches> {
        let (hash, cost) = (KeyHash::of(path), WATCH_OVERHEAD_BYTES + path.len());
        let holdings = self.ledger.connections.entry(connection).or_default();
        let watched = self.paths.find_mut(hash, |watched| *watched.path == *path);
        let added = match watched.map(|watched| (watched.position(connection), watched)) {
            Some((Ok(at), watched)) => {
                let held = &mut watched.watchers[at].1;
                kind.0 & !std::mem::replace(held, *held | kind).0
            }
            _ if holdings.bytes + cost > MAX_CONNECTION_BYTES => return Err(TooManyWatches::OfConnection),
            _ if holdings.bytes + cost > ALLOWANCE_BYTES && self.ledger.bytes + cost > MAX_TOTAL_BYTES => {
                return Err(TooManyWatches::InAll);
            }
            found => {
                let path = if let Some((Err(at), watched)) = found {
                    watched.watchers.insert(at, (connection, kind));
                    Arc::clone(&watched.path)
                } else {
                    let path = Arc::from(path);
                    self.paths.insert(
                        hash,
                        WatchedPath { path: Arc::clone(&path), watchers: smallvec![(connection, kind)] },
                    );
                    path
                };
                holdings.paths.insert(hash, path);
                holdings.bytes += cost;
                self.ledger.bytes += cost;
                kind.0
            }
        };
        self.ledger.count += added.count_ones() as usize;
        if WatchKinds(added).intersects(WatchKinds::RECURSIVE) {
            *self.ledger.recursive_lengths.entry(path.len()).or_default() += 1;
        }
        Ok(())
    }

    pub fn remove(&mut self, connection: ConnectionId, path: &str, kinds: WatchKinds) {
        self.remove_hashed(connection, KeyHash::of(path), path, kinds);
    }

    fn remove_hashed(&mut self, connection: ConnectionId, hash: KeyHash, path: &str, kinds: WatchKinds) {
        self.edit(hash, path, |watched, ledger| {
            if let Ok(at) = watched.position(connection)
                && !ledger.clear(&mut watched.watchers[at], path, hash, kinds)
            {
                watched.watchers.remove(at);
            }
        });
    }

    /// The first step in removing a closed connection's watches. The caller then discards each, and can
    /// release the lock in between.
    pub fn detach(&mut self, connection: ConnectionId) -> impl Iterator<Item = Detached> + use<> {
        let holdings = self.ledger.connections.remove(&connection);
        self.ledger.bytes -= holdings.as_ref().map_or(0, |holdings| holdings.bytes);
        let paths = holdings.into_iter().flat_map(|holdings| holdings.paths.into_entries());
        paths.map(move |(hash, path)| Detached { connection, hash, path })
    }

    pub fn discard(&mut self, Detached { connection, hash, path }: Detached) {
        self.remove_hashed(connection, hash, &path, WatchKinds::ANY);
    }

    /// Uses up the one-shot watches that `event` fires, and leaves in `fired` each connection to
    /// tell, once.
    #[inline]
    pub fn trigger(&mut self, event: EventType, path: &str, fired: &mut Vec<ConnectionId>) {
        fired.clear();
        if self.paths.is_empty() {
            return;
        }
        let kinds = WatchKinds::fired_by(event);
        let used_up = WatchKinds(kinds.0 & (WatchKinds::DATA | WatchKinds::CHILD).0);
        let hash = KeyHash::of(path);
        self.edit(hash, path, |watched, ledger| {
            watched.watchers.retain_mut(|watcher| {
                fired.extend(watcher.1.intersects(kinds).then_some(watcher.0));
                ledger.clear(watcher, path, hash, used_up)
            });
        });
        if kinds.intersects(WatchKinds::RECURSIVE) && !self.ledger.recursive_lengths.is_empty() {
            self.add_recursive_watchers(path, fired);
        }
    }

    fn add_recursive_watchers(&self, path: &str, fired: &mut Vec<ConnectionId>) {
        for (&length, _) in self.ledger.recursive_lengths.range(1..path.len()) {
            if length > path::ROOT.len() && path.as_bytes()[length] != b'/' {
                continue;
            }
            let ancestor = &path[..length];
            let watched = self.paths.find(KeyHash::of(ancestor), |watched| *watched.path == *ancestor);
            let watchers = watched.into_iter().flat_map(|watched| &watched.watchers);
            fired.extend(
                watchers.filter(|(_, held)| held.intersects(WatchKinds::RECURSIVE)).map(|&(id, _)| id),
            );
        }
        fired.sort();
        fired.dedup();
    }

    /// Lets `change` take watchers off a path, and forgets the path when none is left.
    fn edit(&mut self, hash: KeyHash, path: &str, change: impl FnOnce(&mut WatchedPath, &mut Ledger)) {
        let is_path = |watched: &WatchedPath| std::ptr::eq(&*watched.path, path) || *watched.path == *path;
        let Some(watched) = self.paths.find_mut(hash, is_path) else { return };
        change(watched, &mut self.ledger);
        if watched.watchers.is_empty() {
            self.paths.remove(hash, is_path);
        }
    }
}

impl Ledger {
    /// Takes `kinds` from a watcher of `path`, and returns whether it still holds any.
    fn clear(
        &mut self,
        watcher: &mut (ConnectionId, WatchKinds),
        path: &str,
        hash: KeyHash,
        kinds: WatchKinds,
    ) -> bool {
        let (connection, held) = watcher;
        let cleared = WatchKinds(held.0 & kinds.0);
        held.0 &= !kinds.0;
        self.count -= cleared.0.count_ones() as usize;
        if cleared.intersects(WatchKinds::RECURSIVE)
            && let Entry::Occupied(mut of_length) = self.recursive_lengths.entry(path.len())
        {
            *of_length.get_mut() -= 1;
            if *of_length.get() == 0 {
                of_length.remove();
            }
        }
        if held.0 == 0
            && let Some(holdings) = self.connections.get_mut(connection)
        {
            holdings.paths.remove(hash, |held| **held == *path);
            let cost = WATCH_OVERHEAD_BYTES + path.len();
            holdings.bytes -= cost;
            self.bytes -= cost;
        }
        held.0 != 0
    }
}

#[cfg(test)]
mod tests;
