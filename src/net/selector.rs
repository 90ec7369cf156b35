//! A selector thread. Each round it polls, gives every connection with something to do one turn,
//! and sends the requests gathered to Prep in batches.

use std::collections::{BTreeSet, VecDeque};
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::HashMap;
use crossbeam_channel::{Receiver, Sender};
use mio::{Events, Interest, Poll, Token};

use super::acceptor::{Accepted, Acceptor, LISTENERS};
use super::buffers::{ALLOWANCE_BYTES, CROWDED_BYTES};
use super::connection::{Connection, Phase};
use super::requests::Stop;
use super::socket::Socket;
use super::stats::Tally;
use super::transport::Transport;
use super::{Control, Guards, Word, WordHandler};
use crate::critical;
use crate::pipeline::{Batch, Database, Delivery, Mail, Mailbox, Outbound, Pipeline, RequestThrottler};
use crate::protocol::ConnectionId;

pub(super) const WAKER: Token = Token(usize::MAX);
/// A barrier waits for a poll that began after it, and for a client that has reconnected meanwhile
/// to be accepted, adopted and read.
const BARRIER_ROUNDS: u8 = 4;
/// While memory is crowded, a connection that has held an excess for this long is closed.
const HOARDING: Duration = Duration::from_secs(5);
const HOARDING_CHECK: Duration = Duration::from_millis(250);

/// A TLS handshake costs as much as thousands of requests. Each round they get this long, or as long as
/// the established connections took, so that neither can starve the other.
const MIN_OPENING_TIME: Duration = Duration::from_millis(1);

/// A batch this large leaves before the round ends, so that the stages work side by side instead of
/// handing all the clients' requests on as one. That served a quarter more of a mixed load.
const FULL_BATCH_REQUESTS: usize = 160;

/// What every selector is given alike.
pub(super) struct Shared {
    pub pipeline: Pipeline,
    pub words: WordHandler,
    pub guards: Arc<Guards>,
}

/// What a connection needs of its selector.
pub(super) struct Context {
    pub db: Arc<Database>,
    pub guards: Arc<Guards>,
    /// When this round's poll returned.
    pub now: Instant,
    pub batch: Batch,
    pub words: Vec<Word>,
    pub throttler: RequestThrottler,
    pub tally: Tally,
    /// What all connections buffer beyond their allowance.
    pub excess: usize,
}

impl Context {
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.excess > CROWDED_BYTES
    }

    /// Whether the pipeline has room for a request of a connection with `own_bytes` in flight.
    #[inline]
    pub fn admits(&self, own_bytes: usize) -> bool {
        let admitted = self.throttler.admits(own_bytes);
        if !admitted && self.throttler.is_capped() {
            self.db.metrics.request_throttle_waits.increment();
            crate::warn_limited!(
                "requests are waiting: as many are in process as request_throttle_max_requests allows"
            );
        }
        admitted
    }
}

pub(super) struct Selector {
    poll: Poll,
    acceptor: Option<Acceptor>,
    controls: Receiver<Control>,
    mailbox: Arc<Mailbox>,
    pipeline: Pipeline,
    word_handler: WordHandler,
    cx: Context,
    connections: HashMap<ConnectionId, Box<Connection>>,
    last_id: ConnectionId,
    /// Due for a turn.
    ready: VecDeque<ConnectionId>,
    /// Due for a step of their TLS opening. They count as `ready`.
    openings: VecDeque<ConnectionId>,
    /// Held up by the server's own backlog, longest first.
    waiting: Vec<ConnectionId>,
    deadlines: BTreeSet<(Instant, ConnectionId)>,
    next_hoarding_check: Instant,
    /// Each with the rounds that it has yet to wait.
    barriers: Vec<(Sender<()>, u8)>,
}

impl Selector {
    pub fn new(
        index: usize,
        poll: Poll,
        controls: Receiver<Control>,
        mailbox: Arc<Mailbox>,
        acceptor: Option<Acceptor>,
        Shared { pipeline, words: word_handler, guards }: Shared,
    ) -> Self {
        let (db, now) = (Arc::clone(&pipeline.db), Instant::now());
        let throttler = RequestThrottler::new(&db.config.limits, db.config.net.selector_threads);
        let tally = Tally::new(Arc::clone(&db.metrics));
        Self {
            poll,
            acceptor,
            controls,
            mailbox,
            pipeline,
            word_handler,
            cx: Context {
                db,
                guards,
                now,
                batch: Batch::default(),
                words: Vec::new(),
                throttler,
                tally,
                excess: 0,
            },
            connections: HashMap::default(),
            last_id: ConnectionId::new(index, 0),
            ready: VecDeque::new(),
            openings: VecDeque::new(),
            waiting: Vec::new(),
            deadlines: BTreeSet::new(),
            next_hoarding_check: now,
            barriers: Vec::new(),
        }
    }

    pub fn run(mut self) {
        let db = Arc::clone(&self.cx.db);
        let mut events = Events::with_capacity(0);
        loop {
            // One poll must report every socket, or a barrier would prove nothing.
            if events.capacity() < self.connections.len() + 8 {
                events = Events::with_capacity(2 * self.connections.len() + 64);
            }
            self.wait_for(&mut events);
            self.acceptor.iter_mut().for_each(|acceptor| acceptor.accept(self.cx.now));
            while let Ok(control) = self.controls.try_recv() {
                if !self.obey(control) {
                    return;
                }
            }
            self.empty_mailbox();
            for _ in 0..self.ready.len() {
                let id = self.ready.pop_front().expect("only this loop takes from the queue");
                self.turn(&db, id);
                if self.cx.batch.request_count() >= FULL_BATCH_REQUESTS {
                    self.submit_batch();
                }
            }
            self.end_round();
            self.advance_openings();
        }
    }

    fn wait_for(&mut self, events: &mut Events) {
        let timers = [
            self.deadlines.first().map(|&(deadline, _)| deadline),
            self.acceptor.as_ref().and_then(|acceptor| acceptor.due),
            self.cx.is_crowded().then_some(self.next_hoarding_check),
        ];
        let timeout =
            timers.into_iter().flatten().min().map(|at| at.saturating_duration_since(Instant::now()));
        let polled = self.mailbox.sleep(|no_mail| {
            let idle = no_mail
                && self.controls.is_empty()
                && self.ready.is_empty()
                && self.openings.is_empty()
                && self.barriers.is_empty();
            self.poll.poll(events, if idle { timeout } else { Some(Duration::ZERO) })
        });
        self.cx.now = Instant::now();
        match polled {
            Ok(()) => {}
            // It happens on SIGCONT, just when barriers matter: this round has not looked.
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                self.barriers.iter_mut().for_each(|(_, rounds)| *rounds += 1)
            }
            Err(error) => {
                critical::exit(critical::EXIT_UNEXPECTED, format_args!("cannot poll the sockets: {error}"))
            }
        }
        for event in events.iter() {
            match event.token() {
                WAKER => {}
                LISTENERS => self.acceptor.iter_mut().for_each(|acceptor| acceptor.due = Some(self.cx.now)),
                Token(id) => self.visit(ConnectionId(id as u64), |connection, _| {
                    connection.transport.iter_mut().for_each(|transport| transport.socket.note(event));
                }),
            }
        }
    }

    /// Does something to a connection, if it still exists, and sees that it gets a turn.
    #[inline]
    fn visit(&mut self, id: ConnectionId, action: impl FnOnce(&mut Connection, &mut Context)) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        action(connection, &mut self.cx);
        connection.account(&mut self.cx);
        if !std::mem::replace(&mut connection.schedule.ready, true) {
            self.ready.push_back(id);
        }
    }

    /// False if the selector is to stop.
    fn obey(&mut self, control: Control) -> bool {
        match control {
            Control::Adopt(accepted) => self.adopt(accepted),
            Control::Answer(id, answer) => self.visit(id, |connection, cx| {
                if connection.phase != Phase::Answering {
                    return;
                }
                // Listings that nobody reads must leave room for the clients' own replies.
                if answer.len() > ALLOWANCE_BYTES && cx.excess > CROWDED_BYTES / 2 {
                    connection.output.bytes = b"Not executed because memory is short.\n".into();
                    connection.close_for(cx, "memory is short, and its word has a long answer");
                } else {
                    connection.output.bytes = answer;
                    cx.tally.sent(&mut connection.stats);
                    connection.close();
                }
            }),
            Control::List(list) => {
                let open = self
                    .connections
                    .values()
                    .filter(|it| !matches!(it.phase, Phase::Lingering | Phase::Closed));
                let mut infos = Vec::with_capacity(self.connections.len());
                infos.extend(open.map(|connection| connection.info()));
                let _ = list.send(infos);
            }
            Control::Close(id, found) => {
                let _ = found.send(self.connections.contains_key(&id));
                self.visit(id, |connection, _| connection.close());
            }
            Control::ResetStats(only) => self
                .connections
                .values_mut()
                .filter(|it| only.is_none_or(|id| id == it.id))
                .for_each(|it| it.stats = super::ConnectionStats::new(self.cx.now)),
            Control::Stop => return false,
        }
        true
    }

    fn adopt(&mut self, Accepted { mut stream, peer, permit, speaks }: Accepted) {
        self.last_id.0 += 1;
        let (id, interest) = (self.last_id, Interest::READABLE | Interest::WRITABLE);
        if let Err(error) = self.poll.registry().register(&mut stream, Token(id.0 as usize), interest) {
            return crate::warn_limited!("cannot take on the connection from {peer}: {error}");
        }
        // A new socket is writable, so its first event is on its way.
        let connection = Connection::new(id, peer, Socket::new(stream, permit), speaks, self.cx.now);
        self.connections.insert(id, Box::new(connection));
    }

    fn empty_mailbox(&mut self) {
        while let Some(mail) = self.mailbox.take() {
            match mail {
                Mail::Outbound(outbound) => self.deliver(outbound),
                Mail::Barrier(done) => self.barriers.push((done, BARRIER_ROUNDS + 1)),
            }
        }
    }

    fn deliver(&mut self, Outbound { deliveries, bytes, watchers }: Outbound) {
        // These go first, so that they get the room which the replies make.
        self.wake_waiting();
        let now = Instant::now();
        for delivery in deliveries {
            match delivery {
                Delivery::Reply { connection, frame } => {
                    self.visit(connection, |connection, cx| connection.deliver_reply(cx, &bytes[frame], now));
                }
                Delivery::Event { watchers: told, frame, acl } => {
                    for &watcher in &watchers[told] {
                        self.visit(watcher, |connection, cx| {
                            connection.deliver_event(cx, &bytes[frame.clone()], &acl)
                        });
                    }
                }
                Delivery::Close(connection) => self.visit(connection, |connection, _| connection.close()),
            }
        }
    }

    fn wake_waiting(&mut self) {
        for id in std::mem::take(&mut self.waiting) {
            self.visit(id, |connection, _| connection.schedule.waiting = false);
        }
    }

    /// Reads at most once, serves what that gave, and writes.
    fn turn(&mut self, db: &Database, id: ConnectionId) {
        let Some(mut connection) = self.connections.get_mut(&id) else { return };
        if connection.opening.is_some() {
            self.openings.push_back(id);
            return self.follow_phase(id);
        }
        let (received_before, was_crowded) = (connection.stats.packets_received, self.cx.is_crowded());
        let mut stop = connection.serve(&mut self.cx, None);
        if let Stop::NeedsInput(frame_bytes) = stop {
            if was_crowded && connection.input.must_grow_for(frame_bytes) {
                stop = Stop::Backlog;
            } else if connection.fill(&mut self.cx, frame_bytes) {
                stop = connection.serve(&mut self.cx, None);
            }
        }
        if stop == Stop::NeedsTree {
            let tree = db.tree.read();
            // Final posted every event of this state before it released the lock.
            self.empty_mailbox();
            connection = self.connections.get_mut(&id).expect("a connection is forgotten only in its turn");
            stop = connection.serve(&mut self.cx, Some(&tree));
        }
        connection.flush(&mut self.cx);
        if connection.phase == Phase::Lingering {
            connection.input.consume(connection.input.unserved().len());
            connection.fill(&mut self.cx, 0);
            stop = Stop::NeedsInput(0);
        }
        let progressed = connection.stats.packets_received != received_before;
        connection.schedule.excess_since.take_if(|_| progressed);
        connection.input.trim();
        connection.account(&mut self.cx);

        connection.schedule.ready = match stop {
            Stop::NeedsInput(_) => connection.transport.as_ref().is_some_and(Transport::is_readable),
            Stop::OutputFull => connection.output.unsent() < ALLOWANCE_BYTES,
            // One that has been served queues behind those that have not.
            Stop::Backlog => progressed,
            Stop::Yield | Stop::NeedsTree => true,
            Stop::Phase => false,
        };
        if connection.schedule.ready {
            self.ready.push_back(id);
        } else if stop == Stop::Backlog && !std::mem::replace(&mut connection.schedule.waiting, true) {
            self.waiting.push(id);
        }
        self.follow_phase(id);
        if was_crowded && !self.cx.is_crowded() {
            self.wake_waiting();
        }
    }

    fn advance_openings(&mut self) {
        if self.openings.is_empty() {
            return;
        }
        let started = Instant::now();
        let allowed = MIN_OPENING_TIME.max(started - self.cx.now);
        while let Some(id) = self.openings.pop_front() {
            let connection =
                self.connections.get_mut(&id).expect("a connection is forgotten only in its turn");
            if connection.opening.is_some() {
                connection.open(&self.cx);
            }
            let readable =
                connection.transport.as_ref().is_some_and(|transport| transport.socket.is_readable());
            connection.schedule.ready = connection.opening.is_none() || readable;
            if connection.schedule.ready {
                self.ready.push_back(id);
            }
            if started.elapsed() >= allowed {
                break;
            }
        }
    }

    /// Sets or clears the deadline of a connection whose phase has changed, or forgets a closed one.
    fn follow_phase(&mut self, id: ConnectionId) {
        let connection = self.connections.get_mut(&id).expect("it has just had its turn");
        let (phase, deadline) = (connection.phase, &mut connection.schedule.deadline);
        if let Some((at, _)) = deadline.take_if(|&mut (_, set_in)| set_in != phase) {
            self.deadlines.remove(&(at, id));
        }
        match phase {
            Phase::Greeting | Phase::Closing | Phase::Lingering if deadline.is_none() => {
                let at = self.cx.now + self.cx.db.config.net.handshake_timeout;
                *deadline = Some((at, phase));
                self.deadlines.insert((at, id));
            }
            // Until then, Final could still set a watch for it.
            Phase::Closed if connection.in_flight.is_empty() => {
                self.connections.remove(&id);
                self.cx.db.remove_watches(id);
            }
            _ => {}
        }
    }

    fn submit_batch(&mut self) {
        if !self.cx.batch.is_empty() {
            self.pipeline.submit(std::mem::take(&mut self.cx.batch));
        }
    }

    fn end_round(&mut self) {
        self.submit_batch();
        self.cx.tally.publish(self.cx.throttler.outstanding());
        self.cx.words.drain(..).for_each(&*self.word_handler);
        self.close_overdue();
        if self.cx.is_crowded() && self.next_hoarding_check <= self.cx.now {
            self.next_hoarding_check = self.cx.now + HOARDING_CHECK;
            self.close_hoarders();
        }
        self.pass_barriers();
    }

    fn close_overdue(&mut self) {
        let was_crowded = self.cx.is_crowded();
        while let Some(&(_, id)) = self.deadlines.first().filter(|&&(deadline, _)| deadline <= self.cx.now) {
            self.deadlines.pop_first();
            self.visit(id, |connection, cx| {
                if connection.phase == Phase::Greeting {
                    cx.db.metrics.sessionless_connections_expired.increment();
                    let peer = connection.peer;
                    crate::warn_limited!(
                        "closing the connection from {peer}: no session within nio.sessionlessCnxnTimeout"
                    );
                }
                connection.abort();
            });
        }
        if was_crowded && !self.cx.is_crowded() {
            self.wake_waiting();
        }
    }

    /// Closes those who have held an excess the longest, until there is room again.
    fn close_hoarders(&mut self) {
        let since = |it: &Connection| {
            let own_fault = it.output.excess() > 0 || self.cx.throttler.admits(it.in_flight_bytes);
            it.schedule.excess_since.filter(|&since| own_fault && since + HOARDING <= self.cx.now)
        };
        let mut hoarders: Vec<_> =
            self.connections.values().filter_map(|it| Some((since(it)?, it.id))).collect();
        hoarders.sort_unstable();
        for (_, id) in hoarders {
            if self.cx.excess <= CROWDED_BYTES / 2 {
                break;
            }
            self.visit(id, |connection, cx| {
                connection.abort_for(
                    cx,
                    "memory is short, and it is neither finishing its request nor reading its replies",
                );
            });
        }
        self.wake_waiting();
    }

    fn pass_barriers(&mut self) {
        self.barriers.iter_mut().for_each(|(_, rounds)| *rounds -= 1);
        for (done, _) in self.barriers.extract_if(.., |&mut (_, rounds)| rounds == 0) {
            // A client that is waiting for the server is not silent.
            let held_up =
                self.connections.values().filter(|it| it.schedule.waiting || !it.in_flight.is_empty());
            held_up.for_each(|connection| connection.touch_session(self.cx.now));
            let _ = done.send(());
        }
    }
}
