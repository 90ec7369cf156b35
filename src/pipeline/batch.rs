//! What travels towards Final. Each type holds what is known by then, for many requests at once.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;

use crate::auth::Identities;
use crate::protocol::txn::Txn;
use crate::protocol::{ConnectionId, OpCode, Reader};
use crate::session::Session;
use crate::storage::Records;

/// Who sent a request, with the identities held when it arrived.
#[derive(Debug, Clone)]
pub struct Client {
    pub connection: ConnectionId,
    pub session: Arc<Session>,
    pub identities: Identities,
}

/// A session handshake whose password, if it has one, is right.
pub struct Handshake {
    pub connection: ConnectionId,
    /// `None` if the session asked for is not live. That answer waits its turn too, so that nobody
    /// hears of an expiry which a crash could undo.
    pub session: Option<Arc<Session>>,
    pub is_new: bool,
    pub timeout_ms: i32,
    pub read_only: Option<bool>,
}

/// Requests of one poll round, still encoded.
#[derive(Default)]
pub struct Batch {
    pub(super) handshakes: Vec<Handshake>,
    requests: Vec<Queued>,
    /// One for each run of requests from the same connection, with the time when it was read.
    clients: Vec<(Arc<Client>, Instant)>,
    bodies: Vec<u8>,
}

struct Queued {
    client: usize,
    xid: i32,
    op: OpCode,
    body: Range<usize>,
    cost: usize,
}

/// One request of a [`Batch`].
pub(super) struct Request<'a> {
    pub client: &'a Client,
    pub received: Instant,
    pub xid: i32,
    pub op: OpCode,
    pub body: &'a [u8],
    /// The bytes that the throttler set aside for it and its reply.
    pub cost: usize,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.handshakes.is_empty()
    }

    pub fn push_handshake(&mut self, handshake: Handshake) {
        self.handshakes.push(handshake);
    }

    #[inline]
    pub fn push(
        &mut self,
        client: &Arc<Client>,
        received: Instant,
        xid: i32,
        op: OpCode,
        body: &[u8],
        cost: usize,
    ) {
        if !self.clients.last().is_some_and(|(last, _)| Arc::ptr_eq(last, client)) {
            self.clients.push((Arc::clone(client), received));
        }
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.requests.push(Queued {
            client: self.clients.len() - 1,
            xid,
            op,
            body: start..self.bodies.len(),
            cost,
        });
    }

    pub fn request_count(&self) -> usize {
        self.requests.len()
    }

    /// The paths that the writes begin with, as most do.
    pub(super) fn written_paths(&self) -> impl Iterator<Item = (OpCode, &str)> {
        let path = |body: &Range<usize>| Reader::new(&self.bodies[body.clone()]).str().ok();
        let writes = self.requests.iter().filter(|it| it.op.is_write() && it.op != OpCode::Multi);
        writes.filter_map(move |request| Some((request.op, path(&request.body)?)))
    }

    #[inline]
    pub(super) fn request(&self, index: usize) -> Request<'_> {
        let &Queued { client, xid, op, ref body, cost } = &self.requests[index];
        let (client, received) = &self.clients[client];
        Request { client, received: *received, xid, op, body: &self.bodies[body.clone()], cost }
    }
}

/// What Prep made of a batch, or of a part of one.
#[derive(Default)]
pub(super) struct Prepared {
    /// For Sync to append.
    pub records: Records,
    /// Asks Sync to close the log afterwards.
    pub roll_log: bool,
    /// For Final to carry out, in order.
    pub steps: Vec<Step>,
    /// Prep knows the result of a write exactly, so it encodes the reply as well.
    pub replies: Vec<u8>,
    pub batch: Arc<Batch>,
}

pub(super) enum Step {
    /// Apply the txn at this place in `records`.
    Apply(Range<usize>),
    /// Send the bytes at this place in `replies`.
    Reply(ConnectionId, Range<usize>),
    /// Answer the request with this index in `batch`.
    Read(usize),
    /// Write the audit lines for this request of `batch`, whose txn is at this place in `records`.
    Audit {
        request: usize,
        txn: Range<usize>,
    },
    Close(ConnectionId),
    Notify(Sender<()>),
}

impl Prepared {
    /// Most of the paths that the steps will look up, and some bytes that are no path.
    pub fn likely_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.steps.iter().filter_map(|step| match step {
            Step::Apply(payload) => Txn::likely_path(self.records.payload(payload.clone())),
            &Step::Read(index) => Reader::new(self.batch.request(index).body).buffer().ok()?,
            _ => None,
        })
    }

    /// Saves growing the buffers step by step. A txn is about its request plus a header and a digest.
    pub fn reserve_for(&mut self, batch: &Batch) {
        let count = batch.requests.len();
        self.records.reserve(batch.bodies.len() + 64 * count);
        self.steps.reserve(2 * count);
        self.replies.reserve(96 * count);
    }

    /// Adds a step that names a request of `batch`.
    #[inline]
    pub fn refer_to(&mut self, batch: &Arc<Batch>, step: Step) {
        if !Arc::ptr_eq(&self.batch, batch) {
            self.batch = Arc::clone(batch);
        }
        self.steps.push(step);
    }

    pub fn reply(&mut self, connection: ConnectionId, encode: impl FnOnce(&mut Vec<u8>)) {
        let start = self.replies.len();
        encode(&mut self.replies);
        self.steps.push(Step::Reply(connection, start..self.replies.len()));
    }
}
