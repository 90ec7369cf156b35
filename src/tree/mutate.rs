//! The few ways in which nodes change. Each keeps the digest, the indexes and the totals right.

use super::node::{Directory, NO_DIRECTORY, Node, NodeId, ROOT};
use super::quota::Usage;
use super::{ContentCrc, DataTree};
use crate::collections::KeyHash;
use crate::protocol::{AclList, NodeKind, StatPersisted, path};

impl DataTree {
    /// `parent` must have no child of that name.
    pub(super) fn insert(
        &mut self,
        parent: NodeId,
        path: &str,
        data: Option<&[u8]>,
        acl: &AclList<'_>,
        stat: StatPersisted,
    ) -> NodeId {
        let node = Node::new(parent, path, data, self.acls.acquire(acl), stat);
        let (name, usage) = (node.content.name_bytes(), Usage::of_node(node.content.data_length()));
        let (name_hash, name_bytes) = (KeyHash::of(name), name.len());
        self.digest = self.digest.wrapping_add(node.digest(path));
        self.path_bytes += path.len() as u64;
        let id = self.nodes.insert(node);

        if self.nodes[parent].directory == NO_DIRECTORY {
            self.nodes[parent].directory = self.directories.insert(Directory::default());
        }
        let directory = &mut self.directories[self.nodes[parent].directory];
        directory.children.insert(name_hash, id);
        directory.name_bytes += name_bytes;
        self.note_size(id, usage);

        match stat.kind() {
            NodeKind::Persistent => {}
            NodeKind::Ephemeral(owner) => {
                let owned = self.ephemerals.entry(owner).or_default();
                owned.nodes.add(id);
                owned.path_bytes += path.len();
                self.ephemeral_count += 1;
            }
            NodeKind::Container | NodeKind::Ttl { .. } => self.reapable.add(id),
        }
        if path == path::QUOTA {
            self.quota_root = Some(id);
        }
        id
    }

    /// Removes a node with all below it. It has children only during a fuzzy replay.
    pub(super) fn remove(&mut self, id: NodeId, path: &str) {
        if self.node(id).num_children() > 0 {
            let mut subtree = vec![id];
            let mut visited = 0;
            while let Some(&next) = subtree.get(visited) {
                subtree.extend(self.node(next).children().map(|child| child.id));
                visited += 1;
            }
            for &descendant in subtree[1..].iter().rev() {
                self.remove_leaf(descendant, &self.node(descendant).path());
            }
        }
        self.remove_leaf(id, path);
    }

    fn remove_leaf(&mut self, id: NodeId, path: &str) {
        self.add_to_ancestors(id, -self.node(id).usage());
        let node = self.nodes.remove(id);
        self.digest = self.digest.wrapping_sub(node.digest(path));
        self.path_bytes -= path.len() as u64;
        self.acls.release(node.acl);

        let directory = self.nodes[node.parent].directory;
        let (siblings, name) = (&mut self.directories[directory], node.content.name_bytes());
        siblings.children.remove(KeyHash::of(name), |&child| child == id);
        siblings.name_bytes -= name.len();
        if siblings.children.is_empty() {
            self.directories.remove(directory);
            self.nodes[node.parent].directory = NO_DIRECTORY;
        }

        match node.stat.kind() {
            NodeKind::Persistent => {}
            NodeKind::Ephemeral(owner) => {
                let owned = self.ephemerals.get_mut(&owner).expect("every ephemeral is indexed");
                owned.nodes.discard(&id);
                owned.path_bytes -= path.len();
                if owned.nodes.is_empty() {
                    self.ephemerals.remove(&owner);
                }
                self.ephemeral_count -= 1;
            }
            NodeKind::Container | NodeKind::Ttl { .. } => self.reapable.discard(&id),
        }
        self.quota_root.take_if(|quota_root| *quota_root == id);
    }

    /// Replaces the data, changes the stat with it, and returns how the usage grew.
    pub(super) fn set_data(
        &mut self,
        id: NodeId,
        path: &str,
        data: Option<&[u8]>,
        change: impl FnOnce(&mut StatPersisted),
    ) -> Usage {
        let growth = Usage::of_resize(self.nodes[id].content.data_length(), data.map_or(0, <[u8]>::len));
        self.update(id, path, |node| {
            node.content.set_data(data);
            node.crc = ContentCrc::new(path, data);
            change(&mut node.stat);
        });
        if growth != Usage::default() {
            self.note_size(id, growth);
        }
        growth
    }

    pub(super) fn set_acl(&mut self, id: NodeId, acl: &AclList<'_>) {
        let old = std::mem::replace(&mut self.nodes[id].acl, self.acls.acquire(acl));
        self.acls.release(old);
    }

    pub(super) fn update(&mut self, id: NodeId, path: &str, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id];
        let before = node.digest(path);
        change(node);
        self.digest = self.digest.wrapping_sub(before).wrapping_add(node.digest(path));
    }

    fn note_size(&mut self, id: NodeId, growth: Usage) {
        let node = &self.nodes[id];
        if id != ROOT {
            let largest = &mut self.directories[self.nodes[node.parent].directory].largest_data_bytes;
            *largest = node.content.data_length().max(*largest);
        }
        self.add_to_ancestors(id, growth);
    }

    fn add_to_ancestors(&mut self, mut id: NodeId, growth: Usage) {
        while id != ROOT {
            id = self.nodes[id].parent;
            self.directories[self.nodes[id].directory].below += growth;
        }
    }
}
