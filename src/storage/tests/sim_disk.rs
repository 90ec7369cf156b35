//! A disk in memory that can fail, fill up or lose power at any operation.
//!
//! It promises no more than POSIX does. After a power cut each unsynced sector is in any state that it
//! has had, a file's size is anything between synced and written, and any subset of the unsynced
//! changes to directories has happened. A failed sync drops the writes that it should have covered.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::storage::disk::{BLOCK_BYTES, Disk, DiskFile, Entry, Lock, ReadAt, Space, parent};
use crate::storage::txn_log::SECTOR_BYTES;

pub const CAPACITY_BYTES: u64 = 100 << 30;

/// A line of the storage code that syncs.
pub type SyncSite = &'static Location<'static>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The operation may be partly done, and none after it is.
    Crash,
    /// This one operation fails.
    Error,
    /// From now on nothing can be created or written.
    Full,
}

#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// The fault, and how many changes go well before it.
    pub planned: Option<(Fault, u32)>,
    pub struck: Option<Fault>,
    pub skipped_sync: Option<SyncSite>,
    pub sync_sites: BTreeSet<SyncSite>,
    pub free_bytes: u64,
    pub writes: u64,
    pub written_bytes: u64,
    pub syncs: u64,
    rng: Rng,
    names: Names,
    durable_names: Names,
    unsynced_names: Vec<Move>,
}

type Names = BTreeMap<PathBuf, Node>;

#[derive(Clone)]
enum Node {
    Dir,
    File(Arc<Mutex<Inode>>),
}

/// With no `from` it is a creation, and with no `to` a removal.
struct Move {
    from: Option<PathBuf>,
    to: Option<(PathBuf, Node)>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

struct SimFile {
    disk: SimDisk,
    inode: Arc<Mutex<Inode>>,
    is_direct: Cell<bool>,
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        let names = Names::from([("/".into(), Node::Dir)]);
        let (rng, durable_names) = (Rng::with_seed(seed), names.clone());
        let state = State { rng, names, durable_names, free_bytes: CAPACITY_BYTES, ..State::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// As after the death of the process alone: the page cache is as it was.
    pub fn heal(&self) {
        let mut state = self.state();
        (state.planned, state.struck) = (None, None);
    }

    pub fn cut_power(&self) {
        self.heal();
        let State { rng, names, durable_names, unsynced_names, .. } = &mut *self.state();
        let luck = rng.f32();
        for change in unsynced_names.drain(..).filter(|_| rng.f32() < luck) {
            change.apply(durable_names);
        }
        names.clear();
        for (path, node) in &*durable_names {
            if path.parent().is_none_or(|dir| names.contains_key(dir)) {
                names.insert(path.clone(), node.clone());
            }
            if let Node::File(inode) = node {
                inode.lock().cut_power(rng);
            }
        }
        durable_names.clone_from(names);
    }

    /// Every file with its contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let contents = |(path, node): (&PathBuf, &Node)| match node {
            Node::File(inode) => Some((path.clone(), inode.lock().cached.clone())),
            Node::Dir => None,
        };
        self.state().names.iter().filter_map(contents).collect()
    }

    /// A disk on which `files` are durable.
    pub fn holding(files: &BTreeMap<PathBuf, Vec<u8>>) -> Self {
        let disk = Self::new(0);
        let mut state = disk.state();
        for (path, bytes) in files {
            let inode = Inode { cached: bytes.clone(), durable: bytes.clone(), unsynced: Vec::new() };
            state.names.extend(path.ancestors().map(|dir| (dir.into(), Node::Dir)));
            state.names.insert(path.clone(), Node::File(Arc::new(Mutex::new(inode))));
        }
        state.durable_names = state.names.clone();
        drop(state);
        disk
    }
}

impl State {
    fn check_alive(&self) -> io::Result<()> {
        if self.struck == Some(Fault::Crash) { Err(io::Error::other("crashed")) } else { Ok(()) }
    }

    /// Counts a change, and fails if the fault falls on it.
    fn step(&mut self, needs_room: bool) -> io::Result<()> {
        self.check_alive()?;
        match &mut self.planned {
            Some((fault, 0)) => {
                (self.struck, self.planned) = (Some(*fault), None);
                if self.struck != Some(Fault::Full) {
                    return Err(io::Error::other("simulated fault"));
                }
            }
            Some((_, steps)) => *steps -= 1,
            None => {}
        }
        if needs_room && self.struck == Some(Fault::Full) {
            Err(ErrorKind::StorageFull.into())
        } else {
            Ok(())
        }
    }

    /// Whether the sync is to take place.
    fn note_sync(&mut self, site: SyncSite) -> bool {
        self.syncs += 1;
        self.sync_sites.insert(site);
        self.skipped_sync != Some(site)
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        self.check_alive()?;
        self.names.get(path).cloned().ok_or(ErrorKind::NotFound.into())
    }

    fn change_name(&mut self, from: Option<&Path>, to: Option<(&Path, Node)>) -> io::Result<()> {
        from.map(|from| self.find(from)).transpose()?;
        to.as_ref().map(|(to, _)| self.find(parent(to))).transpose()?;
        self.step(from.is_none())?;
        let change = Move { from: from.map(Into::into), to: to.map(|(to, node)| (to.into(), node)) };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
        Ok(())
    }
}

impl Move {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = &self.from {
            names.remove(from);
        }
        if let Some((to, node)) = &self.to {
            // A rename is atomic, so it cannot outrun the making of the folder that it moves a file into.
            if self.from.as_deref().is_some_and(|from| parent(from) != parent(to)) {
                names.insert(parent(to).into(), Node::Dir);
            }
            names.insert(to.clone(), node.clone());
        }
    }

    fn touches(&self, dir: &Path) -> bool {
        self.from.iter().chain(self.to.as_ref().map(|(to, _)| to)).any(|path| parent(path) == dir)
    }
}

impl Change {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => put(file, *offset, bytes),
            Self::Truncate(size) => file.truncate(*size),
        }
    }
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if offset > file.len() {
        file.extend_from_slice(&vec![0; offset - file.len()]);
    }
    let (over, beyond) = bytes.split_at(bytes.len().min(file.len() - offset));
    file[offset..][..over.len()].copy_from_slice(over);
    file.extend_from_slice(beyond);
}

impl Inode {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    fn cut_power(&mut self, rng: &mut Rng) {
        const SECTOR: usize = SECTOR_BYTES as usize;
        let luck = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
        let (mut least, mut stale) = (self.durable.len(), BTreeSet::new());
        for change in self.unsynced.drain(..) {
            match change {
                Change::Truncate(size) if rng.bool() => {
                    self.durable.truncate(size);
                    least = least.min(size);
                }
                Change::Truncate(_) => {}
                Change::Write(offset, bytes) => {
                    let end = offset + bytes.len();
                    for sector in offset / SECTOR..end.div_ceil(SECTOR) {
                        let part = offset.max(sector * SECTOR)..end.min((sector + 1) * SECTOR);
                        if stale.contains(&sector) || rng.f32() >= luck {
                            stale.insert(sector);
                        } else {
                            put(
                                &mut self.durable,
                                part.start,
                                &bytes[part.start - offset..part.end - offset],
                            );
                        }
                    }
                    if end > self.durable.len() && rng.bool() {
                        put(&mut self.durable, end, &[]);
                    }
                }
            }
        }
        if rng.u8(..4) == 0 {
            self.durable.truncate(rng.usize(least..=self.durable.len()));
        }
        self.cached.clone_from(&self.durable);
    }
}

impl Disk for SimDisk {
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        self.state().find(path).map(|_| path.into())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        let state = self.state();
        state.find(dir)?;
        let entry = |(path, node): (&PathBuf, &Node)| Entry {
            name: path.file_name().unwrap().to_str().unwrap().into(),
            bytes: if let Node::File(inode) = node { inode.lock().cached.len() as u64 } else { 0 },
            modified: SystemTime::UNIX_EPOCH,
        };
        let is_inside = |path: &Path| path.parent().is_some_and(|home| home.as_os_str() == dir.as_os_str());
        Ok(state.names.iter().filter(|(path, _)| is_inside(path)).map(entry).collect())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        Ok(Space { free_bytes: self.state().free_bytes, total_bytes: CAPACITY_BYTES })
    }

    fn lock(&self, _: &Path) -> io::Result<Lock> {
        Ok(Box::new(()))
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.state();
        let missing: Vec<_> = dir.ancestors().filter(|dir| !state.names.contains_key(*dir)).collect();
        missing.into_iter().rev().try_for_each(|dir| state.change_name(None, Some((dir, Node::Dir))))
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        if self.list(dir)?.is_empty() { self.remove(dir) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let state = &mut *self.state();
        state.step(false)?;
        if state.note_sync(Location::caller()) {
            // A file cannot have left a directory before it was in it.
            let synced = state.unsynced_names.iter().filter(|change| change.touches(dir));
            let left: Vec<_> = synced.filter_map(|change| change.from.clone()).collect();
            let came_first = |change: &Move| change.to.as_ref().is_some_and(|(to, _)| left.contains(to));
            let synced =
                state.unsynced_names.extract_if(.., |change| change.touches(dir) || came_first(change));
            synced.for_each(|change| change.apply(&mut state.durable_names));
        }
        Ok(())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let Node::File(inode) = self.state().find(path)? else { return Err(ErrorKind::IsADirectory.into()) };
        Ok(Box::new(SimFile { disk: self.clone(), inode, is_direct: Cell::new(false) }))
    }

    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.open(path)
    }

    fn create(&self, path: &Path, _: u32) -> io::Result<Box<dyn DiskFile>> {
        if self.state().find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.state().change_name(None, Some((path, Node::File(Arc::default()))))?;
        self.open(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.state().find(from)?;
        self.state().change_name(Some(from), Some((to, node)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.state().change_name(Some(path), None)
    }
}

impl ReadAt for SimFile {
    fn size(&self) -> io::Result<u64> {
        self.inode.lock().cached.size()
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.disk.state().check_alive()?;
        self.inode.lock().cached.read(buffer, offset)
    }
}

impl DiskFile for SimFile {
    fn bypass_cache(&self) {
        self.is_direct.set(true);
    }

    /// POSIX makes it mere advice, so recovery must do without.
    fn forget_cached(&self) {}

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let is_aligned = (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(BLOCK_BYTES);
        assert!(is_aligned || !self.is_direct.get(), "a direct write must be aligned");
        let mut state = self.disk.state();
        state.check_alive()?;
        let result = state.step(true);
        let done = if result.is_ok() { bytes.len() } else { state.rng.usize(..=bytes.len()) };
        if done > 0 {
            (state.writes, state.written_bytes) = (state.writes + 1, state.written_bytes + done as u64);
            self.inode.lock().change(Change::Write(offset as usize, bytes[..done].into()));
        }
        result
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.state().step(false).map(|()| self.inode.lock().change(Change::Truncate(size as usize)))
    }

    fn sync(&self) -> io::Result<()> {
        let (mut state, inode) = (self.disk.state(), &mut *self.inode.lock());
        if let Err(error) = state.step(false) {
            if state.struck == Some(Fault::Error) {
                inode.unsynced.retain(|change| matches!(change, Change::Truncate(_)));
            }
            return Err(error);
        }
        if state.note_sync(Location::caller()) {
            inode.unsynced.drain(..).for_each(|change| change.apply(&mut inode.durable));
        }
        Ok(())
    }
}
