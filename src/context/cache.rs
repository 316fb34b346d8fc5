//! The schedules of recent calls, bounded in number and in bytes.
//!
//! ScaLAPACK's solvers make long runs of small calls that never recur. Storing each would push the
//! useful schedules out and, worse, write every new one into cold memory. So a schedule that was
//! cheap to make is stored only when its call comes a second time.

use std::hash::BuildHasher;
use std::rc::Rc;

use lru::{DefaultHasher, LruCache};

use crate::plan::Problem;
use crate::schedule::{Redistribution, Schedule};

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "a key is built for every call, which must not allocate")]
pub(super) enum Key {
    Product { problem: Problem, budget: usize, device: Option<usize> },
    Transfer(Redistribution),
}

/// Entries are found by the hash of their key. A collision only replaces an entry.
pub(super) struct Cache {
    entries: LruCache<u64, Box<(Key, Rc<Schedule>)>>,
    bytes: usize,
    hasher: DefaultHasher,
    /// The latest schedule that was not stored.
    passing: Option<(Key, Rc<Schedule>)>,
    /// Hashes of calls that have come once, each in the place that its low bits give.
    seen: [u32; MOST_ENTRIES],
}

impl Cache {
    pub fn new() -> Cache {
        Cache {
            entries: LruCache::unbounded(),
            bytes: 0,
            hasher: DefaultHasher::default(),
            passing: None,
            seen: [0; MOST_ENTRIES],
        }
    }

    pub fn get(&mut self, key: &Key) -> Option<Rc<Schedule>> {
        // Loops repeat one call, and comparing a key is cheaper than hashing it.
        let mut recent = self.passing.iter().chain(self.entries.peek_mru().map(|entry| &**entry.1));
        if let Some((_, schedule)) = recent.find(|entry| entry.0 == *key) {
            return Some(schedule.clone());
        }
        let hash = self.hasher.hash_one(key);
        self.entries.get(&hash).filter(|entry| entry.0 == *key).map(|entry| entry.1.clone())
    }

    /// The newest entry always stays, however large.
    pub fn insert(&mut self, key: Key, schedule: Rc<Schedule>) {
        let hash = self.hasher.hash_one(&key);
        let mark = (hash >> 32) as u32;
        if std::mem::replace(&mut self.seen[hash as usize % MOST_ENTRIES], mark) != mark && schedule.is_cheap() {
            self.passing = Some((key, schedule));
            return;
        }
        self.bytes += schedule.heap_bytes();
        while (self.bytes > MOST_BYTES || self.entries.len() >= MOST_ENTRIES)
            && let Some((_, oldest)) = self.entries.pop_lru()
        {
            self.bytes -= oldest.1.heap_bytes();
        }
        if let Some(replaced) = self.entries.put(hash, Box::new((key, schedule))) {
            self.bytes -= replaced.1.heap_bytes();
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len() + usize::from(self.passing.is_some())
    }
}
