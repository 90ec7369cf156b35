//! One client connection: its phase, its buffers and its requests in flight.

use std::collections::VecDeque;
use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use super::buffers::{Input, Output};
use super::guards::Share;
use super::opening::{Opening, Speaks};
use super::selector::Context;
use super::socket::Socket;
use super::stats::{ConnectionInfo, ConnectionStats, SessionInfo};
use super::transport::Transport;
use crate::auth::sasl::Exchange;
use crate::pipeline::Client;
use crate::protocol::{ConnectionId, OpCode};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// Waiting for a handshake or a four-letter word, and before that for any [`Opening`].
    Greeting,
    /// The handshake is in the pipeline.
    Connecting,
    Serving,
    /// A word is being answered.
    Answering,
    /// Sending what is left; nothing is added to it.
    Closing,
    /// All is sent. Input is read and dropped until the peer closes, because closing a socket with
    /// unread input resets it, and the peer may then lose the last reply.
    Lingering,
    /// The socket is gone. The connection is forgotten once nothing of it is in flight.
    Closed,
}

pub(super) struct InFlight {
    pub op: OpCode,
    pub xid: i32,
    pub cost: usize,
    pub received: Instant,
    /// Its part of `largeRequestMaxBytes`.
    pub _large: Option<Box<Share>>,
}

pub(super) struct Connection {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub phase: Phase,
    /// `None` exactly in [`Phase::Closed`].
    pub transport: Option<Transport>,
    /// Only in [`Phase::Greeting`]. Nothing is read or served while there is one.
    pub opening: Option<Opening>,
    /// That of a verified client certificate, until the session takes it as an identity.
    pub subject: Option<String>,
    pub sasl: Exchange,
    pub client: Option<Arc<Client>>,
    pub input: Input,
    pub output: Output,
    /// When the socket last gave any input.
    pub read_at: Instant,
    /// A request is in flight until its reply is in `output`.
    pub in_flight: VecDeque<InFlight>,
    pub in_flight_bytes: usize,
    /// The largest request in flight, which the reads behind it may get back.
    pub largest_in_flight: usize,
    /// The selector's notes on it.
    pub schedule: Schedule,
    pub stats: ConnectionStats,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// It is in the selector's list of that name.
    pub ready: bool,
    pub waiting: bool,
    /// When it is closed for not getting on with its phase.
    pub deadline: Option<(Instant, Phase)>,
    /// Its share of the selector's excess, and since when it has had one.
    pub excess: usize,
    pub excess_since: Option<Instant>,
}

impl Connection {
    pub fn new(id: ConnectionId, peer: SocketAddr, socket: Socket, speaks: Speaks, now: Instant) -> Self {
        Self {
            id,
            peer,
            phase: Phase::Greeting,
            transport: Some(Transport { socket, tls: None }),
            opening: Opening::on(speaks),
            subject: None,
            sasl: Exchange::default(),
            client: None,
            input: Input::default(),
            output: Output::default(),
            read_at: now,
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            largest_in_flight: 0,
            schedule: Schedule::default(),
            stats: ConnectionStats::new(now),
        }
    }

    /// Whether replies and events are still to be sent to it.
    pub fn is_listening(&self) -> bool {
        matches!(self.phase, Phase::Connecting | Phase::Serving)
    }

    pub fn is_secure(&self) -> bool {
        self.transport.as_ref().is_some_and(|transport| transport.tls.is_some())
    }

    pub fn touch_session(&self, now: Instant) {
        if let Some(client) = self.client.as_ref().filter(|_| self.is_listening()) {
            client.session.touch(now);
        }
    }

    /// Reads once, for a frame of `frame_bytes`. Returns whether that gave anything.
    pub fn fill(&mut self, cx: &mut Context, frame_bytes: usize) -> bool {
        let Some(transport) = self.transport.as_mut().filter(|transport| transport.is_readable()) else {
            return false;
        };
        match self.input.fill(transport, frame_bytes) {
            Ok(0) => false,
            Ok(count) => {
                cx.tally.bytes_received += count as u64;
                self.read_at = Instant::now();
                self.touch_session(self.read_at);
                true
            }
            Err(error) => {
                self.lose(error);
                false
            }
        }
    }

    pub fn flush(&mut self, cx: &mut Context) {
        let Some(transport) = &mut self.transport else { return };
        let was_stuck = self.schedule.excess > 0;
        let outcome = self.output.flush(transport).and_then(|written| {
            if self.phase == Phase::Closing && self.output.unsent() == 0 && transport.finish()? {
                self.phase = Phase::Lingering;
            }
            Ok(written)
        });
        match outcome {
            Ok(0) => {}
            Ok(written) => {
                cx.tally.bytes_sent += written as u64;
                // Its pings are not read while it is behind, so reading has to count as a sign of life.
                if was_stuck {
                    self.touch_session(cx.now);
                }
            }
            Err(error) => self.lose(error),
        }
    }

    /// Brings the selector's total excess up to date.
    #[inline]
    pub fn account(&mut self, cx: &mut Context) {
        let excess = self.input.excess() + self.output.excess();
        cx.excess = cx.excess + excess - std::mem::replace(&mut self.schedule.excess, excess);
        self.schedule.excess_since = (excess > 0).then(|| self.schedule.excess_since.unwrap_or(cx.now));
    }

    /// Ends the connection after what it has been given so far is sent.
    pub fn close(&mut self) {
        if !matches!(self.phase, Phase::Lingering | Phase::Closed) {
            (self.phase, self.opening) = (Phase::Closing, None);
        }
    }

    /// The same, for a reason that the operator should hear of.
    pub fn close_for(&mut self, cx: &Context, why: impl Display) {
        cx.db.metrics.connections_dropped.increment();
        crate::warn_limited!("closing the connection from {}: {why}", self.peer);
        self.close();
    }

    /// Ends the connection at once, to free what it holds.
    pub fn abort_for(&mut self, cx: &Context, why: impl Display) {
        self.close_for(cx, why);
        self.abort();
    }

    pub fn lose(&mut self, why: impl Display) {
        log::debug!("the connection from {} has ended: {why}", self.peer);
        self.abort();
    }

    pub fn abort(&mut self) {
        (self.phase, self.transport, self.opening) = (Phase::Closed, None, None);
        (self.input, self.output) = Default::default();
    }

    pub fn info(&self) -> ConnectionInfo {
        ConnectionInfo {
            id: self.id,
            peer: self.peer,
            secure: self.is_secure(),
            session: self.client.as_deref().map(|Client { session, .. }| SessionInfo {
                id: session.id,
                timeout_ms: session.timeout_ms(),
                deadline: session.deadline(),
            }),
            reading: matches!(self.phase, Phase::Greeting | Phase::Serving) && !self.schedule.waiting,
            outstanding_requests: self.in_flight.len(),
            unsent_bytes: self.output.unsent(),
            stats: self.stats.clone(),
        }
    }
}
