//! The client ports: mio selector threads, in the role of ZooKeeper's NIOServerCnxnFactory.
//!
//! A selector never blocks. When a bound is reached it stops reading the sockets concerned, and it
//! closes a connection only when waiting cannot help.

mod acceptor;
mod admission;
mod buffers;
mod connection;
mod deliver;
mod guards;
mod opening;
mod requests;
mod selector;
mod socket;
mod stats;
mod tls_stream;
mod token_bucket;
mod transport;

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use mio::{Poll, Waker};

pub use acceptor::{Bound, Listener, bind};
pub use guards::{GuardError, Guards};
pub use opening::Speaks;
pub use stats::{ConnectionInfo, ConnectionStats};

use crate::critical;
use crate::pipeline::{Mailbox, Pipeline};
use crate::protocol::ConnectionId;
use acceptor::{Accepted, Acceptor};
use selector::{Selector, Shared};

/// A connection that began with four letters instead of a handshake. It waits for [`Net::answer`].
#[derive(Debug)]
pub struct Word {
    pub connection: ConnectionId,
    pub word: String,
    /// The eight bytes that follow `stmk`.
    pub argument: Option<i64>,
    pub secure: bool,
}

/// Takes each word on the selector's thread, so it must not block.
pub type WordHandler = Arc<dyn Fn(Word) + Send + Sync>;

enum Control {
    Adopt(Accepted),
    Answer(ConnectionId, Vec<u8>),
    List(Sender<Vec<ConnectionInfo>>),
    Close(ConnectionId, Sender<bool>),
    ResetStats(Option<ConnectionId>),
    Stop,
}

/// The way to the selectors for other threads.
#[derive(Clone)]
pub struct Net {
    controls: Arc<[Sender<Control>]>,
    mailboxes: Arc<[Arc<Mailbox>]>,
}

/// Selectors that have yet to start, so that the pipeline and the admin side can start first.
pub struct Unstarted {
    net: Net,
    selectors: Vec<(Poll, Receiver<Control>)>,
}

pub struct Selectors {
    net: Net,
    threads: Vec<JoinHandle<()>>,
}

impl Net {
    pub fn new(selector_count: usize) -> io::Result<(Self, Unstarted)> {
        let (mut controls, mut mailboxes, mut selectors) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..selector_count {
            let (poll, (control, control_queue)) = (Poll::new()?, unbounded());
            mailboxes.push(Arc::new(Mailbox::new(Waker::new(poll.registry(), selector::WAKER)?)));
            controls.push(control);
            selectors.push((poll, control_queue));
        }
        let net = Self { controls: controls.into(), mailboxes: mailboxes.into() };
        Ok((net.clone(), Unstarted { net, selectors }))
    }

    pub fn mailboxes(&self) -> Arc<[Arc<Mailbox>]> {
        Arc::clone(&self.mailboxes)
    }

    /// Sends a word's answer, which may be empty, and closes its connection.
    pub fn answer(&self, connection: ConnectionId, answer: Vec<u8>) {
        self.send(connection.selector(), Control::Answer(connection, answer));
    }

    pub fn connections(&self) -> Vec<ConnectionInfo> {
        let (list, lists) = unbounded();
        self.broadcast(move || Control::List(list.clone()));
        let mut all = lists.recv().unwrap_or_default();
        all.extend(lists.iter().flatten());
        all
    }

    /// Its session lives on. False if there is no such connection.
    pub fn close(&self, connection: ConnectionId) -> bool {
        let (done, found) = bounded(1);
        self.send(connection.selector(), Control::Close(connection, done));
        found.recv().unwrap_or(false)
    }

    /// Of one connection, or of all.
    pub fn reset_connection_stats(&self, only: Option<ConnectionId>) {
        self.broadcast(|| Control::ResetStats(only));
    }

    fn broadcast(&self, control: impl Fn() -> Control) {
        (0..self.controls.len()).for_each(|selector| self.send(selector, control()));
    }

    fn send(&self, selector: usize, control: Control) {
        if self.controls.get(selector).is_some_and(|queue| queue.send(control).is_ok()) {
            self.mailboxes[selector].wake();
        }
    }
}

impl Unstarted {
    /// The first selector also accepts, and deals the connections out in turn.
    pub fn start(
        self,
        listeners: Vec<Listener>,
        guards: Guards,
        pipeline: &Pipeline,
        words: &WordHandler,
    ) -> io::Result<Selectors> {
        let (Self { net, selectors }, guards) = (self, Arc::new(guards));
        let mut acceptor =
            Some(Acceptor::new(listeners, selectors[0].0.registry(), net.clone(), &pipeline.db)?);
        let mut threads = Vec::new();
        for (index, (poll, controls)) in selectors.into_iter().enumerate() {
            let mailbox = Arc::clone(&net.mailboxes[index]);
            let shared =
                Shared { pipeline: pipeline.clone(), words: Arc::clone(words), guards: Arc::clone(&guards) };
            let selector = Selector::new(index, poll, controls, mailbox, acceptor.take(), shared);
            threads.push(critical::spawn(&format!("Selector-{index}"), move || selector.run())?);
        }
        Ok(Selectors { net, threads })
    }
}

impl Selectors {
    /// Closes the ports and every connection.
    pub fn stop(self) {
        self.net.broadcast(|| Control::Stop);
        for thread in self.threads {
            thread.join().expect("a panic has ended the process");
        }
    }
}
