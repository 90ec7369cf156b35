//! The names of the files, and the listing of a data directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::disk::{Cursor, Disk, OsDisk, if_found};
use super::error::Context;
use super::{LogReader, SnapshotItem, StorageError, Trailers, scan_snapshot};
use crate::config::{Compression, StorageConfig};
use crate::protocol::Zxid;

pub(super) const LOG_PREFIX: &str = "log.";
pub(super) const SNAPSHOT_PREFIX: &str = "snapshot.";
/// With a zxid: the folder of the files that the restore to that zxid replaced.
const REPLACED_PREFIX: &str = "replaced-by-";

pub(super) fn log_path(config: &StorageConfig, first: Zxid) -> PathBuf {
    config.log_dir().join(format!("{LOG_PREFIX}{:x}", first.0))
}

pub(super) fn snapshot_path(config: &StorageConfig, zxid: Zxid) -> PathBuf {
    let suffix = match config.compression {
        Compression::None => "",
        Compression::Gzip => ".gz",
        Compression::Snappy => ".snappy",
    };
    config.snap_dir().join(format!("{SNAPSHOT_PREFIX}{:x}{suffix}", zxid.0))
}

pub(super) fn replaced_dir(dir: &Path, restore: Zxid) -> PathBuf {
    dir.join(format!("{REPLACED_PREFIX}{:x}", restore.0))
}

/// Says where the logs are, for as long as there are some and they are not beside the snapshots.
pub(super) fn log_note_path(config: &StorageConfig) -> PathBuf {
    config.snap_dir().join("logs-kept-in")
}

pub(super) fn session_key_path(config: &StorageConfig) -> PathBuf {
    config.data_dir.join("session.key")
}

/// A snapshot or a log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DataFile {
    /// From the name: the last zxid applied when a snapshot began, or that of a log's first record.
    pub zxid: Zxid,
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: SystemTime,
}

impl DataFile {
    /// The files of `dir` that are named `prefix` and a zxid, oldest first. A missing `dir` has none.
    pub(super) fn list(disk: &dyn Disk, dir: &Path, prefix: &str) -> Result<Vec<Self>, StorageError> {
        let entries = if_found(disk.list(dir)).cannot("list", dir)?.unwrap_or_default();
        let files = entries.into_iter().filter_map(|entry| {
            let name = entry.name.strip_prefix(prefix)?;
            let compressed = [".gz", ".snappy"].iter().find_map(|suffix| name.strip_suffix(suffix));
            let hex = compressed.filter(|_| prefix == SNAPSHOT_PREFIX).unwrap_or(name);
            let zxid = Zxid(u64::from_str_radix(hex, 16).ok()?.try_into().ok()?);
            Some(Self { zxid, path: dir.join(&entry.name), bytes: entry.bytes, modified: entry.modified })
        });
        let mut files: Vec<_> = files.collect();
        files.sort_by(|a, b| (a.zxid, a.modified, &a.path).cmp(&(b.zxid, b.modified, &b.path)));
        Ok(files)
    }
}

/// The snapshots and logs of a server at one moment. It takes no lock, and only a purge changes a file.
pub struct DataDir {
    /// Oldest first, as are the logs.
    pub snapshots: Vec<DataFile>,
    pub logs: Vec<DataFile>,
    /// The zxid of the restore that began this history, while that still shows.
    pub(super) restored_at: Option<Zxid>,
    /// What that restore replaced but was not able to set aside.
    pub(super) replaced: Vec<DataFile>,
    /// The folders of all restores, whether or not they took effect.
    pub(super) restores: Vec<DataFile>,
    pub config: StorageConfig,
    pub(super) disk: Arc<dyn Disk>,
}

impl DataDir {
    pub fn list(config: &StorageConfig) -> Result<Self, StorageError> {
        for dir in [config.snap_dir(), config.log_dir()] {
            OsDisk.canonicalize(&dir).map_err(|cause| StorageError::Directory { path: dir, cause })?;
        }
        Self::list_on(Arc::new(OsDisk), config)
    }

    pub(super) fn list_on(disk: Arc<dyn Disk>, config: &StorageConfig) -> Result<Self, StorageError> {
        // Snapshots first: beside a running server, the logs then reach at least as far as they do.
        let mut snapshots = DataFile::list(&*disk, &config.snap_dir(), SNAPSHOT_PREFIX)?;
        let mut logs = DataFile::list(&*disk, &config.log_dir(), LOG_PREFIX)?;
        let restores = DataFile::list(&*disk, &config.snap_dir(), REPLACED_PREFIX)?;

        let has = |files: &[DataFile], zxid| files.iter().any(|file| file.zxid == zxid);
        let took_effect = |&zxid: &Zxid| has(&snapshots, zxid) || has(&logs, zxid.next());
        let restored_at = restores.iter().map(|folder| folder.zxid).rfind(took_effect);
        let is_replaced = |file: &mut DataFile| Some(file.zxid) < restored_at;
        let replaced =
            logs.extract_if(.., is_replaced).chain(snapshots.extract_if(.., is_replaced)).collect();
        Ok(Self { snapshots, logs, restored_at, replaced, restores, config: config.clone(), disk })
    }

    /// Fails as a start would if some files are in the wrong directory, or the logs are kept elsewhere.
    pub fn check_placement(&self) -> Result<(), StorageError> {
        super::directories::check_placement(&*self.disk, &self.config)
    }

    /// The logs that may hold a txn after `zxid`.
    pub fn logs_after(&self, zxid: Zxid) -> &[DataFile] {
        &self.logs[self.logs.iter().rposition(|log| log.zxid <= zxid.next()).unwrap_or(0)..]
    }

    pub fn read_log(&self, log: &DataFile) -> Result<LogReader, StorageError> {
        LogReader::open_on(&*self.disk, &log.path, self.logs.last() == Some(log))
    }

    /// See [`scan_snapshot`].
    pub fn scan_snapshot(
        &self,
        snapshot: &DataFile,
        visit: impl FnMut(SnapshotItem<'_>),
    ) -> Result<Trailers, StorageError> {
        scan_snapshot(self.open(snapshot)?, &snapshot.path, visit)
    }

    pub(super) fn open(&self, file: &DataFile) -> Result<Cursor, StorageError> {
        Ok(Cursor { file: self.disk.open(&file.path).cannot("open", &file.path)?, offset: 0 })
    }
}
