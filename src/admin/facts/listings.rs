//! Facts that grow with the server. Each is copied a part at a time, with the lock released in between,
//! so what changes meanwhile may or may not be in it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use ahash::HashMap;
use parking_lot::RwLockReadGuard;

use super::Facts;
use super::process::Clocks;
use crate::protocol::SessionId;

/// In the order of their keys.
pub type Groups<K, V> = Vec<(K, Vec<V>)>;

impl Facts {
    /// The sessions that own ephemerals, each with their paths.
    pub fn ephemerals(&self) -> BTreeMap<SessionId, BTreeSet<String>> {
        let owners: Vec<_> = self.db().tree.read().ephemeral_owners().map(|(session, _)| session).collect();
        let owned = owners.into_iter().map(|session| (session, self.ephemerals_of(session)));
        owned.filter(|(_, paths)| !paths.is_empty()).collect()
    }

    pub fn ephemerals_of(&self, session: SessionId) -> BTreeSet<String> {
        let part = |index| {
            let tree = self.db().tree.read();
            let part = tree.ephemerals_part(session, index);
            let paths = part.map(|nodes| nodes.map(|node| node.path()).collect::<Vec<_>>());
            RwLockReadGuard::unlock_fair(tree);
            paths
        };
        (0..).map_while(part).flatten().collect()
    }

    pub fn sessions_by_expiry(&self) -> Groups<i64, SessionId> {
        let (clocks, live) = (Clocks::read(), self.db().sessions.map(|it| (it.deadline(), it.id)));
        let mut sets = self.by_tick(live.into_iter().map(|(deadline, id)| (clocks.monotonic(deadline), id)));
        sets.iter_mut().for_each(|(_, set)| set.sort_unstable());
        sets
    }

    /// Groups things by the tick that follows their deadline, both on the monotonic clock.
    pub(super) fn by_tick<T>(&self, deadlines: impl Iterator<Item = (i64, T)>) -> Groups<i64, T> {
        let tick = self.config().sessions.tick_time.as_millis() as i64;
        group(deadlines.map(|(deadline, item)| ((deadline / tick + 1) * tick, item)))
    }
}

/// The values of a key keep their order.
pub(super) fn group<K: Copy + Ord + Hash, V>(pairs: impl Iterator<Item = (K, V)>) -> Groups<K, V> {
    let mut groups = HashMap::<K, Vec<V>>::default();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    let mut groups = Vec::from_iter(groups);
    groups.sort_unstable_by_key(|&(key, _)| key);
    groups
}
