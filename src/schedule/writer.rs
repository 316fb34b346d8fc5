//! Hands steps to whoever runs them, cuts transfers into messages, and tracks which are open.
//!
//! A rank has room for all the transfers of its own tiles, so it posts them without waiting. As an owner it may
//! serve any number of ranks, so it passes their pieces through a fixed ring of buffers, its *lanes*, and waits
//! for the oldest lane when the ring is full. In each phase every rank posts for its own tile before it serves,
//! and waits only for that phase or earlier ones: so no cycle of waits can form.

use std::collections::VecDeque;
use std::ops::Range;

use super::step::{Place, Step};
use super::tables::Tables;
use crate::dims::{Operand, PerOperand};
use crate::plan::MAX_DEPTH;
use crate::transport::{GROUPS, Group, Message};

/// MPI libraries send this many bytes without a handshake. A few such messages arrive sooner than one longer one.
const EAGER: usize = 4000;
/// How many are a few: in a pipeline, and where a rank has nothing to do but wait for them.
const EAGER_MESSAGES: [usize; 2] = [3, 20];
/// A schedule of one step has nothing to hide its transfers behind. Longer ones go in up to this many
/// messages of at least this size, so that one travels while the next is packed.
const CHUNKS: usize = 6;
const SMALLEST_CHUNK: usize = 32 << 10;

/// What a group of messages is for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Purpose {
    /// Filling or draining a tile.
    Tile,
    /// Filling a relay's own slice of a tile.
    Slice,
    /// Passing that slice on.
    Forward,
    Lane,
}

/// Fewer turns than this are open at once.
pub(super) const RING: usize = MAX_DEPTH + 1;
const _: () = assert!(3 * 4 * RING <= GROUPS && GROUPS <= 64);

/// The group of the `turn`-th transfers for one purpose.
pub(super) fn group(operand: Operand, purpose: Purpose, turn: usize) -> Group {
    (operand as usize * 4 + purpose as usize) * RING + turn % RING
}

/// One end of a transfer, but for its bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    pub operand: Operand,
    /// It runs within a relay group, rather than to or from an owner.
    pub relayed: bool,
    pub peer: usize,
    pub group: Group,
}

/// What a rank's schedule depends on besides the plan. Only `message_limit` must be the same on all ranks.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    pub rank: usize,
    /// Longer messages are split.
    pub message_limit: usize,
    /// The leading dimension of a local block, if MPI may read the block where it is.
    pub stride: &'a dyn Fn(Operand, usize) -> Option<usize>,
}

/// Memory that is used again by each schedule, so that a small one allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Storage {
    tables: Tables,
    /// Additions into C that wait for the messages of their lane, oldest first.
    deferred: VecDeque<(Group, Step)>,
    /// The most bytes that the tables have held.
    pub peak_bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct Lanes {
    current: usize,
    filled: usize,
    /// The step that each lane's pieces are for.
    steps: [usize; RING],
}

pub(super) struct Writer<'a> {
    pub local: Local<'a>,
    storage: &'a mut Storage,
    sink: &'a mut dyn FnMut(&Step, &Tables),
    /// The size of an element.
    pub element: usize,
    chunked: bool,
    table_budget: usize,
    open: u64,
    lanes: PerOperand<Lanes>,
}

impl<'a> Writer<'a> {
    pub fn new(
        local: Local<'a>,
        storage: &'a mut Storage,
        sink: &'a mut dyn FnMut(&Step, &Tables),
        (element, chunked, table_budget): (usize, bool, usize),
    ) -> Self {
        storage.tables.clear();
        Writer { local, storage, sink, element, chunked, table_budget, open: 0, lanes: PerOperand::default() }
    }

    pub fn tables(&mut self) -> &mut Tables {
        &mut self.storage.tables
    }

    #[inline]
    pub fn push(&mut self, step: Step) {
        (self.sink)(&step, &self.storage.tables);
    }

    /// Visits the messages for some elements, each with its distance in bytes from element 0.
    /// Both ends cut a transfer alike, by its length alone.
    #[inline]
    pub fn cut(&mut self, link: Link, elements: Range<usize>, mut visit: impl FnMut(&mut Self, Message, usize)) {
        let (mut at, end) = (elements.start * self.element, elements.end * self.element);
        let size = match end.saturating_sub(at) {
            bytes if bytes <= EAGER * if self.chunked { EAGER_MESSAGES[1] } else { EAGER_MESSAGES[0] } => EAGER,
            bytes if self.chunked => bytes.div_ceil((bytes / SMALLEST_CHUNK).clamp(1, CHUNKS)).next_multiple_of(64),
            bytes => bytes,
        };
        while at < end {
            let bytes = size.min(self.local.message_limit).min(end - at);
            self.open |= 1 << link.group;
            let Link { operand, relayed, peer, group } = link;
            visit(self, Message { peer, operand, relayed, group, bytes }, at);
            at += bytes;
        }
    }

    /// Sends some elements of the buffer at `offset`.
    pub fn send(&mut self, link: Link, offset: usize, elements: Range<usize>) {
        let from = Place::Work { offset, ld: 0 };
        self.cut(link, elements, |out, message, skip| out.push(Step::Send { message, from, skip }));
    }

    pub fn receive(&mut self, link: Link, offset: usize, elements: Range<usize>) {
        self.cut(link, elements, |out, message, skip| out.push(Step::Receive { message, offset: offset + skip }));
    }

    pub fn wait(&mut self, group: Group) {
        if self.open & 1 << group != 0 {
            self.open &= !(1 << group);
            self.push(Step::Wait(group));
        }
    }

    pub fn is_busy(&self) -> bool {
        self.open != 0
    }

    /// Runs a step once a lane's messages have come.
    pub fn defer(&mut self, lane: Group, step: Step) {
        self.storage.deferred.push_back((lane, step));
    }

    fn drain(&mut self, lane: Group) {
        self.wait(lane);
        while let Some(&(_, step)) = self.storage.deferred.front().filter(|entry| entry.0 == lane) {
            self.push(step);
            self.storage.deferred.pop_front();
        }
    }

    fn drain_all(&mut self) {
        while let Some(&(lane, _)) = self.storage.deferred.front() {
            self.drain(lane);
        }
    }

    /// Room for `bytes` in one of `count` lanes of `size`: its offset from the first lane, and its group.
    /// Each step starts a lane of its own.
    pub fn reserve(
        &mut self,
        operand: Operand,
        [count, size]: [usize; 2],
        bytes: usize,
        step: usize,
    ) -> (usize, Group) {
        debug_assert!(bytes <= size, "a piece is no larger than its tile");
        let Lanes { mut current, mut filled, steps } = self.lanes[operand];
        if filled + bytes > size || steps[current] != step {
            (current, filled) = (if current + 1 < count { current + 1 } else { 0 }, 0);
            self.drain(group(operand, Purpose::Lane, current));
        }
        let lanes = &mut self.lanes[operand];
        (lanes.current, lanes.filled, lanes.steps[current]) = (current, filled + bytes, step);
        (current * size + filled, group(operand, Purpose::Lane, current))
    }

    /// Ends this rank's service of an operand for the steps up to `step`.
    ///
    /// Many transports move a message only while both ends are inside MPI. A rank that went off to
    /// multiply with such a message open would make its peer wait for the whole of that product.
    pub fn settle(&mut self, operand: Operand, count: usize, step: usize) {
        let Lanes { current, steps, .. } = self.lanes[operand];
        for lane in (current + 1..count).chain(0..count.min(current + 1)).filter(|&lane| steps[lane] <= step) {
            self.drain(group(operand, Purpose::Lane, lane));
        }
    }

    /// Keeps the tables within their budget. The caller holds no [`Indices`](super::step::Indices).
    pub fn trim(&mut self) {
        let bytes = self.storage.tables.bytes();
        self.storage.peak_bytes = self.storage.peak_bytes.max(bytes);
        // Growing vectors may take twice what they hold.
        if 2 * bytes > self.table_budget {
            self.drain_all();
            self.storage.tables.clear();
        }
    }

    /// Ends all transfers.
    pub fn finish(&mut self) {
        self.drain_all();
        while self.open != 0 {
            self.wait(self.open.trailing_zeros() as Group);
        }
    }
}
