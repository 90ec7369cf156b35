//! A hash table that grows and shrinks one small shard at a time (linear hashing).

use std::hash::Hash;
use std::sync::LazyLock;

use hashbrown::HashTable;

/// The average at which a shard is added. Moving this many entries takes tens of microseconds.
const SHARD_ENTRIES: usize = 2048;
/// A shard's own table indexes by the hash's lowest bits, so shards are chosen by the next ones.
const SHARD_SHIFT: u32 = 13;

/// Randomly keyed, because clients choose the keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyHash(u32);

impl KeyHash {
    #[inline]
    pub fn of(key: impl Hash) -> Self {
        static STATE: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        Self(STATE.hash_one(key) as u32)
    }

    /// `HashTable` also looks at the top seven of 64 bits.
    #[inline]
    pub fn wide(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// Entries keep their hash, so a key may live elsewhere and is not visited when entries move.
#[derive(Clone)]
pub struct Table<T> {
    shards: Vec<HashTable<(KeyHash, T)>>,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { shards: vec![HashTable::new()], len: 0 }
    }
}

impl<T> Table<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.shards.iter().flatten().map(|(_, value)| value)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (KeyHash, T)> {
        self.shards.into_iter().flatten()
    }

    /// A few thousand entries, for a scan that releases its lock between parts; `None` past the
    /// last part. Such a scan may miss or repeat the entries that move while it runs.
    pub fn part(&self, index: usize) -> Option<impl Iterator<Item = &T>> {
        Some(self.shards.get(index)?.iter().map(|(_, value)| value))
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, mut is: impl FnMut(&T) -> bool) -> Option<&T> {
        let shard = &self.shards[self.shard_of(hash)];
        shard.find(hash.wide(), |entry| entry.0 == hash && is(&entry.1)).map(|entry| &entry.1)
    }

    #[inline]
    pub fn find_mut(&mut self, hash: KeyHash, mut is: impl FnMut(&T) -> bool) -> Option<&mut T> {
        let shard = self.shard_of(hash);
        self.shards[shard]
            .find_mut(hash.wide(), |entry| entry.0 == hash && is(&entry.1))
            .map(|entry| &mut entry.1)
    }

    /// The key must be absent.
    pub fn insert(&mut self, hash: KeyHash, value: T) {
        self.place((hash, value));
        self.len += 1;
        if self.len > self.shards.len() * SHARD_ENTRIES {
            let added = self.shards.len();
            self.shards.push(HashTable::with_capacity(SHARD_ENTRIES));
            let split = &mut self.shards[added - (1 << added.ilog2())];
            let entries = std::mem::replace(split, HashTable::with_capacity(SHARD_ENTRIES));
            entries.into_iter().for_each(|entry| self.place(entry));
        }
    }

    pub fn remove(&mut self, hash: KeyHash, mut is: impl FnMut(&T) -> bool) -> Option<T> {
        let shard = self.shard_of(hash);
        let found = self.shards[shard].find_entry(hash.wide(), |entry| entry.0 == hash && is(&entry.1));
        let ((_, value), _) = found.ok()?.remove();
        self.len -= 1;
        if self.len < (self.shards.len() - 1) * SHARD_ENTRIES / 4 {
            self.shards.pop().into_iter().flatten().for_each(|entry| self.place(entry));
        } else if let [only] = &mut self.shards[..]
            && only.capacity() > 8 * (only.len() + 8)
        {
            only.shrink_to_fit(|entry| entry.0.wide());
        }
        Some(value)
    }

    fn place(&mut self, entry: (KeyHash, T)) {
        let shard = self.shard_of(entry.0);
        self.shards[shard].insert_unique(entry.0.wide(), entry, |entry| entry.0.wide());
    }

    #[inline]
    fn shard_of(&self, hash: KeyHash) -> usize {
        let mask = self.shards.len().next_power_of_two() - 1;
        let shard = (hash.0 >> SHARD_SHIFT) as usize & mask;
        if shard < self.shards.len() { shard } else { shard & (mask >> 1) }
    }
}

/// A table of plain values is a set.
impl<T: Hash + Eq> Table<T> {
    pub fn add(&mut self, value: T) {
        self.insert(KeyHash::of(&value), value);
    }

    pub fn discard(&mut self, value: &T) {
        self.remove(KeyHash::of(value), |held| held == value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_stay_findable_while_shards_split_and_merge() {
        let mut table = Table::default();
        let holds =
            |table: &Table<u32>, key: u32| table.find(KeyHash::of(key), |&held| held == key).is_some();
        (0..20_000).for_each(|key| table.add(key));
        assert!(table.shards.iter().all(|shard| shard.len() < 3 * SHARD_ENTRIES));
        assert!((0..20_000).all(|key| holds(&table, key)));

        (100..20_000).for_each(|key| table.discard(&key));
        assert!((0..20_000).all(|key| holds(&table, key) == (key < 100)));
        assert_eq!((table.len(), table.iter().count(), table.shards.len()), (100, 100, 1));
    }
}
