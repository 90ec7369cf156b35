//! The FinalRequestProcessor: applies durable txns, fires watches, and answers the reads that
//! travelled with them.

use std::ops::Range;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::RwLockWriteGuard;

use super::batch::{Prepared, Request, Step};
use super::flood::Flood;
use super::read::Reads;
use super::snapshot::Ticket;
use super::sync::Durable;
use super::{Database, Delivery, Mail, Mailbox, Outbound, audit};
use crate::protocol::request::Read;
use crate::protocol::txn::{Txn, TxnBody, TxnOp};
use crate::protocol::{ConnectionId, EventType, Zxid, reply};
use crate::tree::{DataTree, Fetch, FrozenTree, SharedAcl};
use crate::watch::WatchManager;

/// A read is admitted for the size that its reply has then, but the writes ahead of it may enlarge
/// the node. Once a batch's replies have outgrown their allowance by this much, the connections
/// that would add to it are closed.
const MAX_UNFORESEEN_BYTES: usize = 256 << 20;

pub(super) fn run(
    db: &Database,
    queue: &Receiver<Durable>,
    mailboxes: &[Arc<Mailbox>],
    to_snapshot: &Sender<(FrozenTree, Ticket)>,
) {
    let outbound = mailboxes.iter().map(|_| Outbound::default()).collect();
    let mut processor = Final { db, outbound, fired: Vec::new(), unforeseen_bytes: 0, flood: Flood::new(0) };
    let mut to_wake = Vec::new();
    for durable in queue {
        db.metrics.final_queue_size.record(queue.len() as u64, 1);
        let (batches, snapshot) = durable.into_parts();
        let mut tree = db.tree.write();
        processor.unforeseen_bytes = 0;
        processor.flood = Flood::new(mailboxes.iter().map(|mailbox| mailbox.queued_events()).sum());
        let mut audited = Vec::new();
        batches.iter().for_each(|batch| processor.process(&mut tree, batch, &mut audited));
        for (outbound, mailbox) in processor.outbound.iter_mut().zip(mailboxes) {
            if !outbound.deliveries.is_empty() {
                mailbox.post(Mail::Outbound(std::mem::take(outbound)));
                to_wake.push(mailbox);
            }
        }
        let frozen = snapshot.map(|ticket| (tree.freeze(), ticket));
        RwLockWriteGuard::unlock_fair(tree);

        to_wake.drain(..).for_each(|mailbox| mailbox.wake());
        if let Some(frozen) = frozen {
            let _ = to_snapshot.send(frozen);
        }
        audited.into_iter().for_each(audit::Event::log);
    }
}

struct Final<'a> {
    db: &'a Database,
    /// By selector.
    outbound: Vec<Outbound>,
    fired: Vec<ConnectionId>,
    unforeseen_bytes: usize,
    flood: Flood,
}

impl Final<'_> {
    fn process<'p>(
        &mut self,
        tree: &mut DataTree,
        prepared: &'p Prepared,
        audited: &mut Vec<audit::Event<'p>>,
    ) {
        // It keeps no guesses: a txn ahead of a read may delete the node.
        tree.prefetch(prepared.likely_paths(), Fetch::Data);
        // Kept from one txn to the next: taking a lock waits for all the stores before it.
        let (db, mut watches) = (self.db, None);
        for step in &prepared.steps {
            match step {
                Step::Apply(payload) => {
                    let watches = watches.get_or_insert_with(|| db.watches.lock());
                    self.apply(tree, watches, prepared.records.payload(payload.clone()), audited);
                }
                &Step::Reply(connection, ref frame) => {
                    self.reply(connection, |out| out.extend_from_slice(&prepared.replies[frame.clone()]));
                }
                &Step::Read(index) => {
                    watches = None;
                    self.read(tree, prepared.batch.request(index));
                }
                Step::Audit { request, txn } => {
                    let txn = prepared.records.payload(txn.clone());
                    audited.push(audit::Event::Write(prepared.batch.request(*request), txn));
                }
                &Step::Close(connection) => self.close(connection),
                Step::Notify(done) => _ = done.send(()),
            }
        }
    }

    fn apply(
        &mut self,
        tree: &mut DataTree,
        watches: &mut WatchManager,
        payload: &[u8],
        audited: &mut Vec<audit::Event<'_>>,
    ) {
        let txn = Txn::decode(payload).expect("Prep encoded it");
        if let TxnBody::Multi(parts) = &txn.body {
            tree.prefetch(parts.iter().filter_map(TxnOp::path).map(str::as_bytes), Fetch::Data);
        }
        let audits_ephemerals = self.db.config.audit && matches!(txn.body, TxnBody::CloseSession { .. });
        tree.apply_observed(&txn, |event, path, acl| {
            if audits_ephemerals && event == EventType::NodeDeleted {
                audited.push(audit::Event::EphemeralDeleted(txn.header.session, path.to_owned()));
            }
            watches.trigger(event, path, &mut self.fired);
            for watcher in self.flood.admit(&mut self.fired) {
                self.close_flooded(watches, watcher);
            }
            self.send_event(txn.header.zxid, event, path, acl);
        });
        if txn.digest.is_some_and(|digest| digest != tree.digest()) {
            self.db.metrics.digest_mismatches.increment();
            crate::warn_limited!(
                "Digests are not matching at {}: a fault in zkd or in memory",
                txn.header.zxid
            );
        }
    }

    /// Its watches go at once, so that the rest of the flood costs no time.
    #[cold]
    fn close_flooded(&mut self, watches: &mut WatchManager, watcher: ConnectionId) {
        crate::warn_limited!("closing a watcher's connection: its events come faster than they can be sent");
        self.db.metrics.connections_dropped.increment();
        self.close(watcher);
        watches.detach(watcher).for_each(|detached| watches.discard(detached));
    }

    /// Encodes the event once for each selector that has watchers in `fired`.
    fn send_event(&mut self, zxid: Zxid, event: EventType, path: &str, acl: &SharedAcl) {
        for connections in self.fired.chunk_by(|one, next| one.selector() == next.selector()) {
            let outbound = &mut self.outbound[connections[0].selector()];
            let frame = appended(&mut outbound.bytes, |out| reply::put_event(out, zxid, event, path));
            let watchers = appended(&mut outbound.watchers, |watchers| watchers.extend(connections));
            outbound.deliveries.push(Delivery::Event { watchers, frame, acl: acl.clone() });
        }
    }

    fn read(&mut self, tree: &DataTree, request: Request<'_>) {
        let Request { client, xid, op, body, cost, .. } = request;
        let (reads, read) = (Reads { db: self.db, tree, client, guess: None }, Read::decode(op, body));
        if self.unforeseen_bytes > MAX_UNFORESEEN_BYTES
            && read.as_ref().is_ok_and(|read| reads.reply_bytes(read) > cost)
        {
            crate::warn_limited!(
                "closing the connection of session {}: the replies to its pipelined reads outgrew the server's buffers",
                client.session.id
            );
            self.db.metrics.connections_dropped.increment();
            self.close(client.connection);
            return self.reply(client.connection, |_| {});
        }
        let mut bytes = 0;
        self.reply(client.connection, |out| bytes = appended(out, |out| reads.answer(xid, read, out)).len());
        self.unforeseen_bytes += bytes.saturating_sub(cost);
    }

    fn reply(&mut self, connection: ConnectionId, encode: impl FnOnce(&mut Vec<u8>)) {
        let outbound = &mut self.outbound[connection.selector()];
        let frame = appended(&mut outbound.bytes, encode);
        outbound.deliveries.push(Delivery::Reply { connection, frame });
    }

    fn close(&mut self, connection: ConnectionId) {
        self.outbound[connection.selector()].deliveries.push(Delivery::Close(connection));
    }
}

/// Where the items that `append` adds lie.
fn appended<T>(items: &mut Vec<T>, append: impl FnOnce(&mut Vec<T>)) -> Range<usize> {
    let start = items.len();
    append(items);
    start..items.len()
}
