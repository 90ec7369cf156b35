//! The seam between storage and the file system, so that the same code runs on a simulated disk.

use std::any::Any;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Advice, AtFlags, OFlags, StatxFlags, fadvise, fcntl_setfl, statx};

/// Files get their permissions from the umask, as ZooKeeper's do.
pub const SHARED: u32 = 0o666;
pub const PRIVATE: u32 = 0o600;
/// Begins the name of a file that is not whole yet. ZooKeeper ignores such a name.
pub const PARTIAL_PREFIX: &str = "partial-";

/// What writes that bypass the cache are aligned to, in memory and in the file.
pub const BLOCK_BYTES: usize = 4096;

pub type Lock = Box<dyn Any + Send + Sync>;

pub struct Entry {
    pub name: String,
    pub bytes: u64,
    pub modified: SystemTime,
}

#[derive(Debug, Clone, Copy)]
pub struct Space {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

/// The syncs track their callers so that the simulation can leave out each in turn.
pub trait Disk: Send + Sync {
    /// Fails if nothing has that path.
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf>;
    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>>;
    fn space(&self, dir: &Path) -> io::Result<Space>;
    /// Fails with `WouldBlock` if the lock is taken.
    fn lock(&self, dir: &Path) -> io::Result<Lock>;
    fn create_dir_all(&self, dir: &Path) -> io::Result<()>;
    fn remove_dir(&self, dir: &Path) -> io::Result<()>;
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// Fails if the file exists.
    fn create(&self, path: &Path, mode: u32) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub trait ReadAt: Send {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

pub trait DiskFile: ReadAt {
    /// Sends writes straight to the device, where the file system says that it can. They must be of
    /// whole, aligned blocks from then on, and still need a sync.
    fn bypass_cache(&self);
    /// Asks that later reads come from the device, except for what has yet to be written to it.
    fn forget_cached(&self);
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
}

impl dyn Disk + '_ {
    pub fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(if_found(self.canonicalize(path))?.is_some())
    }

    pub fn read_file(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = if_found(self.open(path))? else { return Ok(None) };
        let mut bytes = Vec::new();
        Cursor { file, offset: 0 }.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Makes a file that is durable on return, and that a crash leaves either whole or absent.
    pub fn publish<T>(
        &self,
        path: &Path,
        mode: u32,
        write: impl FnOnce(&dyn DiskFile) -> io::Result<T>,
    ) -> io::Result<T> {
        let (staged, written) = self.stage(path, mode, write)?;
        staged.publish().map(|()| written)
    }

    /// The first half of [`Self::publish`]: nothing that recovery reads has changed yet.
    pub fn stage<T>(
        &self,
        path: &Path,
        mode: u32,
        write: impl FnOnce(&dyn DiskFile) -> io::Result<T>,
    ) -> io::Result<(Staged<'_>, T)> {
        let name = path.file_name().unwrap_or_default().display();
        let partial = path.with_file_name(format!("{PARTIAL_PREFIX}{name}"));
        if_found(self.remove(&partial))?;
        let file = self.create(&partial, mode)?;
        let staged = Staged { disk: self, partial: Some(partial), path: path.into() };
        let written = write(&*file)?;
        file.sync()?;
        Ok((staged, written))
    }
}

/// A whole file under a temporary name. It is removed unless it is published.
pub struct Staged<'a> {
    disk: &'a dyn Disk,
    partial: Option<PathBuf>,
    path: PathBuf,
}

impl Staged<'_> {
    pub fn publish(mut self) -> io::Result<()> {
        self.disk.rename(self.partial.as_ref().expect("not yet published"), &self.path)?;
        self.partial = None;
        self.disk.sync_dir(parent(&self.path))
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            // If this fails too, the next recovery removes the file.
            _ = self.disk.remove(partial);
        }
    }
}

/// Reads a file from an offset on.
pub struct Cursor {
    pub file: Box<dyn ReadAt>,
    pub offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub struct OsDisk;

impl Disk for OsDisk {
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            // A purge may remove the file at any moment.
            if let Some(metadata) = if_found(fs::metadata(entry.path()))? {
                let name = entry.file_name().to_string_lossy().into_owned();
                entries.push(Entry { name, bytes: metadata.len(), modified: metadata.modified()? });
            }
        }
        Ok(entries)
    }

    fn space(&self, dir: &Path) -> io::Result<Space> {
        let stat = rustix::fs::statvfs(dir)?;
        let bytes = |blocks: u64| blocks.saturating_mul(stat.f_frsize);
        Ok(Space { free_bytes: bytes(stat.f_bavail), total_bytes: bytes(stat.f_blocks) })
    }

    /// Locks the directory itself, so that a refused start leaves no file behind.
    fn lock(&self, dir: &Path) -> io::Result<Lock> {
        let dir = File::open(dir)?;
        dir.try_lock()?;
        Ok(Box::new(dir))
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        File::open(dir)?.sync_all()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(path)?))
    }

    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().write(true).open(path)?))
    }

    fn create(&self, path: &Path, mode: u32) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

#[cfg(test)]
impl ReadAt for Vec<u8> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}

impl ReadAt for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_at(buffer, offset)
    }
}

impl DiskFile for File {
    /// Going on through the cache is as safe, so a refusal is no error.
    fn bypass_cache(&self) {
        let suits = |alignment: u32| alignment != 0 && BLOCK_BYTES.is_multiple_of(alignment as usize);
        let is_possible = statx(self, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
            .is_ok_and(|stat| suits(stat.stx_dio_mem_align) && suits(stat.stx_dio_offset_align));
        if !is_possible || fcntl_setfl(self, OFlags::DIRECT).is_err() {
            log::debug!("the file system offers no direct I/O, so writes go through the page cache");
        }
    }

    fn forget_cached(&self) {
        _ = fadvise(self, 0, None, Advice::DontNeed);
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        match self.write_all_at(bytes, offset) {
            // A limit on file size cuts a write to any length, which direct I/O calls invalid. Through the
            // cache, the error names the cause.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                log::warn!("a write failed with {error}; trying it again through the page cache");
                fcntl_setfl(self, OFlags::empty())?;
                self.write_all_at(bytes, offset)
            }
            written => written,
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
