//! Puts the tasks of many operations into one window, so that one's messages travel during another's arithmetic.
//!
//! A *program* is a list of sums, local products and local kernels, the same on all ranks. Each has a *seat* until it has
//! ended, with two buffers that stand for what it reads and what it writes of the matrices. An operation that needs an
//! earlier one to be done with those has a fence on that buffer at the head of its queues.
//!
//! The sums take turns in several *streams*, each with its own queues, tags and part of the workspace. A task still waits
//! only for earlier ones, and in the order of the list the operations would simply run one by one. So a program ends.

use std::ops::Range;

use super::tables::Tables;
use super::task::{Access, Address, Blend, Buffer, Mode, Multiply, Queue, STREAMS, Task, Work};
use super::writer::Sink;
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::index::even_part;
use crate::data::layout::Stairs;
use crate::data::scalar::Op;
use crate::planning::plan::{Place, TRANSFER_DEPTH};

/// The most buffers that a sum has, and that all streams have.
const OWN_BUFFERS: usize = 2 * (TRANSFER_DEPTH + 1);
pub(crate) const PROGRAM_BUFFERS: usize = STREAMS * OWN_BUFFERS;

/// On the cores, a local product is cut into about this many tasks, between which a rank does what others wait for.
const SLICES: usize = 40;
/// But each thread keeps a square of this size, below which GEMM spends too much on packing; and a GPU the second.
const LEAST_SIDES: [usize; 2] = [160, 1024];
/// A longer k makes GEMM no faster, and keeps others waiting for longer.
const DEEPEST: usize = 384;

/// `0..len` in about `count` parts, cut where GEMM's tiles and the steps of a triangle are likely to end.
fn parts(len: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    const GRAIN: usize = 64;
    let grains = (0..count).map(move |part| even_part(len.div_ceil(GRAIN), part, count));
    grains.map(move |grains| grains.start * GRAIN..len.min(grains.end * GRAIN)).filter(|part| !part.is_empty())
}

/// Where an operation's tasks go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub number: u8,
    /// For a sum, its stream. For local work, 0 if others wait for it, and 1 if it may be put off.
    pub stream: u8,
}

impl Seat {
    /// The operations that may be under way at once.
    pub const COUNT: u8 = 24;

    /// What the operation in a seat reads, and what it writes.
    pub fn buffers(number: u8) -> [Buffer; 2] {
        [0, 1].map(|end| Buffer::of_workspace(PROGRAM_BUFFERS + 2 * usize::from(number) + end))
    }

    fn task<const N: usize>(self, queue: Queue, accesses: [Access; N], work: Work) -> Task {
        Task { seat: self.number, stream: self.stream, ..Task::new(queue, accesses, work) }
    }

    /// Makes a queue wait until the tasks that use these buffers of other seats have ended.
    pub fn wait_for(self, queue: Queue, earlier: &[Buffer], sink: &mut impl FnMut(&Task)) {
        for some in earlier.chunks(3) {
            let accesses: [Access; 3] =
                std::array::from_fn(|at| some.get(at).map_or(Buffer::INPUTS.read(), |it| it.part()));
            sink(&self.task(queue, accesses, Work::Fence));
        }
    }

    /// The one task of a kernel.
    pub fn kernel(self) -> Task {
        self.task(Queue::Products, Seat::buffers(self.number).map(Buffer::read), Work::Kernel)
    }

    /// The tasks of a product whose operands this rank holds, for so many threads or else for a GPU.
    /// That takes it whole, but for stairs that are no plain triangle.
    pub fn update(
        self,
        (size, ops): (PerDim<usize>, [Op; 2]),
        stairs: Option<Stairs>,
        threads: Option<usize>,
        sink: &mut impl FnMut(&Task),
    ) {
        let [m, n, k] = size.0;
        let is_plain = |it: &Stairs| it.axes[0] == it.axes[1] && it.classes[0] == it.classes[1];
        let half = stairs.filter(|it| threads.is_none() && is_plain(it)).map(|it| it.triangle.uplo);
        let (area, deep, place) = match threads {
            Some(threads) => {
                ((m * n / SLICES).max(LEAST_SIDES[0].pow(2) * threads), k.div_ceil(DEEPEST), Place::Pageable)
            }
            None if half.is_some() || stairs.is_none() => (m * n, 1, Place::Device),
            None => ((m * n / SLICES).max(LEAST_SIDES[1].pow(2)), 1, Place::Device),
        };
        let across = n.div_ceil(area.isqrt().max(area / m.max(1)).max(1));
        for cols in parts(n, across) {
            let wanted = stairs.map_or(0..m, |stairs| stairs.reach(&(0..m), &cols)[0].clone());
            let down = (wanted.len() * cols.len()).div_ceil(area + area / 2).min(wanted.len());
            for (rows, terms) in parts(wanted.len(), down)
                .flat_map(|rows| (0..deep).map(move |part| (rows.clone(), even_part(k, part, deep))))
            {
                let (top, left) = (wanted.start + rows.start, cols.start);
                let origins =
                    PerOperand([ops[0].orient([top, terms.start]), ops[1].orient([terms.start, left]), [top, left]]);
                let multiply = Multiply {
                    tiles: PerOperand::new(|operand| Address::Caller {
                        place,
                        operand,
                        array: 0,
                        origin: origins[operand],
                    }),
                    start: PerDim([top, left, terms.start]),
                    size: PerDim([rows.len(), cols.len(), terms.len()]),
                    blend: Blend::Add,
                    half,
                    overlapped: true,
                };
                sink(&self.task(
                    Queue::Products,
                    Seat::buffers(self.number).map(Buffer::read),
                    Work::Multiply(multiply),
                ));
            }
        }
    }
}

/// Moves the tasks of a sum into its seat and its stream.
pub(crate) struct Seated<'a, S> {
    pub seat: Seat,
    /// The bytes of each of the sum's buffers, and of the room that each has in the stream.
    pub bytes: usize,
    pub stride: usize,
    pub sink: &'a mut S,
}

impl<S: Sink> Seated<'_, S> {
    /// Makes the sum's `packed` buffers, and then its `lanes`, wait for the last sum that had them.
    pub fn take_over(&mut self, [packed, lanes]: [usize; 2], tables: &Tables) {
        for (number, buffer) in (0..packed + lanes).map(Buffer::of_workspace).enumerate() {
            let queue = if number < packed { Queue::Tiles(Operand::A) } else { Queue::Owner(Operand::A) };
            self.push(&Task::new(queue, [buffer.write(), buffer.slice().write()], Work::Fence), tables);
        }
    }

    fn moved(&self, buffer: Buffer) -> Buffer {
        Buffer(
            buffer.0 + Buffer::of_workspace(usize::from(self.seat.stream) * OWN_BUFFERS).0 - Buffer::of_workspace(0).0,
        )
    }

    fn move_address(&self, address: &mut Address) {
        if let Address::Workspace { buffer, offset, .. } = address {
            let (number, moved) = (buffer.number(), self.moved(*buffer));
            (*buffer, *offset) = (moved, moved.number() * self.stride + *offset - number * self.bytes);
        }
    }
}

impl<S: Sink> Sink for Seated<'_, S> {
    fn push(&mut self, task: &Task, tables: &Tables) {
        let ([source, target], mut task) = (Seat::buffers(self.seat.number), *task);
        let packing = Buffer::of_workspace(PROGRAM_BUFFERS + usize::from(2 * Seat::COUNT + self.seat.stream));
        let reads_source = matches!(task.work, Work::Copy { from: (Address::Caller { .. }, _), .. });
        for (at, access) in task.accesses.iter_mut().enumerate() {
            *access = match access.buffer {
                Buffer::INPUTS if at == 0 && reads_source => source.read(),
                Buffer::INPUTS => *access,
                // All tasks that write the target stand in one queue.
                Buffer::OUTPUT | Buffer::DEVICE_OUTPUT => Access { buffer: target, mode: Mode::Read },
                buffer if buffer == Buffer::packing(Operand::A) => Access { buffer: packing, ..*access },
                buffer => Access { buffer: self.moved(buffer), ..*access },
            };
        }
        match &mut task.work {
            Work::Copy { from, to, .. } => [&mut from.0, &mut to.0].into_iter().for_each(|end| self.move_address(end)),
            Work::Send { message, from: address, .. } | Work::Receive { message, to: address, .. } => {
                message.stream = self.seat.stream;
                self.move_address(address);
            }
            Work::Scale { .. } => task.queue = Queue::Copies(Operand::A),
            _ => {}
        }
        self.sink.push(&Task { seat: self.seat.number, stream: self.seat.stream, ..task }, tables);
    }

    fn flush(&mut self, tables: &Tables) {
        self.sink.flush(tables);
    }

    fn is_alone(&self) -> bool {
        false
    }

    /// The tables stay with the seat.
    fn end(&mut self, _: &Tables) {}
}
