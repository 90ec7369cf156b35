//! Start-up and shutdown: the one place that puts the whole server together.

pub mod notify;

use std::io;
use std::sync::Arc;
use std::time::Instant;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::admin::{Admin, AdminError};
use crate::config::{Config, ListenAddr, NetConfig};
use crate::critical::EXIT_UNEXPECTED;
use crate::metrics::Metrics;
use crate::net::{self, Bound, GuardError, Guards, Listener, Net, Selectors, Speaks};
use crate::pipeline::{Pipeline, Stages};
use crate::session::Passwords;
use crate::storage::{Recovered, Storage, StorageError};
use crate::version;

/// ZooKeeper's status for a setting that it cannot use.
const EXIT_INVALID_CONFIG: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Admin(#[from] AdminError),
    #[error(transparent)]
    Guard(#[from] GuardError),
    #[error("cannot listen on {address} ({setting}): {source}")]
    Listen { address: ListenAddr, setting: &'static str, source: io::Error },
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

impl StartError {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Storage(error) => error.exit_code(),
            Self::Admin(error) => error.exit_code(),
            Self::Guard(_) => EXIT_INVALID_CONFIG,
            Self::Listen { .. } | Self::System(_) => EXIT_UNEXPECTED,
        }
    }
}

/// A server that is serving. If one of its critical threads fails, the process ends.
pub struct Server {
    pub pipeline: Pipeline,
    stages: Stages,
    selectors: Selectors,
    signals: Signals,
}

impl Server {
    pub fn start(config: Config) -> Result<Self, StartError> {
        let (config, metrics) = (Arc::new(config), Arc::new(Metrics::default()));
        log::info!("starting zkd {}", version::ZKD);
        config.report.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let guards = Guards::load(&config)?;
        raise_descriptor_limit();
        // Caught, so that a write past `ulimit -f` fails with a message instead of killing the process.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;

        let storage = Storage::open(&config.storage)?;
        // Before any file changes: ZooKeeper takes no lock, so its ports are the only sign that it still runs.
        let (admin, ports) = (Admin::bind(&config)?, bind_client_ports(&config.net)?);
        let recovered = recover(&storage, &metrics)?;
        let passwords = Passwords::new(config.sessions.passwords, storage.session_key()?);

        let (net, unstarted) = Net::new(config.net.selector_threads)?;
        let (pipeline, stages) =
            Pipeline::start(Arc::clone(&config), metrics, storage, recovered, passwords, net.mailboxes())?;
        let listeners =
            ports.into_iter().map(|port| port.open(&config.net)).collect::<Result<Vec<_>, _>>()?;
        let words = admin.start(&pipeline, &net, &listeners)?;

        let signals = Signals::new([SIGTERM, SIGINT, SIGQUIT])?;
        let selectors = unstarted.start(listeners, guards, &pipeline, &words)?;
        log::info!("serving");
        Ok(Self { pipeline, stages, selectors, signals })
    }

    /// Waits for SIGTERM or SIGINT, and returns the status that the JVM would exit with.
    pub fn run_until_signal(&mut self) -> u8 {
        loop {
            match self.signals.forever().next().expect("nobody closes the signals") {
                // Runbooks send it to a JVM for a thread dump, and expect the server to live.
                SIGQUIT => log::warn!("ignoring SIGQUIT: zkd has no thread dump; SIGTERM stops it"),
                signal => {
                    log::info!("stopping on signal {signal}");
                    return 128 + signal as u8;
                }
            }
        }
    }

    /// Takes no snapshot, as ZooKeeper takes none: the log holds everything.
    pub fn stop(self) {
        self.selectors.stop();
        self.stages.stop();
        log::info!("stopped at zxid {}", self.pipeline.db.tree.read().last_zxid());
        // The process is about to end, and freeing millions of nodes one by one would only delay that.
        std::mem::forget(self.pipeline);
    }
}

/// The JVM does the same, so units and scripts rarely set the soft limit.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        log::warn!("cannot raise the limit on open files, which limits connections: {error}");
    }
}

fn recover(storage: &Storage, metrics: &Metrics) -> Result<Recovered, StorageError> {
    let started = Instant::now();
    let recovered = storage.recover()?;
    let (tree, took) = (&recovered.tree, started.elapsed());
    metrics.db_init_time_us.record_micros(took);
    metrics.digest_mismatches.add(recovered.digest_mismatches);
    let (nodes, sessions, zxid) = (tree.node_count(), tree.sessions().len(), tree.last_zxid());
    log::info!(
        "recovered {nodes} nodes and {sessions} sessions up to zxid {zxid} in {} ms",
        took.as_millis()
    );
    Ok(recovered)
}

/// A client port that is bound, and refuses callers until the data is there.
struct ClientPort {
    socket: Bound,
    address: ListenAddr,
    setting: &'static str,
    speaks: Speaks,
}

fn bind_client_ports(config: &NetConfig) -> Result<Vec<ClientPort>, StartError> {
    let plain = if config.port_unification { Speaks::Either } else { Speaks::Plain };
    let mut ports = Vec::new();
    for (address, setting, speaks) in
        [(config.client, "clientPort", plain), (config.secure_client, "secureClientPort", Speaks::Tls)]
    {
        let Some(address) = address else { continue };
        let socket = net::bind(config.narrow(address)).map_err(|source| StartError::Listen {
            address,
            setting,
            source,
        })?;
        ports.push(ClientPort { socket, address, setting, speaks });
    }
    Ok(ports)
}

impl ClientPort {
    fn open(self, config: &NetConfig) -> Result<Listener, StartError> {
        let Self { socket, address, setting, speaks } = self;
        let failed = |source| StartError::Listen { address, setting, source };
        let socket = socket.listen(config.listen_backlog).map_err(failed)?;
        let whom = if matches!(speaks, Speaks::Tls) { "TLS clients" } else { "clients" };
        log::info!("listening for {whom} on {}", socket.local_addr()?);
        Ok(Listener::new(socket, speaks, config.tcp_keep_alive)?)
    }
}
