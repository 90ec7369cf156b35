//! What operators and their tools ask of the server.
//!
//! ```text
//! client ports ─▶ words ──────────────────────────┐
//! admin port ───▶ http ─▶ routes ─▶ commands ─────┼─▶ facts ─▶ tree, watches, sessions, selectors, metrics
//!                          │ access, page ────────┤
//! Prometheus ───▶ http ─▶ routes ─▶ measurement ──┘
//! ```
//!
//! Every answer is a rendering of [`facts`]. None is written to a socket while a lock is held.

mod access;
mod commands;
mod facts;
mod http;
mod json;
mod measurement;
mod page;
mod permits;
mod routes;
mod text;
mod words;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use crate::config::{Config, ListenAddr};
use crate::critical::EXIT_UNEXPECTED;
use crate::net::{self, Listener, Net, WordHandler};
use crate::pipeline::Pipeline;
use crate::tls::{ServerTls, TlsError};
use facts::{ClientPorts, Facts};
use http::{Backend, Gate, Https};
use routes::AdminPort;

/// Callers beyond the gate's limit wait here, at no cost to the server.
const BACKLOG: u32 = 128;

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(
        "cannot listen for admin commands on {0}: {1}; choose another admin.serverPort, or set \
         admin.enableServer=false"
    )]
    AdminPort(ListenAddr, io::Error),
    #[error("cannot listen for Prometheus on {0}: {1}; choose another metricsProvider.httpPort")]
    PrometheusPort(ListenAddr, io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("cannot start the admin server: {0}")]
    System(#[from] io::Error),
}

impl AdminError {
    /// ZooKeeper's statuses.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::AdminPort(..) => 4,
            Self::Tls(_) => 2,
            Self::PrometheusPort(..) | Self::System(_) => EXIT_UNEXPECTED,
        }
    }
}

/// The HTTP ports, bound but not yet served. Taking them first lets a start fail before it changes any file.
pub struct Admin {
    commands: Option<(TcpListener, Option<Https>)>,
    prometheus: Option<TcpListener>,
}

impl Admin {
    pub fn bind(config: &Config) -> Result<Self, AdminError> {
        let admin = &config.admin;
        let listen = |address, failed: fn(_, _) -> AdminError| {
            net::bind(config.net.narrow(address))
                .and_then(|port| port.listen(Some(BACKLOG)))
                .map_err(|error| failed(address, error))
        };
        let mut commands = None;
        if admin.enabled {
            let tls =
                admin.takes_tls().then(|| ServerTls::load(&admin.tls, config.tls.cert_reload)).transpose()?;
            let https = tls.map(|tls| Https { tls, only: admin.force_https });
            commands = Some((listen(admin.listen, AdminError::AdminPort)?, https));
        }
        let prometheus = config.prometheus.map(|address| listen(address, AdminError::PrometheusPort));
        Ok(Self { commands, prometheus: prometheus.transpose()? })
    }

    /// Serves the ports until the process ends, and returns what answers four-letter words.
    /// `client_ports` has `clientPort` before `secureClientPort`.
    pub fn start(
        self,
        pipeline: &Pipeline,
        net: &Net,
        client_ports: &[Listener],
    ) -> Result<WordHandler, AdminError> {
        let mut bound = client_ports.iter().filter_map(Listener::port);
        let plain = pipeline.db.config.net.client.and_then(|_| bound.next());
        let ports = ClientPorts { plain, secure: bound.next() };
        let facts = Arc::new(Facts::new(pipeline.clone(), net.clone(), ports));
        let config = facts.config();
        let backend = Backend::new(config.storage.data_dir.clone());
        let gate =
            |handler, https| Gate::new(Arc::clone(&backend), handler, https, config.admin.idle_timeout);
        if let Some((listener, https)) = self.commands {
            log::info!("listening for admin commands on {}", listener.local_addr()?);
            let port = AdminPort::new(Arc::clone(&facts));
            gate(Box::new(move |request| port.answer(request)), https).spawn("AdminServer", listener)?;
        }
        if let Some(listener) = self.prometheus {
            log::info!("listening for Prometheus on {}", listener.local_addr()?);
            let facts = Arc::clone(&facts);
            let handler = Box::new(move |request: &mut _| routes::prometheus_port(&facts, request));
            gate(handler, None).spawn("MetricsServer", listener)?;
        }
        Ok(words::start(&facts)?)
    }
}
