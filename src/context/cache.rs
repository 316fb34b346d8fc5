//! The schedules of recent calls, bounded in number and in bytes.

use std::num::NonZeroUsize;
use std::rc::Rc;

use lru::LruCache;

use crate::plan::Problem;
use crate::schedule::{Redistribution, Schedule};

const MOST_ENTRIES: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MOST_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "a key is built for every call, which must not allocate")]
pub(super) enum Key {
    Product { problem: Problem, budget: usize, device: Option<usize> },
    Transfer(Redistribution),
}

pub(super) struct Cache {
    entries: LruCache<Key, Rc<Schedule>>,
    bytes: usize,
}

impl Cache {
    pub fn new() -> Cache {
        Cache { entries: LruCache::unbounded(), bytes: 0 }
    }

    pub fn get(&mut self, key: &Key) -> Option<Rc<Schedule>> {
        // Loops repeat one call, and comparing a key is cheaper than hashing it.
        match self.entries.peek_mru() {
            Some((newest, schedule)) if newest == key => Some(schedule.clone()),
            _ => self.entries.get(key).cloned(),
        }
    }

    /// The key is not in the cache. The newest entry always stays, however large.
    pub fn insert(&mut self, key: Key, schedule: Rc<Schedule>) {
        self.bytes += schedule.heap_bytes();
        while (self.bytes > MOST_BYTES || self.entries.len() >= MOST_ENTRIES.get())
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.bytes -= oldest.heap_bytes();
        }
        self.entries.put(key, schedule);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
