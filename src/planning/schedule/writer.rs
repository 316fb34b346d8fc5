//! Hands tasks to whoever runs them, cuts transfers into messages, and deals out the buffers of an owner.
//!
//! A rank has room for all the transfers of its own tiles. But any number of ranks may need parts of the matrices
//! that it owns, so those pass through a fixed ring of buffers, its *lanes*.

use std::collections::VecDeque;
use std::ops::Range;

use super::Message;
use super::tables::Tables;
use super::task::{Access, Address, Buffer, Queue, Task, Work};
use crate::data::dims::{Operand, PerOperand};
use crate::planning::plan::{Arena, MAX_DEPTH, Place};

/// MPI libraries send this many bytes without a handshake. A few such messages arrive sooner than one longer one.
const EAGER: usize = 4000;
/// How many are a few: in a pipeline, and where a rank has nothing to do but wait for them.
const EAGER_MESSAGES: [usize; 2] = [3, 20];
/// A schedule of one step has nothing to hide its transfers behind. Longer ones go in up to this many
/// messages of at least this size, so that one travels while the next is packed.
const CHUNKS: usize = 6;
const SMALLEST_CHUNK: usize = 32 << 10;

/// Whoever runs, counts or stores a schedule. The tables hold the index sets of all copies that have not started.
pub(crate) trait Sink {
    fn push(&mut self, task: &Task, tables: &Tables);

    /// Returns when the tasks of the next step are wanted. The schedule's transfers run `depth` steps ahead.
    fn pause(&mut self, _depth: usize, _tables: &Tables) {}

    /// Returns when all tasks so far have started, so that none needs the tables any longer.
    fn flush(&mut self, _tables: &Tables) {}

    /// Whether the rank has nothing to do but this schedule.
    fn is_alone(&self) -> bool {
        true
    }

    /// The last task has been written.
    fn end(&mut self, tables: &Tables) {
        self.flush(tables);
    }
}

impl<F: FnMut(&Task, &Tables)> Sink for F {
    fn push(&mut self, task: &Task, tables: &Tables) {
        self(task, tables);
    }
}

/// One end of a transfer, but for its bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Channel {
    pub operand: Operand,
    /// It runs within a relay group, rather than to or from an owner.
    pub relayed: bool,
    pub peer: usize,
    pub queue: Queue,
    pub accesses: [Access; 2],
}

/// What a rank's schedule depends on besides the plan. Only `message_limit` must be the same on all ranks.
#[derive(Clone, Copy)]
pub(crate) struct Local<'a> {
    pub rank: usize,
    /// Longer messages are split.
    pub message_limit: usize,
    /// The leading dimension of a local block, if MPI may read the block where it is.
    pub stride: &'a dyn Fn(Operand, usize) -> Option<usize>,
    /// `None` if the rank uses no GPU in this call.
    pub arena: Option<&'a Arena>,
}

impl Local<'_> {
    /// The start of one of the caller's local blocks, from the local element `origin` on.
    #[inline]
    pub(super) fn array(&self, operand: Operand, array: usize, origin: [usize; 2]) -> Address {
        let place = self.arena.map_or(Place::Pageable, |arena| arena.site.operands[operand]);
        Address::Caller { place, operand, array, origin }
    }
}

/// Memory that is used again by each schedule, so that a small one allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Storage {
    tables: Tables,
    /// Additions of received terms into C, oldest first. They are written when their lane is needed again: any
    /// earlier, they would make the products that follow them in C wait for the messages.
    deferred: VecDeque<Task>,
    /// Sends of what the GPU packs. They are written after all packing for their lane, and so wait for it only once.
    held: Vec<Task>,
    /// The most bytes that the tables have held.
    pub peak_bytes: usize,
}

impl Storage {
    pub fn tables(&self) -> &Tables {
        &self.tables
    }
}

#[derive(Clone, Copy, Default)]
struct Lanes {
    current: usize,
    filled: usize,
    /// A message has been too long to leave without a handshake.
    has_long: bool,
    /// For each lane that may have transfers under way, its buffer and the step that they are for.
    open: [Option<(Buffer, usize)>; MAX_DEPTH + 1],
}

pub(super) struct Writer<'a> {
    pub local: Local<'a>,
    storage: &'a mut Storage,
    sink: &'a mut dyn Sink,
    /// The size of an element.
    pub element: usize,
    chunked: bool,
    /// Transfers up to this size go in messages that need no handshake. A program polls too often to gain by that.
    short: usize,
    table_budget: usize,
    lanes: PerOperand<Lanes>,
}

impl<'a> Writer<'a> {
    pub fn new(
        local: Local<'a>,
        storage: &'a mut Storage,
        sink: &'a mut dyn Sink,
        (element, is_one_step, table_budget): (usize, bool, usize),
    ) -> Self {
        storage.tables.clear();
        Writer {
            chunked: is_one_step && sink.is_alone(),
            short: EAGER * if sink.is_alone() { EAGER_MESSAGES[usize::from(is_one_step)] } else { 1 },
            local,
            storage,
            sink,
            element,
            table_budget,
            lanes: PerOperand::default(),
        }
    }

    pub fn tables(&mut self) -> &mut Tables {
        &mut self.storage.tables
    }

    #[inline]
    pub fn push(&mut self, task: Task) {
        self.sink.push(&task, &self.storage.tables);
    }

    /// Visits the messages for some elements, each with its distance in bytes from element 0.
    /// Both ends cut a transfer alike, by its length alone.
    #[inline]
    pub fn cut(&mut self, channel: Channel, elements: Range<usize>, mut visit: impl FnMut(&mut Self, Message, usize)) {
        let (mut at, end) = (elements.start * self.element, elements.end * self.element);
        let size = match end.saturating_sub(at) {
            bytes if bytes <= self.short => EAGER,
            bytes if self.chunked => bytes.div_ceil((bytes / SMALLEST_CHUNK).clamp(1, CHUNKS)).next_multiple_of(64),
            bytes => bytes,
        };
        self.lanes[channel.operand].has_long |= size > EAGER;
        while at < end {
            let bytes = size.min(self.local.message_limit).min(end - at);
            let Channel { operand, relayed, peer, .. } = channel;
            visit(self, Message { peer, operand, relayed, stream: 0, bytes }, at);
            at += bytes;
        }
    }

    /// Sends some elements of the array at `from`.
    pub fn send(&mut self, channel: Channel, from: Address, elements: Range<usize>) {
        self.cut(channel, elements, |out, message, skip| {
            out.push(Task::new(channel.queue, channel.accesses, Work::Send { message, from, skip }))
        });
    }

    /// Receives some elements of the array at `to`.
    pub fn receive(&mut self, channel: Channel, to: Address, elements: Range<usize>) {
        self.cut(channel, elements, |out, message, skip| {
            out.push(Task::new(channel.queue, channel.accesses, Work::Receive { message, to, skip }))
        });
    }

    /// Writes a send from a lane later: when [`Buffer::packing`] is free.
    pub fn hold(&mut self, task: Task) {
        self.storage.held.push(task);
    }

    /// Writes the sends that have been held. An owner does that before it turns to anything else.
    #[inline]
    pub fn write_held(&mut self, operand: Operand) {
        if !self.storage.held.is_empty() {
            self.push(Task::new(Queue::Owner(operand), [Buffer::packing(operand).write()], Work::Fence));
            self.storage.held.drain(..).for_each(|task| self.sink.push(&task, &self.storage.tables));
        }
    }

    /// Writes an addition from a lane later.
    pub fn defer(&mut self, task: Task) {
        self.storage.deferred.push_back(task);
    }

    pub fn write_deferred(&mut self, is_due: impl Fn(&Task) -> bool) {
        while let Some(task) = self.storage.deferred.front().copied().filter(&is_due) {
            self.storage.deferred.pop_front();
            self.push(task);
        }
    }

    /// Makes `queue` wait until a lane is empty.
    fn close(&mut self, operand: Operand, lane: usize, queue: Queue) {
        if let Some((buffer, _)) = self.lanes[operand].open[lane].take() {
            self.write_deferred(|task| task.accesses[0].buffer == buffer);
            self.push(Task::new(queue, [buffer.write()], Work::Fence));
        }
    }

    /// Room for `bytes` in one of `count` lanes of `size`, of which the first is the workspace's buffer number `first`.
    /// Returns the lane, and the offset in it. Each step starts a lane of its own.
    pub fn reserve(
        &mut self,
        operand: Operand,
        [first, count, size]: [usize; 3],
        bytes: usize,
        step: usize,
    ) -> [usize; 2] {
        assert!(bytes <= size, "a piece is no larger than its tile");
        let Lanes { mut current, mut filled, ref open, .. } = self.lanes[operand];
        if filled + bytes > size || open[current].is_none_or(|open| open.1 != step) {
            (current, filled) = (if current + 1 < count { current + 1 } else { 0 }, 0);
            self.write_held(operand);
            self.close(operand, current, Queue::Owner(operand));
        }
        let lanes = &mut self.lanes[operand];
        (lanes.current, lanes.filled) = (current, filled + bytes);
        lanes.open[current] = Some((Buffer::of_workspace(first + current), step));
        [current, filled]
    }

    /// Makes the next product wait for this rank's transfers as an owner, for the steps up to `step`.
    ///
    /// Many transports move a message only while both ends are inside MPI. A rank that went off to
    /// multiply with such a message open would make its peer wait for the whole of that product.
    /// Short messages of A and B have left already, and need no wait. A rank with a GPU never leaves MPI for long.
    pub fn settle(&mut self, operand: Operand, count: usize, step: usize) {
        let Lanes { current, has_long, .. } = self.lanes[operand];
        if !has_long && operand != Operand::C || self.local.arena.is_some() {
            return;
        }
        for lane in (current + 1..count).chain(0..count.min(current + 1)) {
            if self.lanes[operand].open[lane].is_some_and(|open| open.1 <= step) {
                self.close(operand, lane, Queue::Products);
            }
        }
    }

    /// Keeps the tables within their budget. The caller holds no [`Indices`](super::task::Indices).
    pub fn trim(&mut self) {
        let bytes = self.storage.tables.bytes();
        self.storage.peak_bytes = self.storage.peak_bytes.max(bytes);
        // Growing vectors may take twice what they hold.
        if 2 * bytes > self.table_budget {
            self.write_deferred(|_| true);
            self.sink.flush(&self.storage.tables);
            self.storage.tables.clear();
        }
    }

    /// Ends a step, and returns when the next is wanted.
    pub fn pause(&mut self, depth: usize) {
        self.trim();
        self.sink.pause(depth, &self.storage.tables);
    }

    pub fn end(&mut self) {
        self.write_deferred(|_| true);
        self.sink.end(&self.storage.tables);
    }
}
