//! The tree, locked only once Prep has to look at it.
//!
//! Final cannot apply while Prep holds the lock. So Prep copies what it lacks for a batch under
//! a short hold, and judges it through this. Final may get on in between, which changes no answer:
//! whatever it applies is still among the outstanding changes, and those are consulted first.

use std::cell::OnceCell;
use std::ops::Deref;

use parking_lot::{RwLock, RwLockReadGuard};

use crate::tree::DataTree;

pub(super) struct LazyTree<'a> {
    lock: &'a RwLock<DataTree>,
    guard: OnceCell<RwLockReadGuard<'a, DataTree>>,
}

impl<'a> LazyTree<'a> {
    pub fn new(lock: &'a RwLock<DataTree>) -> Self {
        Self { lock, guard: OnceCell::new() }
    }

    pub fn release(&mut self) {
        self.guard.take();
    }
}

impl Deref for LazyTree<'_> {
    type Target = DataTree;

    #[inline]
    fn deref(&self) -> &DataTree {
        self.guard.get_or_init(|| self.lock.read())
    }
}
