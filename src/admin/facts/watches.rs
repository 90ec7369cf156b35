//! The watches, copied a part at a time as all [`listings`](super::listings) are.
//!
//! Child watches are left out, as in ZooKeeper.

use std::hint::black_box;
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use parking_lot::MutexGuard;

use super::Facts;
use super::listings::{Groups, group};
use super::text_order::distinct_in_order;
use crate::protocol::SessionId;
use crate::watch::WatchKinds;

/// Paths and the sessions that watch them, each laid end to end, so that an entry needs no allocation.
pub struct Watches {
    paths: String,
    sessions: Vec<SessionId>,
    /// Where each entry begins in those two, and where the last ends.
    bounds: Vec<(usize, usize)>,
}

pub struct WatchSummary {
    pub connections: usize,
    pub paths: usize,
    pub watches: usize,
}

impl Watches {
    /// In order, and once each even if the scan met one twice.
    pub fn by_path(&self) -> Vec<(&str, &[SessionId])> {
        let order = distinct_in_order(self.bounds.len() - 1, |number| self.entry(number).0);
        // In a loop of their own, the cache misses of these look-ups overlap.
        order.into_iter().map(|number| self.entry(number)).collect()
    }

    pub fn by_session(&self) -> Groups<SessionId, &str> {
        let paths = self.by_path().into_iter();
        group(paths.flat_map(|(path, sessions)| sessions.iter().map(move |&session| (session, path))))
    }

    #[inline]
    fn entry(&self, number: usize) -> (&str, &[SessionId]) {
        let (start, end) = (self.bounds[number], self.bounds[number + 1]);
        (&self.paths[start.0..end.0], &self.sessions[start.1..end.1])
    }
}

impl Facts {
    pub fn watches(&self) -> Watches {
        let mut all = Watches { paths: String::new(), sessions: Vec::new(), bounds: vec![(0, 0)] };
        self.scan_watches(|path, sessions| {
            all.paths.push_str(path);
            all.sessions.extend(sessions);
            all.bounds.push((all.paths.len(), all.sessions.len()));
        });
        all
    }

    pub fn watch_summary(&self) -> WatchSummary {
        let (mut watchers, mut paths, mut watches) = (HashSet::<SessionId>::default(), 0, 0);
        self.scan_watches(|_, sessions| {
            (paths, watches) = (paths + 1, watches + sessions.len());
            watchers.extend(sessions);
        });
        WatchSummary { connections: watchers.len(), paths, watches }
    }

    /// A path may be as long as a request, so under the lock it is only shared, not copied.
    fn scan_watches(&self, mut visit: impl FnMut(&str, &[SessionId])) {
        let attached = self.db().sessions.map(|session| Some((session.connection()?, session.id)));
        let session_on: HashMap<_, _> = attached.into_iter().flatten().collect();
        let listed = WatchKinds::DATA | WatchKinds::PERSISTENT | WatchKinds::RECURSIVE;
        let (mut paths, mut watchers, mut sessions) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0.. {
            let manager = self.db().watches.lock();
            let Some(part) = manager.part(index).map(Vec::from_iter) else { return };
            // Here the cache misses overlap. Those of the clones' atomic increments would come one by one.
            for watched in &part {
                black_box((Arc::strong_count(&watched.path), watched.path.bytes().next_back()));
            }
            for watched in part {
                let start = watchers.len();
                watchers.extend(watched.watchers.iter().copied());
                paths.push((watched.path.clone(), start..watchers.len()));
            }
            MutexGuard::unlock_fair(manager);
            for (path, range) in paths.drain(..) {
                let of_path = watchers[range].iter().filter(|(_, kinds)| kinds.intersects(listed));
                sessions.clear();
                sessions.extend(of_path.filter_map(|(connection, _)| session_on.get(connection).copied()));
                if !sessions.is_empty() {
                    visit(&path, &sessions);
                }
            }
            watchers.clear();
        }
    }
}
