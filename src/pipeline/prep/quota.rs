//! Quota limits, tested against a usage that counts the outstanding changes.

use super::transaction::Transaction;
use crate::protocol::ErrorCode;
use crate::tree::quota::{self, Quota, Usage};

impl<'a> Transaction<'a, '_> {
    /// A figure is tested only if the write changes it, but then even if it shrinks.
    #[inline]
    pub(super) fn check_and_charge_quota(&mut self, path: &str, growth: Usage) -> Result<(), ErrorCode> {
        let Some(quota) = self.quota(path).filter(|_| growth != Usage::default()) else { return Ok(()) };
        let (usage, limits) = (self.charge(&quota, growth), quota.limits());
        for (unit, change, used, hard, soft) in [
            ("nodes", growth.count, usage.count, limits.hard_count, limits.count),
            ("bytes", growth.bytes, usage.bytes, limits.hard_bytes, limits.bytes),
        ] {
            let Some(limit) = hard.or(soft).filter(|&limit| change != 0 && used > limit) else { continue };
            let refused = hard.is_some() && self.db.config.enforce_quota;
            let outcome = match (refused, hard) {
                (true, _) => "refused",
                (false, Some(_)) => "allowed, as enforceQuota is off",
                (false, None) => "allowed, as the limit is soft",
            };
            crate::warn_limited!(
                "Quota exceeded: {:?} at {used} {unit}, over {limit}; the write is {outcome}",
                quota.path
            );
            if refused {
                self.db.metrics.quota_exceeded.increment();
                return Err(ErrorCode::QuotaExceeded);
            }
        }
        Ok(())
    }

    pub(super) fn charge_quota(&mut self, path: &str, growth: Usage) {
        if let Some(quota) = self.quota(path) {
            self.charge(&quota, growth);
        }
    }

    /// Every write asks this, and on most servers it takes no lock.
    #[inline]
    fn quota<'p>(&self, path: &'p str) -> Option<Quota<'a, 'p>> {
        self.outstanding.may_have_quotas().then(|| self.tree.quota(path))?
    }

    fn charge(&mut self, quota: &Quota<'_, '_>, growth: Usage) -> Usage {
        let slot = self.outstanding.slot(self.tree, quota.path);
        let usage =
            self.outstanding.edit(slot, self.header.zxid).quota_usage.get_or_insert_with(|| quota.usage());
        *usage += growth;
        *usage
    }

    /// If `path` is a stats node, the length of the data that the tree will put in place of the client's.
    pub(super) fn stats_length(&self, path: &str) -> Option<usize> {
        quota::limited_path(path).map(|limited| self.tree.usage_of(limited).to_string().len())
    }
}
