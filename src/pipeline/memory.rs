//! Has Prep drop the nodes that it keeps, and gives freed memory back to the system.
//!
//! mimalloc gives it back a few seconds after a block is freed, but only in the course of a later
//! allocation, so a server that fell idle after a burst would keep its peak. Any thread can do it
//! for all, which leaves the busy ones with nothing to look at.

use std::time::Duration;

use super::prep::ToPrep;
use super::{Pipeline, Timer};

/// With nothing to give back, a turn takes microseconds.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn run(pipeline: &Pipeline, timer: &Timer) {
    while timer.sleep(INTERVAL) {
        pipeline.send(ToPrep::ForgetApplied);
        // Not forced: that would also take the pages which a busy server is about to use again.
        mimalloc::collect(false);
    }
}
