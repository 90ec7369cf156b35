//! What becomes of each frame that a connection sends: answered here, or sent down the pipeline.

use std::sync::Arc;
use std::time::Instant;

use super::Word;
use super::buffers::{ALLOWANCE_BYTES, Input, OUTPUT_PAUSE_BYTES};
use super::connection::{Connection, InFlight, Phase};
use super::guards::Share;
use super::selector::Context;
use crate::pipeline::read::Reads;
use crate::pipeline::{Client, Handshake};
use crate::protocol::request::Read;
use crate::protocol::{ConnectRequest, ConnectResponse, ErrorCode, OpCode, Reader, SessionId, Zxid, reply};
use crate::tls::HANDSHAKE_BYTE;
use crate::tree::{DataTree, Fetch, NodeRef};

const LENGTH_BYTES: usize = 4;
/// An xid and an opcode.
const REQUEST_HEADER_BYTES: usize = 8;
/// A real one has 45 bytes. A stranger gets no buffer to speak of.
const MAX_HANDSHAKE_BYTES: usize = 1024;
/// What a request costs the pipeline besides its body: queue entries, txn header, reply.
const REQUEST_OVERHEAD_BYTES: usize = 256;

/// Why a connection's requests stopped being served.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// The next frame, of this many bytes, has not arrived whole.
    NeedsInput(usize),
    /// The next request can be served only with the tree at hand.
    NeedsTree,
    /// The client must read first.
    OutputFull,
    /// The server must get on first: with this connection's requests, or with everybody's.
    Backlog,
    /// It has had its share of this round.
    Yield,
    /// It takes no requests in its present phase.
    Phase,
}

/// A request that still lies in its connection's input.
#[derive(Clone, Copy)]
struct Incoming<'a> {
    client: &'a Arc<Client>,
    xid: i32,
    op: OpCode,
    body: &'a [u8],
}

impl Connection {
    /// Serves the frames in the input. `tree` must have been locked before the selector last
    /// emptied its mailbox.
    pub fn serve(&mut self, cx: &mut Context, tree: Option<&DataTree>) -> Stop {
        let mut input = std::mem::take(&mut self.input);
        let replies_before = self.stats.packets_sent;
        let stop = match (self.phase, self.client.clone()) {
            (Phase::Greeting, _) => {
                self.greet(cx, tree, input.unserved()).map(|bytes| input.consume(bytes)).err()
            }
            (Phase::Serving, Some(client)) => Some(self.serve_frames(cx, tree, &client, &mut input)),
            _ => None,
        };
        self.input = input;
        if let replies @ 1.. = self.stats.packets_sent - replies_before {
            let now = Instant::now();
            cx.tally.latency(&mut self.stats, false, now, now - self.read_at, replies);
        }
        stop.unwrap_or(Stop::Phase)
    }

    /// The first whole frame of `input`, without its length.
    #[inline]
    fn frame<'a>(&mut self, cx: &Context, input: &'a [u8], limit: usize) -> Result<&'a [u8], Stop> {
        let mut reader = Reader::new(input);
        let announced = reader.i32().or(Err(Stop::NeedsInput(LENGTH_BYTES)))?;
        match usize::try_from(announced) {
            Ok(length) if (REQUEST_HEADER_BYTES..=limit).contains(&length) => {
                return reader.take(length).or(Err(Stop::NeedsInput(LENGTH_BYTES + length)));
            }
            Ok(REQUEST_HEADER_BYTES..) if self.phase == Phase::Serving => self.close_for(
                cx,
                format_args!("it sent a request of {announced} bytes, over jute.maxbuffer ({limit})"),
            ),
            _ if self.phase == Phase::Greeting && input[0] == HANDSHAKE_BYTE => {
                self.close_for(
                    cx,
                    "it speaks TLS on clientPort; use secureClientPort, or set client.portUnification",
                );
            }
            _ => self.close_for(
                cx,
                format_args!(
                    "it sent a frame length of {announced}; is it a ZooKeeper client, and on the right port?"
                ),
            ),
        }
        Err(Stop::Phase)
    }

    /// Handles the first frame or a four-letter word, and returns its size.
    fn greet(&mut self, cx: &mut Context, tree: Option<&DataTree>, input: &[u8]) -> Result<usize, Stop> {
        if let Some(word) = input.first_chunk::<4>().filter(|word| word.iter().all(u8::is_ascii_lowercase)) {
            let argument = (word == b"stmk").then(|| Reader::new(&input[4..]).i64()).transpose();
            let argument = argument.or(Err(Stop::NeedsInput(12)))?;
            self.phase = Phase::Answering;
            cx.tally.received(&mut self.stats);
            let word = word.iter().copied().map(char::from).collect();
            cx.words.push(Word { connection: self.id, word, argument, secure: self.is_secure() });
            return Ok(input.len());
        }
        let frame = self.frame(cx, input, MAX_HANDSHAKE_BYTES)?;
        let last_zxid = tree.ok_or(Stop::NeedsTree)?.last_zxid();
        match ConnectRequest::decode(frame) {
            Ok(request) => self.handshake(cx, &request, last_zxid)?,
            Err(error) => self.close_for(cx, format_args!("its handshake is malformed: {error}")),
        }
        let metrics = &cx.db.metrics;
        metrics.connection_requests.increment();
        match (self.is_secure(), self.peer.ip().is_loopback()) {
            (true, _) => {}
            (false, true) => metrics.plain_local_connections.increment(),
            (false, false) => metrics.plain_remote_connections.increment(),
        }
        cx.tally.received(&mut self.stats);
        Ok(LENGTH_BYTES + frame.len())
    }

    fn handshake(
        &mut self,
        cx: &mut Context,
        request: &ConnectRequest<'_>,
        last_zxid: Zxid,
    ) -> Result<(), Stop> {
        let &ConnectRequest { last_zxid_seen: seen, session: id, read_only, .. } = request;
        let (sessions, is_new) = (&cx.db.sessions, id == SessionId::NONE);
        if seen > last_zxid {
            self.close_for(
                cx,
                format_args!("it has seen zxid {seen}, but this server's data ends at {last_zxid}"),
            );
            return Ok(());
        }
        if !is_new && !sessions.passwords.verify(id, request.password) {
            crate::warn_limited!("{} gave a wrong password for session {id}", self.peer);
            ConnectResponse::expired(read_only).encode(&mut self.output.bytes);
            cx.tally.sent(&mut self.stats);
            self.close();
            return Ok(());
        }
        let timeout_ms = sessions.negotiate(request.timeout_ms);
        let resumed = if is_new { None } else { sessions.get(id) };
        // Even if it must wait, so that the server's backlog does not end the session.
        resumed.iter().for_each(|session| session.touch(self.read_at));
        if !cx.admits(0) {
            return Err(Stop::Backlog);
        }
        let Some(identities) = self.admit_session(cx, is_new) else { return Ok(()) };

        let session = if is_new { Some(cx.db.sessions.create(timeout_ms, cx.now)) } else { resumed };
        self.client =
            session.clone().map(|session| Arc::new(Client { connection: self.id, session, identities }));
        self.phase = Phase::Connecting;
        self.take_off(cx, OpCode::CreateSession, -1, REQUEST_OVERHEAD_BYTES, None);
        cx.batch.push_handshake(Handshake { connection: self.id, session, is_new, timeout_ms, read_only });
        Ok(())
    }

    fn serve_frames(
        &mut self,
        cx: &mut Context,
        tree: Option<&DataTree>,
        client: &Arc<Client>,
        input: &mut Input,
    ) -> Stop {
        let mut guesses = Vec::new().into_iter();
        loop {
            // Fetching the nodes of a run of reads together doubles their rate on a large tree.
            if let Some(tree) = tree.filter(|_| guesses.len() == 0 && self.in_flight.is_empty()) {
                guesses = tree.guess(paths_read(input.unserved()), Fetch::Data).into_iter();
            }
            match self.serve_frame(cx, tree, guesses.next().flatten(), client, input.unserved()) {
                Ok((bytes, then)) => {
                    input.consume(bytes);
                    cx.tally.received(&mut self.stats);
                    if let Some(stop) = then {
                        return stop;
                    }
                }
                Err(stop) => return stop,
            }
        }
    }

    /// Serves the first frame of `input`. Returns its size, and any reason not to serve the next.
    #[inline]
    fn serve_frame(
        &mut self,
        cx: &mut Context,
        tree: Option<&DataTree>,
        guess: Option<NodeRef<'_>>,
        client: &Arc<Client>,
        input: &[u8],
    ) -> Result<(usize, Option<Stop>), Stop> {
        let frame = self.frame(cx, input, cx.db.config.limits.max_buffer_bytes)?;
        if self.output.unsent() >= if cx.is_crowded() { ALLOWANCE_BYTES } else { OUTPUT_PAUSE_BYTES } {
            return Err(Stop::OutputFull);
        }
        let mut reader = Reader::new(frame);
        let (Ok(xid), Ok(code)) = (reader.i32(), reader.i32()) else {
            unreachable!("a frame holds a header")
        };
        let (op, body) = (OpCode::from_code(code).ok().filter(|op| op.is_request()), reader.rest());
        let then = match op
            .filter(|op| !matches!(op, OpCode::Auth | OpCode::Sasl) && cx.db.auth.admits(&client.identities))
        {
            Some(op) if op.is_write() => {
                let expansion =
                    if op == OpCode::SetData { 0 } else { client.identities.expansion_bytes(body) };
                let expansion = expansion.min(cx.db.config.storage.max_record_size);
                self.submit(cx, Incoming { client, xid, op, body }, expansion)?;
                self.largest_in_flight = self.largest_in_flight.max(body.len() + expansion);
                None
            }
            Some(op) => {
                self.read(cx, tree.ok_or(Stop::NeedsTree)?, guess, Incoming { client, xid, op, body })?
            }
            // The selector answers the rest itself, which it may do only when it is their turn.
            None if !self.in_flight.is_empty() => return Err(Stop::Backlog),
            None => {
                self.answer_locally(cx, client, xid, op, body);
                Some(Stop::Yield)
            }
        };
        Ok((LENGTH_BYTES + frame.len(), then))
    }

    #[inline]
    fn read(
        &mut self,
        cx: &mut Context,
        tree: &DataTree,
        guess: Option<NodeRef<'_>>,
        request: Incoming<'_>,
    ) -> Result<Option<Stop>, Stop> {
        let Incoming { client, xid, op, body } = request;
        let (reads, read) = (Reads { db: &cx.db, tree, client, guess }, Read::decode(op, body));
        let reply_bytes = || read.as_ref().map_or(0, |read| reads.reply_bound(read));
        if cx.is_crowded() && reply_bytes() > ALLOWANCE_BYTES {
            return Err(Stop::Backlog);
        }
        // Prep tells a connection that has lost its session so, in order with what caused it.
        let has_session = !client.session.is_closed() && client.session.connection() == Some(self.id);
        if !self.in_flight.is_empty() || !has_session {
            let reply_bytes = reply_bytes().max(self.largest_in_flight);
            return self.submit(cx, request, reply_bytes).map(|()| None);
        }
        let start = self.output.bytes.len();
        reads.answer(xid, read, &mut self.output.bytes);
        cx.tally.sent_reply(&mut self.stats, self.output.bytes.len() - start);
        self.stats.answered(op, xid, tree.last_zxid());
        // The one read that can take long and yet write little.
        Ok((op == OpCode::GetEphemerals).then_some(Stop::Yield))
    }

    /// `extra_bytes` is what the request will make beyond itself: a reply, or expanded ACLs.
    #[inline]
    fn submit(&mut self, cx: &mut Context, request: Incoming<'_>, extra_bytes: usize) -> Result<(), Stop> {
        let Incoming { client, xid, op, body } = request;
        if !cx.admits(self.in_flight_bytes) {
            return Err(Stop::Backlog);
        }
        let bytes = REQUEST_HEADER_BYTES + body.len();
        let is_large =
            cx.db.config.limits.large_request_threshold_bytes.is_some_and(|threshold| bytes > threshold);
        let large = if is_large { Some(self.admit_large(cx, bytes).ok_or(Stop::Phase)?) } else { None };
        let cost = REQUEST_OVERHEAD_BYTES + body.len() + extra_bytes;
        self.take_off(cx, op, xid, cost, large);
        cx.batch.push(client, self.read_at, xid, op, body, cost);
        Ok(())
    }

    #[inline]
    fn take_off(&mut self, cx: &mut Context, op: OpCode, xid: i32, cost: usize, large: Option<Box<Share>>) {
        cx.throttler.acquire(cost);
        self.in_flight_bytes += cost;
        self.in_flight.push_back(InFlight { op, xid, cost, received: self.read_at, _large: large });
    }

    /// Answers what concerns the connection alone: authentication, and requests that end it.
    fn answer_locally(
        &mut self,
        cx: &mut Context,
        client: &Client,
        xid: i32,
        op: Option<OpCode>,
        body: &[u8],
    ) {
        let start = self.output.bytes.len();
        match op {
            Some(OpCode::Auth) => self.auth(cx, client, xid, body),
            Some(OpCode::Sasl) => self.sasl(cx, client, xid, body),
            _ if !cx.db.auth.admits(&client.identities) => {
                cx.db.metrics.auth_failed.increment();
                let schemes = cx.db.config.auth.enforced_schemes.join(" or ");
                crate::warn_limited!(
                    "closing the connection from {}: it has not authenticated with {schemes}, as enforce.auth.schemes \
                     or sessionRequireClientSASLAuth demands",
                    self.peer
                );
                self.refuse_and_close(xid, Zxid::default(), ErrorCode::SessionClosedRequireSaslAuth);
            }
            _ => {
                reply::put_empty(&mut self.output.bytes, xid, Zxid::NONE, Err(ErrorCode::Unimplemented));
                self.close_for(cx, "it sent an unknown opcode");
            }
        }
        cx.tally.sent_reply(&mut self.stats, self.output.bytes.len().saturating_sub(start));
    }

    pub fn refuse_and_close(&mut self, xid: i32, zxid: Zxid, error: ErrorCode) {
        reply::put_empty(&mut self.output.bytes, xid, zxid, Err(error));
        self.close();
    }
}

/// The paths of the common reads that `input` begins with.
fn paths_read(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    use OpCode::{Exists, GetChildren, GetChildren2, GetData};
    let mut frames = Reader::new(input);
    std::iter::from_fn(move || {
        let mut request = Reader::new(frames.buffer().ok()??);
        let (_xid, op) = (request.i32().ok()?, OpCode::from_code(request.i32().ok()?).ok()?);
        request.buffer().ok()?.filter(|_| matches!(op, GetData | Exists | GetChildren | GetChildren2))
    })
}
