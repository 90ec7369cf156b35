//! One node: how it is stored, and the view of it that readers get.

use triomphe::{Arc, UniqueArc};

use super::acl_cache::AclId;
use super::quota::Usage;
use super::{ContentCrc, DataTree, SharedAcl};
use crate::collections::{KeyHash, Table};
use crate::protocol::{Stat, StatPersisted, path};

pub(super) type NodeId = u32;
pub(super) const ROOT: NodeId = 0;
/// Stands for the directory of a leaf.
pub(super) const NO_DIRECTORY: u32 = u32::MAX;

#[derive(Clone)]
pub(super) struct Node {
    pub content: Content,
    pub stat: StatPersisted,
    pub crc: ContentCrc,
    pub acl: AclId,
    /// The root is its own parent.
    pub parent: NodeId,
    pub directory: u32,
}

impl Node {
    pub fn new(parent: NodeId, path: &str, data: Option<&[u8]>, acl: AclId, stat: StatPersisted) -> Self {
        let name = path::split(path).map_or("", |(_, name)| name);
        let (content, crc) = (Content::new(name.as_bytes(), data), ContentCrc::new(path, data));
        Self { content, stat, crc, acl, parent, directory: NO_DIRECTORY }
    }

    pub fn digest(&self, path: &str) -> u64 {
        self.crc.node_digest(path, &self.stat)
    }
}

/// What only a node with children needs.
#[derive(Clone, Default)]
pub(super) struct Directory {
    pub children: Table<NodeId>,
    /// Of the children's names.
    pub name_bytes: usize,
    /// The most data that any child has had.
    pub largest_data_bytes: usize,
    /// Of all descendants, kept current so that no question about a subtree has to walk it.
    pub below: Usage,
}

/// Name and data in one allocation, so that the lookup which compares one has fetched the other.
/// The first four bytes hold the name's length, doubled, plus one if the data is null.
#[derive(Clone)]
pub(super) struct Content(Arc<[u8]>);

impl Content {
    const HEAD_BYTES: usize = 4;

    fn new(name: &[u8], data: Option<&[u8]>) -> Self {
        let head = (name.len() as u32) << 1 | u32::from(data.is_none());
        let data = data.unwrap_or_default();
        let data_at = Self::HEAD_BYTES + name.len();
        let mut bytes: UniqueArc<[u8]> = std::iter::repeat_n(0, data_at + data.len()).collect();
        bytes[..Self::HEAD_BYTES].copy_from_slice(&head.to_ne_bytes());
        bytes[Self::HEAD_BYTES..data_at].copy_from_slice(name);
        bytes[data_at..].copy_from_slice(data);
        Self(bytes.shareable())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    fn parts(&self) -> (&[u8], Option<&[u8]>) {
        let (&head, rest) = self.0.split_first_chunk().expect("content has a head");
        let head = u32::from_ne_bytes(head);
        let (name, data) = rest.split_at(head as usize >> 1);
        (name, (head & 1 == 0).then_some(data))
    }

    #[inline]
    pub fn name_bytes(&self) -> &[u8] {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.name_bytes()).expect("the name was cut from a str")
    }

    #[inline]
    pub fn data(&self) -> Option<&[u8]> {
        self.parts().1
    }

    #[inline]
    pub fn data_length(&self) -> usize {
        self.data().map_or(0, <[u8]>::len)
    }

    pub fn set_data(&mut self, data: Option<&[u8]>) {
        if let Some(data) = data
            && self.data().is_some_and(|old| old.len() == data.len())
            && let Some(bytes) = Arc::get_mut(&mut self.0)
        {
            let data_at = bytes.len() - data.len();
            bytes[data_at..].copy_from_slice(data);
        } else {
            *self = Self::new(self.name_bytes(), data);
        }
    }
}

/// A node, borrowed from its tree. Only `path`, `is_at` and `children` cost more than a few steps.
#[derive(Clone, Copy)]
pub struct NodeRef<'t> {
    tree: &'t DataTree,
    pub(super) node: &'t Node,
    pub(super) id: NodeId,
}

impl<'t> NodeRef<'t> {
    #[inline]
    pub(super) fn new(tree: &'t DataTree, id: NodeId) -> Self {
        Self { tree, node: &tree.nodes[id], id }
    }

    pub fn name(self) -> &'t str {
        self.node.content.name()
    }

    /// The name without the cost of checking its encoding again.
    #[inline]
    pub fn name_bytes(self) -> &'t [u8] {
        self.node.content.name_bytes()
    }

    #[inline]
    pub fn parent(self) -> Option<Self> {
        (self.id != ROOT).then(|| self.tree.node(self.node.parent))
    }

    pub fn path(self) -> String {
        let lineage: Vec<_> = std::iter::successors(Some(self), |node| node.parent()).collect();
        let path: String = lineage.iter().rev().skip(1).flat_map(|node| ["/", node.name()]).collect();
        if path.is_empty() { path::ROOT.into() } else { path }
    }

    /// Whether [`Self::path`] is `path`.
    #[inline]
    pub(super) fn is_at(self, path: &str) -> bool {
        let (mut node, mut rest) = (self, path.as_bytes());
        while let Some(parent) = node.parent() {
            let Some([above @ .., b'/']) = rest.strip_suffix(node.name_bytes()) else { return false };
            (node, rest) = (parent, above);
        }
        if self.id == ROOT { path == path::ROOT } else { rest.is_empty() }
    }

    #[inline]
    pub fn data(self) -> Option<&'t [u8]> {
        self.node.content.data()
    }

    #[inline]
    pub fn data_length(self) -> usize {
        self.node.content.data_length()
    }

    #[inline]
    pub fn acl(self) -> &'t SharedAcl {
        self.tree.acls.get(self.node.acl)
    }

    #[inline]
    pub fn stat(self) -> Stat {
        self.node.stat.to_stat(self.data_length(), self.num_children())
    }

    pub fn persisted(self) -> &'t StatPersisted {
        &self.node.stat
    }

    pub fn content_crc(self) -> ContentCrc {
        self.node.crc
    }

    #[inline]
    pub fn num_children(self) -> usize {
        self.directory().map_or(0, |directory| directory.children.len())
    }

    /// The size of the list that `getChildren` answers with.
    pub fn child_list_bytes(self) -> usize {
        4 + self.directory().map_or(0, |directory| directory.name_bytes + 4 * directory.children.len())
    }

    /// No child has more data than this.
    #[inline]
    pub fn child_data_bound(self) -> usize {
        self.directory().map_or(0, |directory| directory.largest_data_bytes)
    }

    /// The nodes and data bytes of the subtree, this node included.
    pub fn usage(self) -> Usage {
        Usage::of_node(self.data_length())
            + self.directory().map_or(Usage::default(), |directory| directory.below)
    }

    #[inline]
    pub fn child(self, name: &[u8]) -> Option<Self> {
        let is_named = |&id: &NodeId| self.tree.nodes[id].content.name_bytes() == name;
        self.directory()?.children.find(KeyHash::of(name), is_named).map(|&id| self.tree.node(id))
    }

    /// In no set order.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.directory()
            .into_iter()
            .flat_map(|directory| directory.children.iter())
            .map(|&id| self.tree.node(id))
    }

    /// The children in parts, as [`Table::part`] gives them.
    pub fn children_part(self, part: usize) -> Option<impl Iterator<Item = Self>> {
        Some(self.directory()?.children.part(part)?.map(|&id| self.tree.node(id)))
    }

    #[inline]
    pub(super) fn directory(self) -> Option<&'t Directory> {
        (self.node.directory != NO_DIRECTORY).then(|| &self.tree.directories[self.node.directory])
    }
}
