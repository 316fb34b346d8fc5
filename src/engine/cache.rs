//! The plans of recent products, bounded in number and in bytes. Those found by formula are not worth keeping.

use std::rc::Rc;

use lru::LruCache;

use crate::data::error::Result;
use crate::planning::plan::{Budget, Plan, Problem};

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 2 << 20;

pub(super) struct PlanCache {
    entries: LruCache<(Problem, Budget, bool), Rc<Plan>>,
    bytes: usize,
    /// How many plans it did not have.
    pub misses: u64,
}

impl Default for PlanCache {
    fn default() -> PlanCache {
        PlanCache { entries: LruCache::unbounded(), bytes: 0, misses: 0 }
    }
}

impl PlanCache {
    /// The newest entry always stays, however large. A recipe `is_forced` on some calls of a context and not on others.
    pub fn get_or_make(
        &mut self,
        problem: &Problem,
        (budget, is_forced): (Budget, bool),
        make: impl FnOnce() -> Result<Plan>,
    ) -> Result<Rc<Plan>> {
        let made = || {
            make()
                .map(Rc::new)
                .inspect(|plan| (self.bytes, self.misses) = (self.bytes + plan.heap_bytes(), self.misses + 1))
        };
        let plan = self.entries.try_get_or_insert((problem.clone(), budget, is_forced), made)?.clone();
        while (self.bytes > MOST_BYTES && self.entries.len() > 1 || self.entries.len() > MOST_ENTRIES)
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.bytes -= oldest.heap_bytes();
        }
        Ok(plan)
    }

    pub fn clear(&mut self) {
        *self = PlanCache { misses: self.misses, ..PlanCache::default() };
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
