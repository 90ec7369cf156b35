//! Start-up. It first reads and decides, changing nothing; only then does it repair and sync.

use std::io::{ErrorKind, Read};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::time::Instant;

use super::disk::SHARED;
use super::error::Context;
use super::way_out::way_out;
use super::{DataDir, DataFile, Replay, Storage, StorageError};
use crate::protocol::Zxid;
use crate::tree::DataTree;

pub struct Recovered {
    pub tree: DataTree,
    /// The size of the snapshot that the logs now build on, and of the records after it.
    pub snapshot_bytes: u64,
    pub replayed_bytes: u64,
    pub replayed_txns: u64,
    pub digest_mismatches: u64,
}

impl DataDir {
    /// The tree that a server would start with, and the snapshot it came from. Changes no file.
    pub fn load(&self) -> Result<(Replay, Option<&DataFile>), StorageError> {
        let mut rejected = Vec::new();
        let loaded = self.snapshots.iter().rev().find_map(|file| match Replay::from_snapshot(self, file) {
            Ok(replay) => Some((replay, Some(file))),
            Err(error) => {
                log::warn!("Passing over a snapshot: {error}");
                rejected.push((file, error));
                None
            }
        });
        let is_new = self.snapshots.is_empty() && self.logs.is_empty();
        let (mut replay, base) = match loaded {
            Some(loaded) => loaded,
            None if is_new || self.config.trust_empty_snapshot && !self.logs.is_empty() => {
                (Replay::from_empty(), None)
            }
            None => {
                let newest = rejected.into_iter().next().map(|(_, error)| Box::new(error));
                return Err(StorageError::NoSnapshot { dir: self.config.snap_dir(), newest });
            }
        };

        let outcome = replay.run(self, |_, _| ControlFlow::Continue(())).and_then(|_| {
            // A snapshot's name proves how far the server came, unless the file never was a snapshot.
            let proof = rejected.iter().filter(|(file, error)| {
                let never_was = matches!(error, StorageError::Damaged { offset: 0, .. });
                !never_was && (file.zxid.counter() > 0 || Some(file.zxid) == self.restored_at)
            });
            let proof = proof.map(|&(file, _)| (file, file.zxid)).chain(base.zip(Some(replay.exact_from)));
            let reached = replay.tree.last_zxid();
            match proof.chain(self.reached_before_newest_log()).find(|&(_, needed)| needed > reached) {
                Some((file, needed)) => {
                    Err(StorageError::LogsEndEarly { witness: file.path.clone(), reached, needed })
                }
                None => {
                    replay.tree.node_without_acl().map_or(Ok(()), |path| Err(StorageError::MissingAcl(path)))
                }
            }
        });
        match outcome {
            Ok(()) => Ok((replay, base)),
            Err(error @ StorageError::Io { .. }) => Err(error),
            Err(cause) => Err(StorageError::Refused {
                way_out: way_out(&self.config, &cause, &replay),
                cause: cause.into(),
            }),
        }
    }

    /// A log begins only when the one before is complete, so even one with no record proves a zxid.
    fn reached_before_newest_log(&self) -> Option<(&DataFile, Zxid)> {
        self.logs.last().filter(|log| log.zxid.counter() > 1).map(|log| (log, Zxid(log.zxid.0 - 1)))
    }
}

impl Storage {
    /// Rebuilds the tree. All of it is durable on return; a refusal has changed no file.
    pub fn recover(&self) -> Result<Recovered, StorageError> {
        let dir = self.list()?;
        let config = &dir.config;
        // ZooKeeper looks in dataLogDir, although its own script writes the file to dataDir.
        let initialize = [&config.data_log_dir, &config.data_dir].map(|dir| dir.join("initialize"));
        if dir.snapshots.is_empty() && dir.logs.is_empty() && !config.autocreate_db {
            let found = |path: &PathBuf| dir.disk.exists(path).cannot("look for", path);
            if !found(&initialize[0])? && !found(&initialize[1])? {
                return Err(StorageError::NotInitialized(initialize[0].clone()));
            }
        }
        let (mut replay, base) = dir.load()?;
        if let Some(zxid) = replay.first_digest_mismatch {
            let count = replay.digest_mismatches;
            log::warn!("Digests are not matching, {count} times. First digest mismatch on txn {zxid}");
        }

        self.shared.remove_partial_files()?;
        dir.repair_logs(&replay, base)?;
        dir.sync_directories()?;
        self.finish_restores(&dir)?;
        self.shared.note_logs(!self.list()?.logs.is_empty())?;

        let orphans = replay.tree.remove_orphaned_ephemerals();
        if orphans > 0 {
            log::warn!("Removed {orphans} ephemeral nodes whose sessions no longer exist");
        }
        let Replay { tree, mut replayed_bytes, replayed_txns, digest_mismatches, .. } = replay;
        let snapshot_bytes = if let Some(file) = base.filter(|_| orphans == 0) {
            self.shared.snapshot_taken(file.zxid, file.modified, file.bytes);
            file.bytes
        } else {
            replayed_bytes = 0;
            self.write_snapshot(&tree.freeze())?.bytes
        };
        for path in &initialize {
            if dir.disk.exists(path).cannot("look for", path)? {
                dir.disk.remove(path).cannot("remove", path)?;
            }
        }
        self.shared.watch_space(Instant::now());
        Ok(Recovered { tree, snapshot_bytes, replayed_bytes, replayed_txns, digest_mismatches })
    }
}

impl DataDir {
    /// Sets a torn tail aside, removes the last logs if they have no record, and syncs the rest: after
    /// `kill -9` they may be in the page cache only, as may a snapshot that ZooKeeper wrote.
    fn repair_logs(&self, replay: &Replay, base: Option<&DataFile>) -> Result<(), StorageError> {
        if let Some((tail, log)) = replay.torn_tail.clone().zip(self.logs.last()) {
            self.set_tail_aside(log, tail)?;
        }
        let read = self.logs_after(base.map_or(Zxid::default(), |file| file.zxid));
        let (kept, empty) = read.split_at(read.partition_point(|log| Some(log.zxid) <= replay.last_log));
        for log in empty {
            log::warn!("Removing {}, which holds no record", log.path.display());
            self.disk.remove(&log.path).cannot("remove", &log.path)?;
        }
        for DataFile { path, .. } in kept.iter().chain(base) {
            self.disk.open(path).and_then(|file| file.sync()).cannot("sync", path)?;
        }
        Ok(())
    }

    fn set_tail_aside(&self, log: &DataFile, tail: Range<u64>) -> Result<(), StorageError> {
        let mut bytes = vec![0; (tail.end - tail.start) as usize];
        let mut source = self.open(log)?;
        source.offset = tail.start;
        source.read_exact(&mut bytes).cannot("read the log", &log.path)?;
        // A later log may get the same name and tear at the same place.
        let name = format!("torn-{:x}-at-{}-{:08x}", log.zxid.0, tail.start, crc32fast::hash(&bytes));
        let aside = log.path.with_file_name(name);
        self.disk.publish(&aside, SHARED, |file| file.write(&bytes, 0)).cannot("write", &aside)?;
        let file = self.disk.open_to_write(&log.path);
        file.and_then(|file| file.truncate(tail.start)).cannot("truncate the log", &log.path)?;
        let (log, aside) = (log.path.display(), aside.display());
        log::warn!(
            "{log} ends at offset {} in a write that never finished; moved that to {aside}",
            tail.start
        );
        Ok(())
    }

    /// The last server may have died between making a file, or a directory, and syncing its entry.
    pub(super) fn sync_directories(&self) -> Result<(), StorageError> {
        let mut dirs = Vec::new();
        for dir in [self.config.snap_dir(), self.config.log_dir()] {
            let dir = self.disk.canonicalize(&dir).cannot("find", &dir)?;
            let levels = if self.logs.is_empty() { usize::MAX } else { 2 };
            dirs.extend(dir.ancestors().take(levels).enumerate().map(|(level, dir)| (dir.to_owned(), level)));
        }
        dirs.sort();
        dirs.dedup_by(|a, b| a.0 == b.0);
        for (dir, level) in dirs {
            // The server cannot have made a directory above its own that it may not read or sync.
            let not_ours =
                [ErrorKind::PermissionDenied, ErrorKind::InvalidInput, ErrorKind::ReadOnlyFilesystem];
            match self.disk.sync_dir(&dir) {
                Err(error) if level > 0 && not_ours.contains(&error.kind()) => {}
                result => result.cannot("sync", &dir)?,
            }
        }
        Ok(())
    }
}
