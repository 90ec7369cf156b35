//! What a selector counts: for each connection, and for the server's metrics.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::metrics::{Metrics, ResponseSizes};
use crate::protocol::{ConnectionId, OpCode, SessionId, Zxid};

/// A connection as the admin side sees it.
#[derive(Debug, Clone)]
pub struct ConnectionInfo {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub secure: bool,
    /// `None` before the handshake.
    pub session: Option<SessionInfo>,
    /// False while the server takes no requests from it.
    pub reading: bool,
    pub outstanding_requests: usize,
    pub unsent_bytes: usize,
    pub stats: ConnectionStats,
}

#[derive(Debug, Clone, Copy)]
pub struct SessionInfo {
    pub id: SessionId,
    pub timeout_ms: i32,
    pub deadline: Instant,
}

#[derive(Debug, Clone)]
pub struct ConnectionStats {
    /// When the connection was accepted or its statistics were last reset.
    pub established: Instant,
    pub packets_received: u64,
    pub packets_sent: u64,
    pub last_op: Option<OpCode>,
    /// Pings and the other special xids do not count.
    pub last_cxid: Option<i32>,
    pub last_zxid: Zxid,
    pub last_response: Option<Instant>,
    pub replies: u64,
    pub last_latency_us: u64,
    pub min_latency_us: u64,
    pub max_latency_us: u64,
    pub total_latency_us: u64,
}

impl ConnectionStats {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            established: now,
            packets_received: 0,
            packets_sent: 0,
            last_op: None,
            last_cxid: None,
            last_zxid: Zxid::NONE,
            last_response: None,
            replies: 0,
            last_latency_us: 0,
            min_latency_us: 0,
            max_latency_us: 0,
            total_latency_us: 0,
        }
    }

    #[inline]
    pub(super) fn answered(&mut self, op: OpCode, xid: i32, zxid: Zxid) {
        (self.last_op, self.last_zxid) = (Some(op), zxid);
        self.last_cxid = Some(xid).filter(|&xid| xid >= 0).or(self.last_cxid);
    }

    #[inline]
    fn add_latency(&mut self, now: Instant, micros: u64, replies: u64) {
        self.min_latency_us = if self.replies == 0 { micros } else { self.min_latency_us.min(micros) };
        self.max_latency_us = self.max_latency_us.max(micros);
        self.total_latency_us += micros * replies;
        (self.last_latency_us, self.last_response) = (micros, Some(now));
        self.replies += replies;
    }
}

/// A round's figures, gathered here so that the shared [`Metrics`] cost nothing for each request.
pub(super) struct Tally {
    metrics: Arc<Metrics>,
    packets_received: u64,
    packets_sent: u64,
    pub bytes_received: u64,
    pub bytes_sent: u64,
    events: u64,
    response_sizes: Option<ResponseSizes>,
    /// For reads and for writes: a latency in microseconds, and how many replies in a row had it.
    latency_runs: [(u64, u64); 2],
    outstanding: usize,
}

impl Tally {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            packets_received: 0,
            packets_sent: 0,
            bytes_received: 0,
            bytes_sent: 0,
            events: 0,
            response_sizes: None,
            latency_runs: [(0, 0); 2],
            outstanding: 0,
        }
    }

    #[inline]
    pub fn received(&mut self, stats: &mut ConnectionStats) {
        stats.packets_received += 1;
        self.packets_received += 1;
    }

    #[inline]
    pub fn sent(&mut self, stats: &mut ConnectionStats) {
        stats.packets_sent += 1;
        self.packets_sent += 1;
    }

    #[inline]
    pub fn sent_event(&mut self, stats: &mut ConnectionStats) {
        self.sent(stats);
        self.events += 1;
    }

    #[inline]
    pub fn sent_reply(&mut self, stats: &mut ConnectionStats, frame_bytes: usize) {
        self.sent(stats);
        ResponseSizes::of(frame_bytes.saturating_sub(4)).add_to(&mut self.response_sizes);
    }

    /// Notes that `replies` were ready at `now`, `latency` after their requests were read.
    #[inline]
    pub fn latency(
        &mut self,
        stats: &mut ConnectionStats,
        is_write: bool,
        now: Instant,
        latency: Duration,
        replies: u64,
    ) {
        let micros = latency.as_secs() * 1_000_000 + u64::from(latency.subsec_micros());
        stats.add_latency(now, micros, replies);
        if self.latency_runs[usize::from(is_write)].0 != micros {
            self.end_latency_run(is_write);
        }
        let run = &mut self.latency_runs[usize::from(is_write)];
        *run = (micros, run.1 + replies);
    }

    fn end_latency_run(&mut self, is_write: bool) {
        let histogram =
            if is_write { &self.metrics.update_latency_us } else { &self.metrics.read_latency_us };
        if let (micros, replies @ 1..) = std::mem::take(&mut self.latency_runs[usize::from(is_write)]) {
            histogram.record(micros, replies);
        }
    }

    pub fn publish(&mut self, outstanding: usize) {
        self.end_latency_run(false);
        self.end_latency_run(true);
        let metrics = &self.metrics;
        for (counter, count) in [
            (&metrics.packets_received, &mut self.packets_received),
            (&metrics.packets_sent, &mut self.packets_sent),
            (&metrics.bytes_received, &mut self.bytes_received),
            (&metrics.bytes_sent, &mut self.bytes_sent),
            (&metrics.watch_events_sent, &mut self.events),
        ] {
            counter.add(std::mem::take(count));
        }
        if let Some(sizes) = self.response_sizes.take() {
            sizes.add_to(&mut metrics.response_sizes.lock());
        }
        metrics
            .outstanding_requests
            .add(outstanding as i64 - std::mem::replace(&mut self.outstanding, outstanding) as i64);
    }
}
