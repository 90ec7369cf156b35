//! Appends to the log and makes it durable.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::{FILE_HEADER, MAX_UNSYNCED_BYTES, Records};
use crate::protocol::Zxid;
use crate::storage::blocks::Blocks;
use crate::storage::disk::{DiskFile, SHARED};
use crate::storage::error::Context;
use crate::storage::{Shared, StorageError, layout};

/// A sync over blocks that are already written changes no metadata, and takes about half as long. Zeros
/// are written ahead for this many batches like the present one,
const ZERO_AHEAD_BATCHES: u64 = 8;
/// but no fewer than these, which is some hundreds of single writes.
const MIN_ZERO_AHEAD_BYTES: u64 = 64 << 10;
/// A batch this large gains less from zeros than it costs to write every byte twice.
const LARGE_BATCH_BYTES: u64 = 32 << 10;

/// The writing end of the log. After an error it refuses all further work: the kernel may have dropped
/// the pages that a failed sync did not write, so a second sync proves nothing.
pub struct TxnLog {
    shared: Arc<Shared>,
    file: Option<LogFile>,
}

struct LogFile {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    force_sync: bool,
    blocks: Blocks,
    /// The ends of the records last committed, of those synced, of those written, and of the zeros.
    committed: u64,
    synced: u64,
    written: u64,
    zeroed: u64,
}

impl TxnLog {
    pub(in crate::storage) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, file: None }
    }

    /// Adds records to the batch that the next commit makes durable.
    pub fn append(&mut self, records: &Records) -> Result<(), StorageError> {
        let Some(first) = records.first_zxid() else { return Ok(()) };
        self.attempt(|log| {
            if log.file.is_none() {
                log.open(first)?;
            }
            let file = log.file.as_mut().expect("just opened");
            file.append(&records.bytes).cannot("write the log", &file.path)
        })
    }

    /// Makes all that was appended durable.
    pub fn commit(&mut self) -> Result<(), StorageError> {
        self.attempt(|log| {
            let (shared, config) = (&log.shared, &log.shared.config);
            let Some(file) = &mut log.file else { return Ok(()) };
            let max_zeros = config.pre_alloc_size.unwrap_or(u64::MAX);
            file.end_batch(max_zeros).cannot("write the log", &file.path)?;
            file.sync().cannot("sync the log", &file.path)?;
            if std::mem::replace(&mut file.committed, file.written) == 0 {
                shared.log_created()?;
            }
            shared.watch_space(Instant::now());
            log.file.take_if(|file| config.txn_log_size_limit.is_some_and(|limit| file.written >= limit));
            Ok(())
        })
    }

    /// Commits, and leaves the next append to start a new file.
    pub fn roll(&mut self) -> Result<(), StorageError> {
        self.commit()?;
        self.file = None;
        Ok(())
    }

    fn open(&mut self, first: Zxid) -> Result<(), StorageError> {
        let path = layout::log_path(&self.shared.config, first);
        let file = self.shared.disk.create(&path, SHARED).cannot("create the log", &path)?;
        let force_sync = self.shared.config.force_sync;
        // Without a sync to wait for, the cache is the quicker way.
        if force_sync {
            file.bypass_cache();
        }
        let mut blocks = Blocks::new();
        blocks.add(FILE_HEADER);
        self.file =
            Some(LogFile { file, path, force_sync, blocks, committed: 0, synced: 0, written: 0, zeroed: 0 });
        Ok(())
    }

    fn attempt<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T, StorageError>,
    ) -> Result<T, StorageError> {
        self.shared.check_running()?;
        step(self).inspect_err(|_| {
            self.shared.stop();
            // A restart would otherwise read these records from the cache and take them for durable.
            if let Some(LogFile { file, committed, .. }) = self.file.take() {
                _ = file.truncate(committed);
            }
        })
    }
}

impl LogFile {
    fn append(&mut self, mut records: &[u8]) -> io::Result<()> {
        loop {
            records = self.blocks.add(records);
            if records.is_empty() {
                return Ok(());
            }
            self.write(0)?;
        }
    }

    /// Writes the rest of the batch, with zeros after it if a small batch has run out of zeros.
    fn end_batch(&mut self, max_zeros: u64) -> io::Result<()> {
        let end = self.blocks.end();
        let batch = end - self.committed;
        let step = (ZERO_AHEAD_BATCHES * batch).max(MIN_ZERO_AHEAD_BYTES).min(max_zeros);
        let wants_zeros = self.force_sync && batch < LARGE_BATCH_BYTES && end > self.zeroed;
        if end > self.written { self.write(if wants_zeros { step as usize } else { 0 }) } else { Ok(()) }
    }

    fn write(&mut self, zeros: usize) -> io::Result<()> {
        // An oversized batch is thereby cut between sectors, where recovery looks for holes.
        if self.blocks.end() - self.synced > MAX_UNSYNCED_BYTES {
            self.sync()?;
        }
        self.zeroed = self.zeroed.max(self.blocks.write(&*self.file, zeros)?);
        self.written = self.blocks.end();
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.force_sync && self.synced < self.written {
            self.file.sync()?;
        }
        self.synced = self.written;
        Ok(())
    }
}
