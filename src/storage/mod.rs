//! The files on disk, in ZooKeeper's `version-2` format.
//!
//! [`Storage`] is the server's side: it holds the lock, and guarantees that whatever
//! [`TxnLog::commit`] has returned for is in the tree that [`Storage::recover`] next builds. [`DataDir`]
//! and [`Replay`] only read; recovery and the offline tools share them.

mod blocks;
mod directories;
mod disk;
mod error;
mod input;
mod layout;
mod purge;
mod recovery;
mod replay;
mod restore;
mod snapshot;
mod space;
#[cfg(test)]
mod tests;
mod txn_log;
mod way_out;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;

pub use error::StorageError;
pub use layout::{DataDir, DataFile};
pub use recovery::Recovered;
pub use replay::Replay;
pub use restore::write_data_dir;
pub use snapshot::{SnapshotInfo, SnapshotItem, Trailers, inspect_snapshot, read_snapshot, scan_snapshot};
pub(crate) use space::Sizes;
pub use txn_log::{LogReader, LogRecord, RawRecord, Records, TxnLog};

use crate::config::StorageConfig;
use crate::protocol::Zxid;
use crate::tree::FrozenTree;
use disk::{Disk, Lock, OsDisk, PRIVATE, SHARED};
use error::Context;
use space::SpaceWatch;

/// The directories of a running server.
pub struct Storage {
    shared: Arc<Shared>,
    /// Held by a snapshot, a purge or a restore. It remembers the last restore.
    files: Mutex<Option<SnapshotInfo>>,
}

/// What the log needs too.
struct Shared {
    config: StorageConfig,
    disk: Arc<dyn Disk>,
    locks: Vec<Lock>,
    stopped: AtomicBool,
    last_snapshot: Mutex<Option<LastSnapshot>>,
    space: Mutex<SpaceWatch>,
}

#[derive(Clone, Copy)]
struct LastSnapshot {
    zxid: Zxid,
    time: SystemTime,
    bytes: u64,
}

impl Storage {
    /// Makes or checks the directories, and locks them until this and its log are dropped.
    pub fn open(config: &StorageConfig) -> Result<Self, StorageError> {
        Self::open_on(Arc::new(OsDisk), config)
    }

    fn open_on(disk: Arc<dyn Disk>, config: &StorageConfig) -> Result<Self, StorageError> {
        let shared = Shared {
            locks: directories::lock(&*disk, config)?,
            config: config.clone(),
            disk,
            stopped: AtomicBool::new(false),
            last_snapshot: Mutex::default(),
            space: Mutex::default(),
        };
        Ok(Self { shared: Arc::new(shared), files: Mutex::default() })
    }

    /// The one writer of the log, for use after recovery. It makes a file at its first append.
    pub fn log(&self) -> TxnLog {
        TxnLog::new(Arc::clone(&self.shared))
    }

    /// Durable on return. If a restore has replaced `tree` since it was frozen, nothing is written, and
    /// the answer is the restore's snapshot.
    pub fn write_snapshot(&self, tree: &FrozenTree) -> Result<SnapshotInfo, StorageError> {
        let last_restore = self.files.lock();
        if let Some(restored) = last_restore.as_ref().filter(|restored| restored.zxid > tree.last_zxid) {
            return Ok(restored.clone());
        }
        let Shared { disk, config, .. } = &*self.shared;
        let (zxid, path) = (tree.last_zxid, layout::snapshot_path(config, tree.last_zxid));
        let bytes = disk
            .publish(&path, SHARED, |file| snapshot::write(tree, config, file))
            .map_err(|cause| StorageError::SnapshotWrite { path: path.clone(), cause })?;
        self.shared.snapshot_taken(zxid, SystemTime::now(), bytes);
        Ok(SnapshotInfo { path, zxid, bytes })
    }

    /// The newest snapshot that was loaded or written.
    pub fn last_snapshot(&self) -> Option<(Zxid, SystemTime)> {
        self.shared.last_snapshot.lock().map(|snapshot| (snapshot.zxid, snapshot.time))
    }

    /// The key from which session passwords follow. It is made at the first call, which must come after
    /// recovery because a refused start changes no file.
    pub fn session_key(&self) -> Result<[u8; 32], StorageError> {
        let (disk, path) = (&*self.shared.disk, layout::session_key_path(&self.shared.config));
        if let Some(key) = disk.read_file(&path).cannot("read", &path)? {
            return key.try_into().or(Err(StorageError::BadSessionKey(path)));
        }
        let mut key = [0; 32];
        getrandom::fill(&mut key)
            .map_err(|error| io::Error::other(error.to_string()))
            .cannot("make", &path)?;
        disk.publish(&path, PRIVATE, |file| file.write(&key, 0)).cannot("write", &path)?;
        Ok(key)
    }

    /// Whether a failure has left the files in a state that only a restart can settle.
    pub fn is_stopped(&self) -> bool {
        self.shared.check_running().is_err()
    }

    fn list(&self) -> Result<DataDir, StorageError> {
        DataDir::list_on(Arc::clone(&self.shared.disk), &self.shared.config)
    }
}

impl Shared {
    fn stop(&self) {
        self.stopped.store(true, Ordering::Release);
        // The process is about to end, perhaps for lack of the room that half a snapshot takes.
        _ = self.remove_partial_files();
    }

    fn check_running(&self) -> Result<(), StorageError> {
        if self.stopped.load(Ordering::Acquire) { Err(StorageError::Stopped) } else { Ok(()) }
    }

    fn snapshot_taken(&self, zxid: Zxid, time: SystemTime, bytes: u64) {
        let mut last = self.last_snapshot.lock();
        if last.is_none_or(|last| last.zxid <= zxid) {
            *last = Some(LastSnapshot { zxid, time, bytes });
        }
    }
}
