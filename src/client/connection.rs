//! One connection of a session: the handshake, and matching replies to requests.

use std::collections::VecDeque;
use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

use super::{Error, Event, Header, Reply, Request, Response, Result, Tls, Wire};
use crate::protocol::reply::EVENT_XID;
use crate::protocol::{ConnectRequest, ConnectResponse, OpCode, Password, Reader, SessionId, Zxid};

pub const PING_XID: i32 = -2;
const AUTH_XID: i32 = -4;

/// The default asks for a new session, in plain text.
#[derive(Debug, Clone)]
pub struct ConnectOptions {
    pub session: SessionId,
    pub password: Password,
    /// The session timeout to ask for.
    pub timeout_ms: i32,
    pub last_zxid_seen: Zxid,
    /// Whether a server that has lost its quorum will do.
    pub read_only: bool,
    pub tls: Option<Tls>,
    /// How long to wait for the connection, and later for each reply.
    pub patience: Duration,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            session: SessionId::NONE,
            password: [0; 16],
            timeout_ms: 30_000,
            last_zxid_seen: Zxid(0),
            read_only: false,
            tls: None,
            patience: Duration::from_secs(60),
        }
    }
}

impl ConnectOptions {
    pub fn request(&self) -> ConnectRequest<'_> {
        ConnectRequest {
            last_zxid_seen: self.last_zxid_seen,
            timeout_ms: self.timeout_ms,
            session: self.session,
            password: &self.password,
            read_only: Some(self.read_only),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Message {
    Reply(Reply),
    Event(Event),
}

/// Dropping it closes the connection and leaves the session to expire; [`Client::close`] ends the session.
pub struct Client {
    wire: Wire,
    /// With what the server granted, so that they resume this session.
    options: ConnectOptions,
    last_xid: i32,
    /// The xid and type of each request that is still unanswered.
    pending: VecDeque<(i32, Option<OpCode>)>,
    replies: VecDeque<Reply>,
    events: VecDeque<Event>,
    frames_read: u64,
}

impl Client {
    /// Opens a new session.
    pub fn connect(address: impl ToSocketAddrs) -> Result<Self> {
        Self::connect_with(address, &ConnectOptions::default())
    }

    /// Opens a session, or resumes the one that `options` names.
    pub fn connect_with(address: impl ToSocketAddrs, options: &ConnectOptions) -> Result<Self> {
        Self::handshake(Wire::connect(address, options.tls.as_ref(), options.patience)?, options)
    }

    /// Likewise, on a connection that is already open.
    pub fn handshake(mut wire: Wire, options: &ConnectOptions) -> Result<Self> {
        options.request().encode(wire.output());
        let response = ConnectResponse::decode(wire.frame(Instant::now() + options.patience)?)?;
        let ConnectResponse { timeout_ms: timeout_ms @ 1.., session, password, read_only } = response else {
            return Err(Error::Expired);
        };
        Ok(Self {
            wire,
            options: ConnectOptions {
                session,
                password,
                timeout_ms,
                read_only: read_only == Some(true),
                ..options.clone()
            },
            last_xid: 0,
            pending: VecDeque::new(),
            replies: VecDeque::new(),
            events: VecDeque::new(),
            frames_read: 0,
        })
    }

    pub fn session(&self) -> SessionId {
        self.options.session
    }

    /// The session timeout that the server granted.
    pub fn timeout_ms(&self) -> i32 {
        self.options.timeout_ms
    }

    /// The highest zxid in any reply so far.
    pub fn last_zxid(&self) -> Zxid {
        self.options.last_zxid_seen
    }

    /// What resumes this session on another connection.
    pub fn resume_options(&self) -> ConnectOptions {
        self.options.clone()
    }

    /// The frames beneath. The reply to a request written there must be read there too.
    pub fn wire(&mut self) -> &mut Wire {
        &mut self.wire
    }

    /// Queues a request and returns its xid. It leaves with the next flush, or wait for the server.
    pub fn send<'a>(&mut self, request: impl Into<Request<'a>>) -> i32 {
        let request = request.into();
        let op = request.op();
        let xid = match op {
            Some(OpCode::Ping) => PING_XID,
            Some(OpCode::Auth) => AUTH_XID,
            _ => {
                self.last_xid = self.last_xid % i32::MAX + 1;
                self.last_xid
            }
        };
        request.encode(xid, self.wire.output());
        self.pending.push_back((xid, op));
        xid
    }

    pub fn flush(&mut self) -> Result<()> {
        self.wire.flush(self.deadline())
    }

    /// How many requests were sent whose replies have not been taken.
    pub fn in_flight(&self) -> usize {
        self.pending.len() + self.replies.len()
    }

    /// The next reply. A request that failed is `Ok` here, with its error in [`Reply::result`].
    pub fn receive(&mut self) -> Result<Reply> {
        loop {
            match self.replies.pop_front() {
                Some(reply) => return Ok(reply),
                None => self.read_frame(self.deadline())?,
            }
        }
    }

    /// The replies to all the requests in flight.
    pub fn receive_all(&mut self) -> Result<Vec<Reply>> {
        (0..self.in_flight()).map(|_| self.receive()).collect()
    }

    /// Sends a request and waits for its reply. Replies to earlier requests stay queued.
    pub fn round_trip<'a>(&mut self, request: impl Into<Request<'a>>) -> Result<Reply> {
        let xid = self.send(request);
        while !self.pending.is_empty() {
            self.read_frame(self.deadline())?;
        }
        let index = self.replies.iter().rposition(|reply| reply.xid == xid);
        Ok(index.and_then(|index| self.replies.remove(index)).expect("every request has been answered"))
    }

    /// Like [`Client::round_trip`], with the server's refusal as [`Error::Server`].
    pub fn call<'a>(&mut self, request: impl Into<Request<'a>>) -> Result<Response> {
        Ok(self.round_trip(request)?.result?)
    }

    /// The events read so far. After a [`Client::ping`], these are all that the server had fired by then.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.drain(..).collect()
    }

    /// Waits for the next event. Replies that come first stay queued.
    pub fn next_event(&mut self) -> Result<Event> {
        loop {
            match self.events.pop_front() {
                Some(event) => return Ok(event),
                None => self.read_frame(self.deadline())?,
            }
        }
    }

    /// The next reply or event in the order of arrival, or `None` if there is none within `wait`.
    pub fn next_message(&mut self, wait: Duration) -> Result<Option<Message>> {
        if self.replies.is_empty() && self.events.is_empty() {
            match self.read_frame(Instant::now() + wait) {
                Err(Error::TimedOut) => return Ok(None),
                other => other?,
            }
        }
        let next_reply = self.replies.front().map_or(u64::MAX, |reply| reply.position);
        let event = self.events.pop_front_if(|event| event.position < next_reply);
        Ok(event.map(Message::Event).or_else(|| self.replies.pop_front().map(Message::Reply)))
    }

    /// Waits until the server closes the connection. Replies and events that come first stay queued.
    pub fn wait_closed(&mut self) -> Result<()> {
        loop {
            match self.read_frame(self.deadline()) {
                Err(Error::Closed) => return Ok(()),
                other => other?,
            }
        }
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.options.patience
    }

    fn read_frame(&mut self, deadline: Instant) -> Result<()> {
        let reader = &mut Reader::new(self.wire.frame(deadline)?);
        let header @ Header { xid, zxid, error } = Header::decode(reader)?;
        let position = self.frames_read;
        self.frames_read += 1;
        if xid == EVENT_XID {
            self.events.push_back(Event::decode(header, position, reader)?);
            return Ok(());
        }
        // ZooKeeper answers `auth` ahead of earlier requests.
        let index = self.pending.iter().position(|&(sent, _)| sent == xid);
        let request =
            index.filter(|&index| index == 0 || xid == AUTH_XID).and_then(|i| self.pending.remove(i));
        let result = match (request, error) {
            (None, _) => return Err(Error::out_of_order(xid)),
            (_, Some(error)) => Err(error),
            (Some((_, Some(op))), None) => Ok(Response::decode(op, reader)?),
            (Some((_, None)), None) => Ok(Response::Bytes(Some(reader.rest().to_vec()))),
        };
        self.options.last_zxid_seen = self.options.last_zxid_seen.max(zxid);
        self.replies.push_back(Reply { xid, zxid, result, position });
        Ok(())
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Client({})", self.session())
    }
}

/// The server's whole answer to `ruok`, `srvr` or another such word.
pub fn four_letter_word(address: impl ToSocketAddrs, word: &str) -> Result<String> {
    ConnectOptions::default().four_letter_word(address, word)
}

impl ConnectOptions {
    /// [`four_letter_word`] with this patience, and inside TLS if that is set.
    pub fn four_letter_word(&self, address: impl ToSocketAddrs, word: &str) -> Result<String> {
        let mut wire = Wire::connect(address, self.tls.as_ref(), self.patience)?;
        wire.output().extend_from_slice(word.as_bytes());
        let answer = wire.read_to_end(Instant::now() + self.patience)?;
        // The strict check is several times faster than the lossy one, and makes no copy.
        Ok(String::from_utf8(answer)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}
