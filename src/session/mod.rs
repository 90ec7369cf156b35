//! Live sessions: their ids, passwords, deadlines and present connections.
//!
//! Selectors renew sessions and the SessionTracker finds the silent ones, but only Prep opens,
//! moves or closes one, which puts each such step in order with the session's writes.

mod password;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use ahash::HashMap;
use parking_lot::Mutex;

pub use password::Passwords;

use crate::config::SessionConfig;
use crate::protocol::{ConnectionId, SessionId};

const NO_CONNECTION: u64 = u64::MAX;

/// The fields are independent hints to other threads; Prep's channels order what matters.
#[derive(Debug)]
pub struct Session {
    pub id: SessionId,
    created: Instant,
    /// Since `created`.
    heard_at_ms: AtomicU64,
    timeout_ms: AtomicI32,
    connection: AtomicU64,
    closed: AtomicBool,
}

impl Session {
    fn new(id: SessionId, timeout_ms: i32, now: Instant) -> Arc<Self> {
        Arc::new(Self {
            id,
            created: now,
            heard_at_ms: 0.into(),
            timeout_ms: timeout_ms.into(),
            connection: NO_CONNECTION.into(),
            closed: false.into(),
        })
    }

    /// Starts the timeout anew.
    pub fn touch(&self, now: Instant) {
        self.heard_at_ms.fetch_max(now.duration_since(self.created).as_millis() as u64 + 1, Relaxed);
    }

    pub fn timeout_ms(&self) -> i32 {
        self.timeout_ms.load(Relaxed)
    }

    pub fn deadline(&self) -> Instant {
        self.created + Duration::from_millis(self.heard_at_ms.load(Relaxed) + self.timeout_ms().max(0) as u64)
    }

    /// The connection that last claimed the session. It may have closed since.
    pub fn connection(&self) -> Option<ConnectionId> {
        Some(self.connection.load(Relaxed)).filter(|&id| id != NO_CONNECTION).map(ConnectionId)
    }

    /// Gives the session to `connection`, and returns the one that this fences.
    pub fn attach(&self, connection: ConnectionId, timeout_ms: i32) -> Option<ConnectionId> {
        let fenced = self.connection();
        self.timeout_ms.store(timeout_ms, Relaxed);
        self.connection.store(connection.0, Relaxed);
        fenced
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }
}

pub struct Sessions {
    pub passwords: Passwords,
    live: Mutex<HashMap<SessionId, Arc<Session>>>,
    next_id: AtomicI64,
    min_timeout_ms: i32,
    max_timeout_ms: i32,
}

impl Sessions {
    /// Each recovered session, given with its timeout, gets the whole of that again.
    pub fn new(
        config: &SessionConfig,
        passwords: Passwords,
        recovered: impl Iterator<Item = (SessionId, i32)>,
        now: Instant,
        wall_clock_ms: i64,
    ) -> Self {
        let live: HashMap<_, _> =
            recovered.map(|(id, timeout_ms)| (id, Session::new(id, timeout_ms, now))).collect();
        let top_byte = i64::from(passwords.top_id_byte());
        let from_clock = top_byte << 56 | (wall_clock_ms & ((1 << 40) - 1)) << 16;
        let taken = live.keys().map(|id| id.0).filter(|id| id >> 56 == top_byte);
        Self {
            next_id: taken.fold(from_clock, |next, id| next.max(id + 1)).into(),
            live: live.into(),
            passwords,
            min_timeout_ms: config.min_timeout.as_millis() as i32,
            max_timeout_ms: config.max_timeout.as_millis() as i32,
        }
    }

    /// Never 0, which a client would read as "expired".
    pub fn negotiate(&self, asked_ms: i32) -> i32 {
        asked_ms.clamp(self.min_timeout_ms, self.max_timeout_ms).max(1)
    }

    /// A session with a fresh id, which is not live until it is opened.
    pub fn create(&self, timeout_ms: i32, now: Instant) -> Arc<Session> {
        Session::new(SessionId(self.next_id.fetch_add(1, Relaxed)), timeout_ms, now)
    }

    pub fn open(&self, session: &Arc<Session>) {
        self.live.lock().insert(session.id, Arc::clone(session));
    }

    pub fn close(&self, session: &Session) {
        session.closed.store(true, Relaxed);
        self.live.lock().remove(&session.id);
    }

    pub fn get(&self, id: SessionId) -> Option<Arc<Session>> {
        self.live.lock().get(&id).cloned()
    }

    pub fn count(&self) -> usize {
        self.live.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        self.map(Arc::clone)
    }

    /// What `read` gives for each live session. It is called under the table's lock.
    pub fn map<T>(&self, read: impl Fn(&Arc<Session>) -> T) -> Vec<T> {
        self.live.lock().values().map(read).collect()
    }

    /// The sessions that have been silent for their whole timeout.
    pub fn overdue(&self, now: Instant) -> Vec<Arc<Session>> {
        self.live.lock().values().filter(|session| session.deadline() <= now).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SessionPasswords;

    fn sessions(recovered: &[(SessionId, i32)], now: Instant) -> Sessions {
        let passwords = Passwords::new(SessionPasswords::ZooKeeper, [0; 32]);
        Sessions::new(&SessionConfig::default(), passwords, recovered.iter().copied(), now, 1000)
    }

    #[test]
    fn a_session_is_overdue_after_a_whole_timeout_of_silence() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let sessions = sessions(&[(SessionId(7), 5000)], start);
        assert_eq!((sessions.overdue(at(4999)).len(), sessions.overdue(at(5000)).len()), (0, 1));

        sessions.get(SessionId(7)).unwrap().touch(at(4000));
        assert_eq!((sessions.overdue(at(9000)).len(), sessions.overdue(at(9001)).len()), (0, 1));
    }

    #[test]
    fn new_ids_avoid_recovered_ones_when_the_clock_has_gone_back() {
        let (recovered, now) = (SessionId(0x0100_00e2_10c0_0005), Instant::now());
        assert!(sessions(&[(recovered, 5000)], now).create(5000, now).id > recovered);
    }
}
