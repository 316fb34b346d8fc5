//! Remembers the tasks of small calls that come again, as those of a solver's loop do.
//!
//! A script holds the very tasks that would otherwise be written, so ranks need not agree on what they remember.
//! A call is written down when it comes for the second time: one with a new shape pays only for a look.

use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::layout::{Layout, Triangle};
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Location, View};
use crate::planning::schedule::{Book, Local, Schedule, Script, Storage};

const SLOTS: usize = 512;
const MOST_SCRIPTS: usize = 96;

/// What the tasks of a call depend on, besides its layouts and the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CallKey {
    fingerprint: u64,
    is_product: bool,
    kind: Kind,
    triangle: Option<Triangle>,
    ops: [Op; 2],
    strides: [usize; 2],
    budget: usize,
}

impl CallKey {
    /// `None` unless this rank has at most one array of each operand, in host memory.
    #[inline]
    pub fn new(call: &Call, is_product: bool, budget: usize) -> Option<CallKey> {
        let [a, b, c] = call.views.0;
        let is_simple = |view: &View| view.arrays.len() <= 1 && view.location == Location::Host;
        let stride = |view: &View| view.arrays.first().map_or(0, |array| array.ld);
        let mix = |sum: u64, value: usize| (sum.rotate_left(5) ^ value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let add = |sum: u64, view: &View| mix(sum, view.layout.fingerprint());
        (is_simple(a) && is_simple(b) && is_simple(c)).then(|| CallKey {
            fingerprint: mix(
                add(add(mix(a.op as u64 + 3 * b.op as u64, budget), a), c),
                stride(a) + 2 * usize::from(call.triangle.is_some()),
            ),
            is_product,
            kind: call.kind,
            triangle: call.triangle,
            ops: [a.op, b.op],
            strides: [stride(a), stride(b)],
            budget,
        })
    }

    fn slot(&self) -> usize {
        (self.fingerprint >> 32) as usize % SLOTS
    }
}

struct Entry {
    key: CallKey,
    layouts: PerOperand<Layout>,
    /// `None` if the call has too many tasks.
    script: Option<Script>,
}

#[derive(Clone, Copy, Default)]
struct RepeatSlot {
    /// The fingerprint of the last call that was not found here.
    missed: u32,
    entry: u32,
}

/// All its memory, about a third of a MiB, is taken when it is made.
pub(super) struct Repeats {
    slots: Vec<RepeatSlot>,
    entries: Vec<Entry>,
    book: Book,
}

impl Repeats {
    /// `None` if the system refuses the memory.
    pub fn new() -> Option<Box<Repeats>> {
        let (mut slots, mut entries) = (Vec::new(), Vec::new());
        slots.try_reserve_exact(SLOTS).and(entries.try_reserve_exact(MOST_SCRIPTS)).ok()?;
        slots.resize(SLOTS, RepeatSlot::default());
        Some(Box::new(Repeats { slots, entries, book: Book::new()? }))
    }

    #[inline]
    fn entry(&self, key: &CallKey, call: &Call) -> Option<usize> {
        let number = self.slots[key.slot()].entry as usize;
        let is_same = |entry: &Entry| {
            entry.key == *key && Operand::ALL.into_iter().all(|x| entry.layouts[x] == call.views[x].layout)
        };
        self.entries.get(number).is_some_and(is_same).then_some(number)
    }

    /// The number of a call's script, if it has one.
    #[inline]
    pub fn find(&self, key: &CallKey, call: &Call) -> Option<usize> {
        self.entry(key, call).filter(|&number| self.entries[number].script.is_some())
    }

    #[inline]
    pub fn schedule(&self, found: usize) -> Schedule<'_> {
        Schedule::Script(self.entries[found].script.as_ref().expect("it was found"), &self.book)
    }

    /// Takes note of a call that was not found.
    #[inline]
    pub fn note(&mut self, key: CallKey, call: &Call, schedule: Schedule, (local, storage): (Local, &mut Storage)) {
        let missed = std::mem::replace(&mut self.slots[key.slot()].missed, key.fingerprint as u32);
        if missed != key.fingerprint as u32 || self.entry(&key, call).is_some() {
            return;
        }
        if self.entries.len() == MOST_SCRIPTS || self.book.is_full() {
            self.entries.clear();
            self.book.clear();
        }
        self.slots[key.slot()] = RepeatSlot { missed: 0, entry: self.entries.len() as u32 };
        let layouts = PerOperand::new(|x| call.views[x].layout.clone());
        self.entries.push(Entry { key, layouts, script: self.book.record(schedule, local, storage) });
    }
}
