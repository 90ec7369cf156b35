//! The SyncRequestProcessor: group commit. One fdatasync covers all that has queued.

use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::Database;
use super::batch::Prepared;
use super::snapshot::{Schedule, Ticket};
use crate::config::CommitConfig;
use crate::critical;
use crate::storage::{StorageError, TxnLog};

/// Batches whose txns are on disk. Final accepts nothing else, and only `commit` can make one.
pub(super) struct Durable {
    batches: Vec<Prepared>,
    /// The log was rolled after these, for a snapshot to follow.
    snapshot: Option<Ticket>,
}

impl Durable {
    pub fn into_parts(self) -> (Vec<Prepared>, Option<Ticket>) {
        (self.batches, self.snapshot)
    }
}

pub(super) fn run(
    db: &Database,
    mut schedule: Schedule,
    queue: &Receiver<Prepared>,
    to_final: &Sender<Durable>,
) {
    let (mut log, mut held_over) = (db.storage.log(), None);
    while let Some(first) = held_over.take().or_else(|| queue.recv().ok()) {
        db.metrics.sync_queue_size.record(queue.len() as u64, 1);
        let batches = gather(first, queue, &db.config.commit, &mut held_over);
        // Never retried: after a failed fsync the kernel may have dropped the pages.
        let durable = commit(db, &mut log, &mut schedule, batches)
            .unwrap_or_else(|error| critical::exit(error.exit_code(), error));
        let _ = to_final.send(durable);
    }
}

/// Takes what has queued behind `first`. It waits for more only if `flushDelay` says so.
fn gather(
    first: Prepared,
    queue: &Receiver<Prepared>,
    config: &CommitConfig,
    held_over: &mut Option<Prepared>,
) -> Vec<Prepared> {
    let max_txns = config.max_batch_size.unwrap_or(usize::MAX);
    let mut txns = first.records.count();
    let flush_at = (txns > 0 && !config.flush_delay.is_zero()).then(|| Instant::now() + config.flush_delay);
    let next = || match flush_at {
        Some(flush_at) => {
            queue.recv_deadline(flush_at.min(Instant::now() + config.max_write_queue_poll_time)).ok()
        }
        None => queue.try_recv().ok(),
    };
    let mut batches = vec![first];
    while txns < max_txns
        && let Some(batch) = next()
    {
        txns += batch.records.count();
        if txns > max_txns {
            *held_over = Some(batch);
        } else {
            batches.push(batch);
        }
    }
    batches
}

fn commit(
    db: &Database,
    log: &mut TxnLog,
    schedule: &mut Schedule,
    batches: Vec<Prepared>,
) -> Result<Durable, StorageError> {
    let records = || batches.iter().map(|batch| &batch.records).filter(|records| !records.is_empty());
    let (txns, bytes) = records().fold((0, 0), |(txns, bytes), run| (txns + run.count(), bytes + run.len()));
    let mut snapshot = None;
    if txns > 0 {
        let started = Instant::now();
        records().try_for_each(|records| log.append(records))?;
        log.commit()?;
        note_commit(db, started, txns);
        snapshot = schedule.logged(txns as u64, bytes as u64);
    }
    if snapshot.is_some() || batches.iter().any(|batch| batch.roll_log) {
        log.roll()?;
    }
    Ok(Durable { batches, snapshot })
}

fn note_commit(db: &Database, started: Instant, txns: usize) {
    let (took, threshold) = (started.elapsed(), db.config.storage.fsync_warning_threshold);
    db.metrics.fsync_time_us.record_micros(took);
    db.metrics.sync_batch_size.record(txns as u64, 1);
    if took > threshold {
        db.metrics.fsync_threshold_exceeded.increment();
        crate::warn_limited!(
            "an fsync of the log took {} ms, over fsync.warningthresholdms ({}); every write waits for it, so \
             consider a dataLogDir on a disk of its own",
            took.as_millis(),
            threshold.as_millis()
        );
    }
}
