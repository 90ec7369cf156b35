//! The one set of facts behind four-letter words, admin commands and Prometheus.
//!
//! What is here and in `measurements` takes the same time at any size. `listings` and `watches` grow with the server.

mod connection;
mod listings;
mod measurements;
pub mod process;
mod text_order;
mod watches;

use std::path::{self, PathBuf};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use connection::Connection;
pub use listings::Groups;

use super::measurement::mean;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::net::Net;
use crate::pipeline::{Database, Pipeline};
use crate::protocol::Zxid;
use crate::storage::Sizes;

pub const SERVER_STATE: &str = "standalone";
/// ZooKeeper's: client requests, server packets, sessions and warnings.
const DEFAULT_TRACE_MASK: i64 = 306;

/// As they were bound, which matters when the configuration says 0.
pub struct ClientPorts {
    pub plain: Option<u16>,
    pub secure: Option<u16>,
}

pub struct Facts {
    pub pipeline: Pipeline,
    pub net: Net,
    ports: ClientPorts,
    started: Instant,
    trace_mask: AtomicI64,
    descriptors: process::Descriptors,
}

/// The state of the tree at one instant.
pub struct TreeStats {
    pub last_zxid: Zxid,
    /// With the root counted twice, as ZooKeeper reports it.
    pub node_count: usize,
    pub ephemeral_count: usize,
    pub approximate_data_size: u64,
    pub watch_count: usize,
}

/// Of reads and writes together, in milliseconds.
pub struct Latency {
    pub min: u64,
    pub avg: f64,
    pub max: u64,
}

/// The settings that ZooKeeper reports, with its -1 or 0 for those that are not set.
pub struct Settings {
    pub client_port: i32,
    pub secure_client_port: i32,
    pub data_dir: String,
    pub data_log_dir: String,
    pub tick_time: u64,
    pub max_client_cnxns: usize,
    pub min_session_timeout: u64,
    pub max_session_timeout: u64,
    pub listen_backlog: i64,
    pub server_id: u8,
}

impl Facts {
    pub fn new(pipeline: Pipeline, net: Net, ports: ClientPorts) -> Self {
        let (started, descriptors) = (Instant::now(), process::Descriptors::default());
        Self { pipeline, net, ports, started, trace_mask: DEFAULT_TRACE_MASK.into(), descriptors }
    }

    pub fn db(&self) -> &Database {
        &self.pipeline.db
    }

    pub fn config(&self) -> &Config {
        &self.db().config
    }

    pub fn metrics(&self) -> &Metrics {
        &self.db().metrics
    }

    pub fn uptime_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// In milliseconds since 1970.
    pub fn start_time(&self) -> i64 {
        let clocks = process::Clocks::read();
        clocks.wall(clocks.monotonic(self.started))
    }

    pub fn tree_stats(&self) -> TreeStats {
        let tree = self.db().tree.read();
        TreeStats {
            last_zxid: tree.last_zxid(),
            node_count: tree.node_count() + 1,
            ephemeral_count: tree.ephemeral_count(),
            approximate_data_size: tree.approximate_data_size(),
            watch_count: self.db().watches.lock().watch_count(),
        }
    }

    pub fn open_descriptors(&self) -> Option<u64> {
        self.descriptors.count(self.metrics().alive_connections.get().max(0).cast_unsigned())
    }

    pub fn latency(&self) -> Latency {
        let (reads, writes) =
            (self.metrics().read_latency_us.read(), self.metrics().update_latency_us.read());
        let min = [&reads, &writes].into_iter().filter(|times| times.count > 0).map(|times| times.min).min();
        Latency {
            min: min.unwrap_or(0) / 1000,
            avg: mean(reads.sum + writes.sum, reads.count + writes.count, 1000),
            max: reads.max.max(writes.max) / 1000,
        }
    }

    /// The last, the least and the greatest size of a reply; -1 before the first.
    pub fn response_sizes(&self) -> [i64; 3] {
        let sizes = *self.metrics().response_sizes.lock();
        sizes.map_or([-1; 3], |sizes| [sizes.last, sizes.min, sizes.max].map(|bytes| bytes as i64))
    }

    pub fn settings(&self) -> Settings {
        let Config { net, storage, sessions, limits, .. } = self.config();
        let absolute = |dir: PathBuf| path::absolute(&dir).unwrap_or(dir).display().to_string();
        let ms = |time: Duration| time.as_millis() as u64;
        Settings {
            client_port: self.ports.plain.map_or(-1, i32::from),
            secure_client_port: self.ports.secure.map_or(-1, i32::from),
            data_dir: absolute(storage.snap_dir()),
            data_log_dir: absolute(storage.log_dir()),
            tick_time: ms(sessions.tick_time),
            max_client_cnxns: limits.max_client_cnxns.unwrap_or(0),
            min_session_timeout: ms(sessions.min_timeout),
            max_session_timeout: ms(sessions.max_timeout),
            listen_backlog: net.listen_backlog.map_or(-1, i64::from),
            server_id: 0,
        }
    }

    /// It lists the directories. Like ZooKeeper's, it gives 0 for one that cannot be listed.
    pub fn directory_sizes(&self) -> Sizes {
        let sizes = self.db().storage.sizes();
        sizes.inspect_err(|error| crate::warn_limited!("{error}")).unwrap_or_default()
    }

    pub fn digests(&self) -> Vec<(Zxid, u64)> {
        let enabled = self.config().storage.digest_enabled;
        self.db().tree.read().digest_log().filter(|_| enabled).collect()
    }

    pub fn trace_mask(&self) -> i64 {
        self.trace_mask.load(Relaxed)
    }

    pub fn set_trace_mask(&self, mask: i64) {
        crate::warn_limited!(
            "the trace mask is kept but selects nothing; the admin command set_log_level does"
        );
        self.trace_mask.store(mask, Relaxed);
    }
}
