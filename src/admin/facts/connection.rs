//! A client connection in ZooKeeper's terms and units.

use std::net::SocketAddr;
use std::time::Instant;

use super::process::Clocks;
use super::{Facts, Groups};
use crate::net::ConnectionInfo;
use crate::protocol::{ConnectionId, OpCode, SessionId, Zxid};

/// The bits of Java's `SelectionKey`.
const OP_READ: u8 = 1;
const OP_WRITE: u8 = 4;

/// Times are in milliseconds.
pub struct Connection {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub secure: bool,
    pub interest_ops: u8,
    pub outstanding_requests: usize,
    pub packets_received: u64,
    pub packets_sent: u64,
    /// [`SessionId::NONE`] before the handshake.
    pub session: SessionId,
    pub session_timeout: i32,
    /// Since 1970.
    pub established: i64,
    pub last_operation: &'static str,
    pub last_cxid: Option<i32>,
    pub last_zxid: Zxid,
    /// On the monotonic clock.
    pub last_response_time: i64,
    pub last_latency: u64,
    pub min_latency: u64,
    pub avg_latency: u64,
    pub max_latency: u64,
}

impl Facts {
    /// Newest first. The selectors only copy their figures; the rest is done on the calling thread.
    pub fn connections(&self) -> impl Iterator<Item = Connection> + use<> {
        let (infos, clocks) = (self.net.connections(), Clocks::read());
        let mut order = Vec::from_iter(0..infos.len());
        let now = Instant::now();
        order.sort_by_cached_key(|&at| age(&infos[at], now));
        order.into_iter().map(move |at| describe(&infos[at], clocks))
    }

    /// The peer and the session of each connection whose `secure` is wanted, newest first in each set.
    pub fn connections_by_expiry(
        &self,
        is_wanted: impl Fn(bool) -> bool,
    ) -> Groups<i64, (SocketAddr, SessionId)> {
        let (infos, clocks, now) = (self.net.connections(), Clocks::read(), Instant::now());
        let wanted = infos.iter().filter(|info| is_wanted(info.secure));
        let sets = self.by_tick(wanted.map(|info| (clocks.monotonic(self.deadline(info)), info)));
        let in_order = |mut set: Vec<&ConnectionInfo>| {
            set.sort_by_cached_key(|info| age(info, now));
            set.into_iter().map(|info| (info.peer, session_id(info))).collect()
        };
        sets.into_iter().map(|(tick, set)| (tick, in_order(set))).collect()
    }

    /// When silence would end it.
    fn deadline(&self, info: &ConnectionInfo) -> Instant {
        match info.session {
            Some(session) => session.deadline,
            None => info.stats.established + self.config().net.handshake_timeout,
        }
    }
}

fn describe(info: &ConnectionInfo, clocks: Clocks) -> Connection {
    let stats = &info.stats;
    Connection {
        id: info.id,
        peer: info.peer,
        secure: info.secure,
        interest_ops: u8::from(info.reading) * OP_READ + u8::from(info.unsent_bytes > 0) * OP_WRITE,
        outstanding_requests: info.outstanding_requests,
        packets_received: stats.packets_received,
        packets_sent: stats.packets_sent,
        session: session_id(info),
        session_timeout: info.session.map_or(0, |session| session.timeout_ms),
        established: clocks.wall(clocks.monotonic(stats.established)),
        last_operation: stats.last_op.map_or("NA", abbreviation),
        last_cxid: stats.last_cxid,
        last_zxid: stats.last_zxid,
        last_response_time: stats.last_response.map_or(0, |instant| clocks.monotonic(instant)),
        last_latency: stats.last_latency_us / 1000,
        min_latency: stats.min_latency_us / 1000,
        avg_latency: stats.total_latency_us / stats.replies.max(1) / 1000,
        max_latency: stats.max_latency_us / 1000,
    }
}

impl Connection {
    pub fn has_session(&self) -> bool {
        self.session != SessionId::NONE
    }
}

/// Of two that were accepted together, the one with the greater id is younger. One integer sorts fastest.
fn age(info: &ConnectionInfo, now: Instant) -> u128 {
    now.duration_since(info.stats.established).as_nanos() << u64::BITS | u128::from(!info.id.0)
}

fn session_id(info: &ConnectionInfo) -> SessionId {
    info.session.map_or(SessionId::NONE, |session| session.id)
}

fn abbreviation(op: OpCode) -> &'static str {
    use OpCode::*;
    match op {
        CreateSession => "SESS",
        CloseSession => "CLOS",
        Ping => "PING",
        Create | Create2 | CreateContainer | CreateTtl => "CREA",
        Delete | DeleteContainer => "DELE",
        SetData => "SETD",
        SetAcl => "SETA",
        GetData => "GETD",
        GetChildren | GetChildren2 => "GETC",
        GetAllChildrenNumber => "GETACN",
        GetAcl => "GETA",
        GetEphemerals => "GETE",
        Exists => "EXIS",
        Multi => "MULT",
        MultiRead => "MLTR",
        Sync => "SYNC",
        Check => "CHEC",
        SetWatches | SetWatches2 => "SETW",
        AddWatch => "ADDW",
        CheckWatches => "CHKW",
        RemoveWatches => "REMW",
        Reconfig => "RECO",
        WhoAmI => "HOMI",
        Auth | Sasl | Error => "NA",
    }
}
