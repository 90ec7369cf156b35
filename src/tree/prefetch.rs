//! Brings many nodes into this core's cache at once.
//!
//! A lookup is a chain of cache misses, and one lookup after another waits for each in turn. Here
//! each link of the chain has a short loop over many nodes, in which the processor overlaps them.

use std::hint::black_box;

use super::DataTree;
use super::node::{NodeId, NodeRef};
use crate::collections::{KeyHash, Table};

const CACHE_LINE_BYTES: usize = 64;
/// More misses than a processor can have under way.
const NODES_AT_ONCE: usize = 64;

/// How much of each node will be used. A line that is fetched in vain must be taken back from this
/// core before another can write to it.
#[derive(Clone, Copy)]
pub enum Fetch {
    Stat,
    Data,
}

impl DataTree {
    /// Takes any bytes: those that name no node cost a little time and nothing else.
    pub fn prefetch<'p>(&self, paths: impl Iterator<Item = &'p [u8]>, fetch: Fetch) {
        let lines = match fetch {
            Fetch::Stat => 1,
            // Beyond these, the processor's own prefetcher has noticed.
            Fetch::Data => 4,
        };
        let mut places = paths.filter_map(|path| self.place(path));
        let (mut sought, mut ids) = (Vec::with_capacity(NODES_AT_ONCE), Vec::with_capacity(NODES_AT_ONCE));
        loop {
            sought.extend(places.by_ref().take(NODES_AT_ONCE));
            if sought.is_empty() {
                return;
            }
            ids.clear();
            ids.extend(
                sought.drain(..).filter_map(|(siblings, name)| siblings.find(name, |_| true).copied()),
            );
            let nodes = || ids.iter().map(|&id| &self.nodes[id]);
            black_box(nodes().fold(0, |sum, node| sum ^ node.stat.mzxid.0 ^ i64::from(node.directory)));
            for content in nodes().map(|node| node.content.bytes()) {
                let byte_of = |line: usize| content[(line * CACHE_LINE_BYTES).min(content.len() - 1)];
                black_box((0..lines).fold(0, |sum, line| sum ^ byte_of(line)));
            }
        }
    }

    /// Where the node at `path` would be listed, going by the hashes of its ancestors' names alone.
    #[inline]
    fn place(&self, path: &[u8]) -> Option<(&Table<NodeId>, KeyHash)> {
        let mut names = path.split(|&byte| byte == b'/').skip(1).map(KeyHash::of);
        let first = (&self.root().directory()?.children, names.next()?);
        names.try_fold(first, |(siblings, name), next| {
            let parent = NodeRef::new(self, *siblings.find(name, |_| true)?);
            Some((&parent.directory()?.children, next))
        })
    }
}
