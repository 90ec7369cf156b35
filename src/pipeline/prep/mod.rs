//! The PrepRequestProcessor: gives each write its zxid, judges it against the exact state before
//! it, and encodes its txn and its reply. It alone opens, moves and ends sessions.

mod lazy_tree;
mod outstanding;
mod quota;
mod transaction;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::batch::{Batch, Handshake, Prepared, Request, Step};
use super::{Database, wall_clock_ms};
use crate::protocol::request::Write;
use crate::protocol::txn::{Txn, TxnBody, TxnHeader, TxnOp};
use crate::protocol::{ConnectResponse, ErrorCode, OpCode, SessionId, Zxid, reply};
use crate::session::Session;
use crate::storage::{SnapshotInfo, StorageError};
use crate::tree::DataTree;
use lazy_tree::LazyTree;
use outstanding::Outstanding;
use transaction::Transaction;

pub(super) enum ToPrep {
    Requests(Batch),
    /// With a time, spares the sessions that have been renewed past it.
    Expire {
        sessions: Vec<Arc<Session>>,
        if_due_at: Option<Instant>,
    },
    /// Containers and TTL nodes that were due for deletion.
    Reap(Vec<String>),
    /// Frees the entries of past writes, which would otherwise stay until many more have come.
    ForgetApplied,
    /// Passed on to Final, which answers it.
    Notify(Sender<()>),
    Restore {
        tree: Box<DataTree>,
        done: Sender<Result<SnapshotInfo, StorageError>>,
    },
    Stop,
}

pub(super) fn run(db: &Database, queue: &Receiver<ToPrep>, to_sync: Sender<Prepared>) {
    let mut prep = Prep::new(db, &db.tree.read(), to_sync);
    for message in queue {
        prep.outstanding.trim(&LazyTree::new(&db.tree));
        match message {
            ToPrep::Requests(batch) => {
                db.metrics.prep_queue_size.record(queue.len() as u64, 1);
                prep.requests(&Arc::new(batch));
            }
            ToPrep::Expire { sessions, if_due_at } => prep.each(&sessions, |prep, tree, session| {
                prep.expire(tree, session, if_due_at);
            }),
            ToPrep::Reap(paths) => prep.each(&paths, |prep, tree, path| prep.reap(tree, path)),
            ToPrep::ForgetApplied => prep.outstanding.forget_applied(&db.tree.read()),
            ToPrep::Notify(done) => prep.out.steps.push(Step::Notify(done)),
            ToPrep::Restore { tree, done } => _ = done.send(prep.restore(*tree)),
            ToPrep::Stop => return,
        }
        prep.send();
    }
}

struct Prep<'a> {
    db: &'a Database,
    to_sync: Sender<Prepared>,
    outstanding: Outstanding,
    last_zxid: Zxid,
    time_ms: i64,
    out: Prepared,
}

impl<'a> Prep<'a> {
    fn new(db: &'a Database, tree: &DataTree, to_sync: Sender<Prepared>) -> Self {
        let (outstanding, last_zxid) = (Outstanding::new(tree), tree.last_zxid());
        Self { db, to_sync, outstanding, last_zxid, time_ms: 0, out: Prepared::default() }
    }

    /// Prepares `items` in as few runs as the settings allow.
    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut prepare: impl FnMut(&mut Self, &mut LazyTree<'_>, T),
    ) {
        let max_txns = self.db.config.commit.max_batch_size.unwrap_or(usize::MAX);
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            let mut tree = LazyTree::new(&self.db.tree);
            self.time_ms = wall_clock_ms();
            for item in &mut items {
                prepare(self, &mut tree, item);
                if self.outstanding.must_be_applied() || self.out.records.count() >= max_txns {
                    break;
                }
            }
            tree.release();
            if self.outstanding.must_be_applied() {
                self.drain();
                self.outstanding.forget_applied(&tree);
                self.outstanding.quotas_changed = false;
            } else if self.out.records.count() >= max_txns {
                self.send();
            }
        }
    }

    fn send(&mut self) {
        if !self.out.steps.is_empty() {
            let _ = self.to_sync.send(std::mem::take(&mut self.out));
        }
    }

    /// Waits until all that has been prepared is applied. The tree's lock must not be held.
    fn drain(&mut self) {
        let (done, drained) = bounded(1);
        self.out.steps.push(Step::Notify(done));
        self.send();
        let _ = drained.recv();
    }

    fn requests(&mut self, batch: &Arc<Batch>) {
        self.out.reserve_for(batch);
        self.outstanding.load(&LazyTree::new(&self.db.tree), batch.written_paths());
        self.each(0..batch.request_count(), |prep, tree, index| {
            let request = batch.request(index);
            if let Err(error) = prep.admit(&request) {
                prep.refuse(&request, error);
            } else if request.op.is_write() {
                let logged = prep.write(tree, &request);
                if let Some(txn) = logged.filter(|_| prep.db.config.audit) {
                    prep.out.refer_to(batch, Step::Audit { request: index, txn });
                }
            } else {
                prep.out.refer_to(batch, Step::Read(index));
            }
        });
        self.each(&batch.handshakes, |prep, _, handshake| prep.handshake(handshake));
    }

    fn admit(&self, request: &Request<'_>) -> Result<(), ErrorCode> {
        let (client, max_wait) = (request.client, self.db.config.limits.throttled_op_wait_time);
        if client.session.is_closed() {
            Err(ErrorCode::SessionExpired)
        } else if client.session.connection() != Some(client.connection) {
            Err(ErrorCode::SessionMoved)
        } else if let Some(max_wait) = max_wait
            && !matches!(request.op, OpCode::Ping | OpCode::CloseSession)
            && request.received.elapsed() > max_wait
        {
            self.db.metrics.throttled_ops.increment();
            crate::warn_limited!(
                "refusing a request of session {}: it has waited longer than throttled_op_wait_time",
                client.session.id
            );
            Err(ErrorCode::ThrottledOp)
        } else {
            Ok(())
        }
    }

    /// Answers without taking a zxid.
    fn refuse(&mut self, request: &Request<'_>, error: ErrorCode) {
        let zxid = self.last_zxid;
        self.out.reply(request.client.connection, |out| reply::put_empty(out, request.xid, zxid, Err(error)));
    }

    /// Returns where its txn lies in the records, unless it was too malformed to have one.
    fn write(&mut self, tree: &mut LazyTree<'_>, request: &Request<'_>) -> Option<Range<usize>> {
        let &Request { client, xid, .. } = request;
        let write = match Write::decode(request.op, request.body) {
            Ok(write) => write,
            Err(error) => {
                self.refuse(request, error.into());
                return None;
            }
        };
        if let Write::Multi(ops) = &write {
            self.outstanding.load(tree, ops.iter().map(|op| (op.op(), op.path())));
            tree.release();
        }
        let header = self.next_header(client.session.id, xid);
        let max_record_size = self.db.config.storage.max_record_size;
        let Prepared { records, steps, replies, .. } = &mut self.out;
        let start = replies.len();
        let mut transaction = Transaction::new(self.db, tree, &mut self.outstanding, header);
        let outcome = reply::put(replies, xid, header.zxid, |reply| {
            let body = transaction.write(&client.identities, &write, reply)?;
            let payload = records.push(&transaction.txn(body));
            if payload.len() > max_record_size {
                records.pop(payload);
                return Err(transaction.too_large());
            }
            steps.push(Step::Apply(payload));
            Ok(())
        });
        if let Err(error) = outcome {
            transaction.roll_back();
            self.log(&Txn {
                header,
                body: TxnBody::Single(TxnOp::Error { code: error.code() }),
                digest: None,
            });
        }
        let Some(Step::Apply(txn)) = self.out.steps.last() else {
            unreachable!("even a failed write is logged")
        };
        let txn = txn.clone();
        self.out.steps.push(Step::Reply(client.connection, start..self.out.replies.len()));
        if request.op == OpCode::CloseSession {
            self.close(&client.session);
        }
        Some(txn)
    }

    fn handshake(&mut self, handshake: &Handshake) {
        let &Handshake { connection, is_new, timeout_ms, read_only, .. } = handshake;
        let Some(session) = handshake.session.as_ref().filter(|session| !session.is_closed()) else {
            self.out.reply(connection, |out| ConnectResponse::expired(read_only).encode(out));
            return self.out.steps.push(Step::Close(connection));
        };
        if is_new {
            self.db.sessions.open(session);
            let header = self.next_header(session.id, 0);
            let digest = self.db.config.storage.digest_enabled.then_some(self.outstanding.digest);
            self.log(&Txn { header, body: TxnBody::CreateSession { timeout_ms }, digest });
        }
        // From here on the old connection's requests are refused, and those ahead will have been
        // applied by the time that the new one hears back.
        self.out.steps.extend(session.attach(connection, timeout_ms).map(Step::Close));
        let password = self.db.sessions.passwords.of(session.id);
        let response = ConnectResponse { timeout_ms, session: session.id, password, read_only };
        self.out.reply(connection, |out| response.encode(out));
    }

    fn expire(&mut self, tree: &LazyTree<'_>, session: &Session, if_due_at: Option<Instant>) {
        if session.is_closed() || if_due_at.is_some_and(|now| session.deadline() > now) {
            return;
        }
        if if_due_at.is_some() {
            self.db.metrics.sessions_expired.increment();
            log::info!(
                "expiring session {}: silent for its timeout of {} ms",
                session.id,
                session.timeout_ms()
            );
        }
        let header = self.next_header(session.id, 0);
        let mut transaction = Transaction::new(self.db, tree, &mut self.outstanding, header);
        let body = transaction.close_session();
        let txn = transaction.txn(body);
        self.log(&txn);
        self.close(session);
    }

    fn close(&mut self, session: &Session) {
        self.db.sessions.close(session);
        self.out.steps.extend(session.connection().map(Step::Close));
    }

    fn reap(&mut self, tree: &LazyTree<'_>, path: &str) {
        let header = TxnHeader { zxid: self.last_zxid.next(), time: self.time_ms, ..TxnHeader::default() };
        let mut transaction = Transaction::new(self.db, tree, &mut self.outstanding, header);
        if let Some(body) = transaction.delete_container(path) {
            let txn = transaction.txn(body);
            self.last_zxid = header.zxid;
            self.log(&txn);
        }
    }

    /// With the pipeline drained and the log closed, Prep has the tree and the files to itself.
    fn restore(&mut self, mut tree: DataTree) -> Result<SnapshotInfo, StorageError> {
        self.out.roll_log = true;
        self.drain();
        let snapshot = self.db.storage.restore(&mut tree, self.last_zxid).inspect_err(|error| {
            if self.db.storage.is_stopped() {
                crate::critical::exit(error.exit_code(), error);
            }
        })?;
        self.db.sessions.all().iter().for_each(|session| self.close(session));
        (self.outstanding, self.last_zxid) = (Outstanding::new(&tree), tree.last_zxid());
        // Swapped, so that freeing the old tree happens outside the lock.
        std::mem::swap(&mut *self.db.tree.write(), &mut tree);
        Ok(snapshot)
    }

    fn next_header(&mut self, session: SessionId, cxid: i32) -> TxnHeader {
        self.last_zxid = self.last_zxid.next();
        TxnHeader { session, cxid, zxid: self.last_zxid, time: self.time_ms }
    }

    fn log(&mut self, txn: &Txn<'_>) {
        self.out.steps.push(Step::Apply(self.out.records.push(txn)));
    }
}
