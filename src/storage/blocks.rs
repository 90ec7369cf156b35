//! Appends to a file in whole, aligned blocks, which lets the writes bypass the page cache.

use std::io;

use super::disk::{BLOCK_BYTES, DiskFile};

/// One write of this size keeps a disk busy, and holds up another's for under a millisecond.
const CAPACITY_BYTES: usize = 1 << 20;

/// The end of a file: the part of its last block that is in use, and what has been added since.
pub struct Blocks {
    /// Never grows past its first capacity, so `start` stays aligned.
    memory: Vec<u8>,
    start: usize,
    /// Where in the file the byte at `start` belongs.
    offset: u64,
}

impl Blocks {
    /// For an empty file.
    pub fn new() -> Self {
        let mut memory = Vec::<u8>::with_capacity(BLOCK_BYTES + CAPACITY_BYTES);
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        memory.resize(start, 0);
        Self { memory, start, offset: 0 }
    }

    fn len(&self) -> usize {
        self.memory.len() - self.start
    }

    /// The count of all bytes added.
    pub fn end(&self) -> u64 {
        self.offset + self.len() as u64
    }

    /// Returns what does not fit until the next write.
    pub fn add<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(CAPACITY_BYTES - self.len()));
        self.memory.extend_from_slice(taken);
        rest
    }

    /// Writes what has been added, then up to `zeros` zeros, and more to fill the block. Returns where
    /// those end. The next write begins with the block that this one left partly used.
    pub fn write(&mut self, file: &dyn DiskFile, zeros: usize) -> io::Result<u64> {
        let (used, offset) = (self.len(), self.offset);
        let padded = (used + zeros).next_multiple_of(BLOCK_BYTES).min(CAPACITY_BYTES);
        self.memory.resize(self.start + padded, 0);
        let written = file.write(&self.memory[self.start..], offset);
        let whole = used - used % BLOCK_BYTES;
        self.memory.truncate(self.start + used);
        self.memory.drain(self.start..self.start + whole);
        self.offset += whole as u64;
        written.map(|()| offset + padded as u64)
    }
}
