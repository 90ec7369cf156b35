//! The request processors, and the threads that feed and follow them.
//!
//! ```text
//!  selectors ──Batch──▶ Prep ──Prepared──▶ Sync ──Durable──▶ Final ──Outbound──▶ selectors
//!                        ▲   validate,           append,      │ apply, read,
//!  SessionTracker ───────┤   make txns           fsync        │ fire watches
//!  ContainerManager ─────┘                                    └──FrozenTree──▶ Snapshot     PurgeTask, Memory
//! ```
//!
//! Every request that enters gets exactly one reply, in order, and nothing shows a change before it
//! is on disk. The channels have no capacity of their own: each selector's [`RequestThrottler`]
//! bounds what is in all of them together.

pub mod audit;
mod batch;
mod container_manager;
mod final_processor;
mod flood;
mod mailbox;
mod memory;
mod prep;
mod purge_task;
pub mod read;
mod session_tracker;
mod snapshot;
mod sync;
mod throttler;

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use parking_lot::{Mutex, MutexGuard, RwLock};

pub use batch::{Batch, Client, Handshake};
pub use mailbox::{Delivery, Mail, Mailbox, Outbound};
pub use throttler::RequestThrottler;

use crate::auth::Auth;
use crate::config::Config;
use crate::critical;
use crate::metrics::Metrics;
use crate::protocol::{ConnectionId, SessionId};
use crate::session::{Passwords, Sessions};
use crate::storage::{Recovered, SnapshotInfo, Storage, StorageError};
use crate::tree::DataTree;
use crate::watch::WatchManager;
use prep::ToPrep;

/// What the stages share. Whoever needs both locks takes `tree` first.
pub struct Database {
    /// Only Final and a restore change it. A waiting writer blocks new readers, so hold it briefly
    /// and never twice.
    pub tree: RwLock<DataTree>,
    /// Watches are set and fired under the tree's lock, which makes a read and its watch one step.
    pub watches: Mutex<WatchManager>,
    pub sessions: Sessions,
    pub auth: Auth,
    pub storage: Storage,
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
}

impl Database {
    /// Removes the watches of a connection that has closed and has nothing left in flight.
    pub fn remove_watches(&self, connection: ConnectionId) {
        let mut watches = self.watches.lock();
        for detached in watches.detach(connection) {
            watches.discard(detached);
            MutexGuard::bump(&mut watches);
        }
    }
}

/// The way into the running pipeline.
#[derive(Clone)]
pub struct Pipeline {
    pub db: Arc<Database>,
    prep: Sender<ToPrep>,
    mailboxes: Arc<[Arc<Mailbox>]>,
}

/// The threads, for whoever started them.
pub struct Stages {
    prep: Sender<ToPrep>,
    processors: [JoinHandle<()>; 3],
    /// Dropping it ends the threads that wait on a [`Timer`].
    _running: Sender<()>,
}

impl Pipeline {
    /// `mailboxes` has one entry for each selector.
    pub fn start(
        config: Arc<Config>,
        metrics: Arc<Metrics>,
        storage: Storage,
        recovered: Recovered,
        passwords: Passwords,
        mailboxes: Arc<[Arc<Mailbox>]>,
    ) -> io::Result<(Self, Stages)> {
        let schedule = snapshot::Schedule::new(&config.storage, &recovered);
        let sessions = Sessions::new(
            &config.sessions,
            passwords,
            recovered.tree.sessions(),
            Instant::now(),
            wall_clock_ms(),
        );
        let db = Arc::new(Database {
            tree: RwLock::new(recovered.tree),
            watches: Mutex::default(),
            sessions,
            auth: Auth::new(config.auth.clone()),
            storage,
            config,
            metrics,
        });

        let (to_prep, prep_queue) = unbounded();
        let (to_sync, sync_queue) = unbounded();
        let (to_final, final_queue) = unbounded();
        let (to_snapshot, snapshot_queue) = unbounded();
        let (running, stopped) = bounded(0);
        let pipeline = Self { db, prep: to_prep.clone(), mailboxes };

        let timer = Timer(stopped);
        pipeline.spawn("PurgeTask", timer.clone(), |it, timer| purge_task::run(&it.db, &timer))?;
        pipeline.spawn("Memory", timer.clone(), |it, timer| memory::run(it, &timer))?;
        pipeline.spawn("SessionTracker", timer.clone(), |it, timer| session_tracker::run(it, &timer))?;
        pipeline.spawn("ContainerManager", timer, |it, timer| container_manager::run(it, &timer))?;
        pipeline.spawn("Snapshot", snapshot_queue, |it, queue| snapshot::run(&it.db, &queue))?;
        let processors = [
            pipeline.spawn("PrepRequestProcessor", prep_queue, move |it, queue| {
                prep::run(&it.db, &queue, to_sync)
            })?,
            pipeline.spawn("SyncRequestProcessor", sync_queue, move |it, queue| {
                sync::run(&it.db, schedule, &queue, &to_final);
            })?,
            pipeline.spawn("FinalRequestProcessor", final_queue, move |it, queue| {
                final_processor::run(&it.db, &queue, &it.mailboxes, &to_snapshot);
            })?,
        ];
        Ok((pipeline, Stages { prep: to_prep, processors, _running: running }))
    }

    fn spawn<T: Send + 'static>(
        &self,
        name: &str,
        input: T,
        run: impl FnOnce(&Self, T) + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let pipeline = self.clone();
        critical::spawn(name, move || run(&pipeline, input))
    }

    pub fn submit(&self, batch: Batch) {
        self.send(ToPrep::Requests(batch));
    }

    /// Whether every processor and every selector gets through its queue in time.
    pub fn probe(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        let (processors, selectors) = (self.drained(), self.sockets_read());
        processors.recv_deadline(deadline).is_ok()
            && self.mailboxes.iter().all(|_| selectors.recv_deadline(deadline).is_ok())
    }

    /// Ends a session as its expiry would, and waits until that is on disk. False if it is not live.
    pub fn end_session(&self, id: SessionId) -> bool {
        let Some(session) = self.db.sessions.get(id) else { return false };
        self.send(ToPrep::Expire { sessions: vec![session], if_due_at: None });
        self.drained().recv().is_ok()
    }

    /// Writes a snapshot of this instant, on the calling thread.
    pub fn snapshot(&self) -> Result<SnapshotInfo, StorageError> {
        let frozen = self.db.tree.read().freeze();
        snapshot::write(&self.db, &frozen)
    }

    /// Replaces all data with `tree` and ends every session. `None` if the server is stopping.
    pub fn restore(&self, tree: DataTree) -> Option<Result<SnapshotInfo, StorageError>> {
        let (done, outcome) = bounded(1);
        self.send(ToPrep::Restore { tree: Box::new(tree), done });
        outcome.recv().ok()
    }

    /// Gets a message once all that was sent to Prep so far has been applied.
    fn drained(&self) -> Receiver<()> {
        let (done, drained) = bounded(1);
        self.send(ToPrep::Notify(done));
        drained
    }

    /// Gets a message from each selector once it has read what is now waiting in its sockets.
    fn sockets_read(&self) -> Receiver<()> {
        let (done, read) = unbounded();
        for mailbox in self.mailboxes.iter() {
            mailbox.post(Mail::Barrier(done.clone()));
            mailbox.wake();
        }
        read
    }

    fn send(&self, message: ToPrep) {
        // Prep is gone only at shutdown, when nobody waits for an answer.
        let _ = self.prep.send(message);
    }
}

impl Stages {
    /// Waits for the writes in flight. A snapshot or a purge under way is left to be cut short,
    /// which is no worse for them than a crash.
    pub fn stop(self) {
        let _ = self.prep.send(ToPrep::Stop);
        for processor in self.processors {
            processor.join().expect("a panic has ended the process");
        }
    }
}

/// Lets a periodic thread sleep until its next turn or the server's end.
#[derive(Clone)]
struct Timer(Receiver<()>);

impl Timer {
    /// False if the server is stopping.
    fn sleep(&self, duration: Duration) -> bool {
        self.0.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
    }
}

fn wall_clock_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}
