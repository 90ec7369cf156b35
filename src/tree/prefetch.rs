//! Brings many nodes into this core's cache at once.
//!
//! A lookup is a chain of cache misses, and one lookup after another waits for each in turn. Here
//! each link of the chain has a short loop over many nodes, in which the processor overlaps them.

use std::hint::black_box;

use smallvec::SmallVec;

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
    pub fn prefetch<'p>(&self, mut paths: impl Iterator<Item = &'p [u8]>, fetch: Fetch) {
        while self.guess(&mut paths, fetch).len() == NODES_AT_ONCE {}
    }

    /// Fetches the nodes of the first few paths, and gives them in that order. They are found by
    /// hashes alone, so only [`Self::get_with`] tells whether one is right.
    pub fn guess<'p>(&self, paths: impl Iterator<Item = &'p [u8]>, fetch: Fetch) -> Vec<Option<NodeRef<'_>>> {
        let lines = match fetch {
            Fetch::Stat => 1,
            // Beyond these, the processor's own prefetcher has noticed.
            Fetch::Data => 4,
        };
        let mut places = SmallVec::<[_; NODES_AT_ONCE]>::new();
        places.extend(paths.take(NODES_AT_ONCE).map(|path| self.place(path)));
        let listed = |(siblings, name): (&Table<NodeId>, _)| Some(self.node(*siblings.find(name, |_| true)?));
        let guesses: Vec<_> = places.iter().map(|place| place.and_then(listed)).collect();
        let nodes = || guesses.iter().flatten().map(|guess| guess.node);
        black_box(nodes().fold(0, |sum, node| sum ^ node.stat.mzxid.0 ^ i64::from(node.directory)));
        for content in nodes().map(|node| node.content.bytes()) {
            let byte_of = |line: usize| content[(line * CACHE_LINE_BYTES).min(content.len() - 1)];
            black_box((0..lines).fold(0, |sum, line| sum ^ byte_of(line)));
        }
        guesses
    }

    /// [`Self::get`], but quicker if `guess` is right.
    #[inline]
    pub fn get_with<'t>(&'t self, guess: Option<NodeRef<'t>>, path: &str) -> Option<NodeRef<'t>> {
        guess.filter(|guess| guess.is_at(path)).or_else(|| self.get(path))
    }

    /// [`Self::get`] for each path.
    pub fn get_many<'t>(&'t self, paths: &[impl AsRef<str>]) -> impl Iterator<Item = Option<NodeRef<'t>>> {
        paths.chunks(NODES_AT_ONCE).flat_map(|paths| {
            let guesses = self.guess(paths.iter().map(|path| path.as_ref().as_bytes()), Fetch::Stat);
            guesses.into_iter().zip(paths).map(|(guess, path)| self.get_with(guess, path.as_ref()))
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    const PATHS: [&str; 5] = ["/", "/zookeeper", "/missing/quota", "/zookeeper/quota", "/zookeeper/config"];

    #[test]
    fn guesses_keep_the_places_of_their_paths() {
        let tree = DataTree::new();
        let guesses = tree.guess(PATHS.iter().map(|path| path.as_bytes()), Fetch::Data);
        let names: Vec<_> = guesses.iter().map(|guess| guess.map(NodeRef::name)).collect();
        assert_eq!(names, [None, Some("zookeeper"), None, Some("quota"), Some("config")]);
    }

    #[test]
    fn many_paths_give_what_each_gives_alone() {
        let (tree, paths) =
            (DataTree::new(), [&PATHS[..], &["x/zookeeper"]].concat().repeat(NODES_AT_ONCE / 2));
        let id = |node: Option<NodeRef<'_>>| node.map(|node| node.id);
        assert!(tree.get_many(&paths).map(id).eq(paths.iter().map(|path| id(tree.get(path)))));
    }

    #[test]
    fn a_guess_passes_for_its_own_path_and_no_other() {
        let tree = DataTree::new();
        let near =
            ["", "/quota", "zookeeper", "x/zookeeper", "//zookeeper", "/zookeeper/", "/zookeeperquota"];
        for node in PATHS.iter().filter_map(|path| tree.get(path)) {
            for &path in PATHS.iter().chain(&near) {
                assert_eq!(node.is_at(path), node.path() == path, "{} at {path:?}", node.path());
            }
        }
    }
}
