//! Streams the records of one log.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::tail::{Tail, Verdict};
use super::{
    END_OF_RECORD, FILE_HEADER, MAGIC_BYTES, MAX_UNSYNCED_BYTES, MIN_PAYLOAD_BYTES, PREFIX_BYTES, Prefix,
    SECTOR_BYTES, checksum,
};
use crate::protocol::Zxid;
use crate::protocol::txn::Txn;
use crate::storage::StorageError;
use crate::storage::disk::{Cursor, Disk, OsDisk, ReadAt};
use crate::storage::error::Context;
use crate::storage::input::Input;

/// The buffer grows for a record larger than this only if its end byte is in place.
const LARGE_RECORD_BYTES: usize = 1 << 20;
const ZERO_SCAN_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct LogRecord<'a> {
    pub offset: u64,
    /// The size of the whole record.
    pub bytes: u64,
    pub txn: Txn<'a>,
}

/// A record whose length and end byte are right, whatever its checksum says.
pub struct RawRecord<'a> {
    pub offset: u64,
    prefix: Prefix,
    bytes: &'a [u8],
}

impl<'a> RawRecord<'a> {
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[PREFIX_BYTES..self.bytes.len() - 1]
    }

    pub fn is_intact(&self) -> bool {
        self.prefix.payload(self.bytes).is_some()
    }

    /// Copies the record: as it is or, to `mend` it, with the checksum that its payload has.
    pub fn write(&self, out: &mut impl Write, mend: bool) -> io::Result<()> {
        let checksum = if mend { checksum(self.payload()) } else { self.prefix.checksum }.to_be_bytes();
        out.write_all(&checksum)?;
        out.write_all(&self.bytes[checksum.len()..])
    }
}

/// Only reads, and may follow a log that a server is writing.
pub struct LogReader {
    input: Input<Cursor>,
    path: PathBuf,
    /// As it was at the start, so that reading a live log comes to an end.
    size: u64,
    newest: bool,
    last_zxid: Zxid,
    ended: bool,
    torn_tail: Option<Range<u64>>,
}

impl LogReader {
    /// `newest` says that no later log exists, so that a power cut may have left holes in its last batch.
    pub fn open(path: &Path, newest: bool) -> Result<Self, StorageError> {
        Self::open_on(&OsDisk, path, newest)
    }

    pub(in crate::storage) fn open_on(
        disk: &dyn Disk,
        path: &Path,
        newest: bool,
    ) -> Result<Self, StorageError> {
        let file = disk.open(path).cannot("open the log", path)?;
        // It was written past the cache, where a stale page that a reader left would pass for its end.
        file.forget_cached();
        Self::new(file, path, newest)
    }

    /// Reads a log that is held in memory.
    #[cfg(test)]
    pub fn from_bytes(bytes: Vec<u8>, newest: bool) -> Result<Self, StorageError> {
        Self::new(Box::new(bytes), Path::new("the log"), newest)
    }

    fn new(file: Box<dyn ReadAt>, path: &Path, newest: bool) -> Result<Self, StorageError> {
        let size = file.size().cannot("read the log", path)?;
        let input = Input::new(Cursor { file, offset: 0 });
        Ok(Self {
            input,
            path: path.into(),
            size,
            newest,
            last_zxid: Zxid::NONE,
            ended: false,
            torn_tail: None,
        })
    }

    /// The next record; `None` at the end of the log or at a torn tail; an error at damage.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<LogRecord<'_>>, StorageError> {
        let bytes = loop {
            if self.ended {
                return Ok(None);
            }
            match self.intact_bytes().cannot("read the log", &self.path)? {
                Some(bytes) => break bytes,
                None => self.stop_or_resume()?,
            }
        };
        let offset = self.input.offset();
        match Txn::decode(&self.input.consume(bytes)[PREFIX_BYTES..bytes - 1]) {
            Ok(txn) => {
                self.last_zxid = txn.header.zxid;
                Ok(Some(LogRecord { offset, bytes: bytes as u64, txn }))
            }
            Err(error) => {
                let problem = format!("the record is not a txn ({error})");
                Err(StorageError::Damaged { path: self.path.clone(), offset, problem })
            }
        }
    }

    /// For repair: like [`Self::next_record`], but a wrong checksum is no damage, and nothing is decoded.
    pub fn next_raw_record(&mut self) -> Result<Option<RawRecord<'_>>, StorageError> {
        while !self.ended {
            if let Some(prefix) = self.framed_prefix().cannot("read the log", &self.path)? {
                let offset = self.input.offset();
                return Ok(Some(RawRecord {
                    offset,
                    prefix,
                    bytes: self.input.consume(prefix.record_bytes()),
                }));
            }
            self.stop_or_resume()?;
        }
        Ok(None)
    }

    /// The bytes before the first record, if the file begins as a log does.
    pub fn header(&mut self) -> Result<Option<[u8; FILE_HEADER.len()]>, StorageError> {
        let start =
            self.read(0..self.size.min(FILE_HEADER.len() as u64)).cannot("read the log", &self.path)?;
        Ok(start.first_chunk().copied().filter(|header| has_header(header)))
    }

    /// Once the records have ended: where the remains of a write that never finished lie.
    pub fn torn_tail(&self) -> Option<Range<u64>> {
        self.torn_tail.clone()
    }

    /// The size of the next record, if it is intact. It is then in the buffer.
    #[inline]
    fn intact_bytes(&mut self) -> io::Result<Option<usize>> {
        let prefix = self.buffer_record()?;
        Ok(prefix.filter(|prefix| prefix.payload(self.input.unread()).is_some()).map(Prefix::record_bytes))
    }

    /// The prefix of the next record, if that ends where it says. It is then in the buffer.
    fn framed_prefix(&mut self) -> io::Result<Option<Prefix>> {
        if self.intact_bytes()?.is_none() {
            // A running server may have written over the zeros in the buffer.
            self.reread();
        }
        let prefix = self.buffer_record()?.filter(|prefix| prefix.length as usize >= MIN_PAYLOAD_BYTES);
        Ok(prefix.filter(|prefix| self.input.unread().get(prefix.record_bytes() - 1) == Some(&END_OF_RECORD)))
    }

    fn reread(&mut self) {
        self.input.discard_unread();
        self.input.source.offset = self.input.offset();
    }

    /// Reads in as much as the next prefix claims, if the file can hold such a record.
    #[inline]
    fn buffer_record(&mut self) -> io::Result<Option<Prefix>> {
        if self.input.offset() == 0 {
            if !self.input.has(FILE_HEADER.len())? || !has_header(self.input.unread()) {
                return Ok(None);
            }
            self.input.consume(FILE_HEADER.len());
        }
        self.input.has(PREFIX_BYTES)?;
        let Some(prefix) = Prefix::of(self.input.unread()) else { return Ok(None) };
        let bytes = prefix.record_bytes();
        let end = self.input.offset() + bytes as u64;
        if end > self.size || bytes > LARGE_RECORD_BYTES && self.read(end - 1..end)? != [END_OF_RECORD] {
            return Ok(None);
        }
        self.input.has(bytes)?;
        Ok(Some(prefix))
    }

    /// Decides what it means that no intact record comes next.
    #[cold]
    fn stop_or_resume(&mut self) -> Result<(), StorageError> {
        let offset = self.input.offset();
        let end = self.end_of_data().cannot("read the log", &self.path)?;
        self.ended = true;
        if end <= offset {
            return Ok(());
        }
        match self.judge(offset..end).cannot("read the log", &self.path)? {
            Verdict::Torn => self.torn_tail = Some(offset..end),
            Verdict::Intact => {
                self.reread();
                self.ended = false;
            }
            Verdict::Damaged(problem) => {
                return Err(StorageError::Damaged {
                    path: self.path.clone(),
                    offset,
                    problem: problem.into(),
                });
            }
        }
        Ok(())
    }

    /// Reads afresh, since a running server may have written over the zeros in the buffer.
    fn judge(&mut self, rest: Range<u64>) -> io::Result<Verdict> {
        let first = self.read(rest.start..self.size.min(rest.start + FILE_HEADER.len() as u64))?;
        if rest.start == 0 && has_header(&first) {
            return Ok(Verdict::Intact);
        }
        // Nothing beyond one record and one batch can belong to a torn tail.
        let claimed = Prefix::of(&first).filter(|_| rest.start > 0).map_or(0, Prefix::record_bytes) as u64;
        let bytes =
            self.read(rest.start..rest.end.min(rest.start + claimed + SECTOR_BYTES + MAX_UNSYNCED_BYTES))?;
        let tail = Tail { bytes: &bytes, offset: rest.start, end: rest.end, newest: self.newest };
        Ok(if rest.start == 0 { tail.judge_header() } else { tail.judge_record(self.last_zxid) })
    }

    /// The offset after the last byte that is not zero, or the current offset if that is later.
    fn end_of_data(&mut self) -> io::Result<u64> {
        let (floor, mut end) = (self.input.offset(), self.size);
        let mut buffer = vec![0; ZERO_SCAN_BYTES.min(end.saturating_sub(floor)) as usize];
        while end > floor {
            let start = floor.max(end.saturating_sub(ZERO_SCAN_BYTES));
            let chunk = &mut buffer[..(end - start) as usize];
            self.fill(chunk, start)?;
            // ZooKeeper pads with 64 MiB, and a fold, unlike a search, is vectorised.
            if chunk.iter().fold(0, |any, byte| any | byte) != 0 {
                return Ok(
                    start + chunk.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1)
                );
            }
            end = start;
        }
        Ok(floor)
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.fill(&mut bytes, range.start).map(|()| bytes)
    }

    fn fill(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let source = &mut self.input.source;
        let resume = std::mem::replace(&mut source.offset, offset);
        let result = source.read_exact(buffer);
        source.offset = resume;
        result
    }
}

/// ZooKeeper too checks only the magic.
fn has_header(start: &[u8]) -> bool {
    start.len() >= FILE_HEADER.len() && start.starts_with(&FILE_HEADER[..MAGIC_BYTES])
}
