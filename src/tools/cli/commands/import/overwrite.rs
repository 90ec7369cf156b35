//! `--overwrite`: gives nodes that exist their new data and ACL.
//!
//! No multi can hold a `setACL`, so this takes three steps: the ACL shrinks to the entries that both share,
//! the data changes, and the new ACL is set. A node gets either ACL back only when it is known to hold the data
//! that goes with it, so no interruption leaves the one's data under the other's ACL.

use std::collections::HashSet;

use super::{Import, SCAFFOLD, report_scaffold};
use crate::node_json::Node;
use crate::protocol::AclList;
use crate::protocol::request::{ANY_VERSION, Op};
use crate::tools::cli::failure::{Failure, Result};

/// What differs between a node of the input and the one on the server.
pub struct Change<'a> {
    pub node: &'a Node<'a>,
    pub old_acl: Option<AclList<'static>>,
    pub data: bool,
}

impl Change<'_> {
    fn narrowing(&self) -> Option<Op<'_>> {
        let old: HashSet<_> = self.old_acl.as_ref()?.iter().collect();
        let shared = self.node.acl.iter().filter(|entry| old.contains(entry));
        Some(Op::set_acl(&*self.node.path, shared.chain([SCAFFOLD]).collect(), ANY_VERSION))
    }

    fn write(&self) -> Op<'_> {
        Op::SetData { path: (&*self.node.path).into(), data: self.node.data.as_deref(), version: ANY_VERSION }
    }
}

impl Import<'_> {
    pub(super) fn replace(&mut self, changes: &[Change]) -> Result {
        let (writes, rest): (Vec<_>, _) = self.narrow(changes)?.into_iter().partition(|change| change.data);
        rest.into_iter().for_each(|change| self.holds_new_data(change));
        match self.session.pipeline(writes.iter().map(|change| change.write())) {
            Ok(answers) => {
                for (change, answer) in writes.into_iter().zip(answers) {
                    match answer {
                        Ok(_) => self.holds_new_data(change),
                        Err(code) => {
                            self.missed.add(code, &change.node.path);
                            self.holds_old_data(change);
                        }
                    }
                }
                Ok(())
            }
            // Nothing was sent.
            Err(Failure::Interrupted) => {
                writes.into_iter().for_each(|change| self.holds_old_data(change));
                Err(Failure::Interrupted)
            }
            Err(failure) => {
                self.write_again(&writes);
                Err(failure)
            }
        }
    }

    /// Gives the changes that can go on.
    fn narrow<'c>(&mut self, changes: &'c [Change<'c>]) -> Result<Vec<&'c Change<'c>>> {
        let (guarded, mut ready): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.old_acl.is_some());
        if !guarded.is_empty() {
            self.take_an_identity()?;
        }
        let answers = self.session.pipeline(guarded.iter().filter_map(|change| change.narrowing()));
        if let Err(Failure::ConnectionLoss { .. }) = answers {
            guarded.iter().for_each(|change| self.holds_old_data(change));
        }
        for (change, answer) in guarded.into_iter().zip(answers?) {
            match answer {
                Ok(_) => ready.push(change),
                Err(code) => self.missed.add(code, &change.node.path),
            }
        }
        Ok(ready)
    }

    /// A write whose answer was lost may have happened, or may happen yet. Only one that succeeds settles it.
    fn write_again(&mut self, writes: &[&Change]) {
        let answers = self.tidy(writes.iter().map(|change| change.write()));
        let mut answers = answers.into_iter().flatten();
        for change in writes {
            match answers.next() {
                Some(Ok(_)) => self.holds_new_data(change),
                _ if change.old_acl.is_some() => report_scaffold(&change.node.path),
                _ => {}
            }
        }
    }

    fn holds_old_data(&mut self, change: &Change) {
        self.final_acls.extend(change.old_acl.clone().map(|acl| (change.node.path.to_string(), acl)));
    }

    fn holds_new_data(&mut self, change: &Change) {
        self.tally.overwritten += 1;
        if change.old_acl.is_some() {
            self.set_acl_later(change.node);
        }
    }
}
