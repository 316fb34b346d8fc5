//! The tasks that a schedule is made of. Each says what to do, which buffers that uses, and in which queue it stands.
//!
//! A schedule has no waits for messages. A task starts when those before it in its queue have started, and all
//! earlier tasks that use one of its buffers in another way have ended. A transfer ends when MPI says so.
//!
//! A task that has an address on the device is the GPU's, and runs in the background too: an upload is a copy to there.
//! It lets go of [a buffer that only the GPU uses](Buffer::on_device) as soon as it is queued, since the GPU keeps
//! those uses in order by itself, and of its other buffers when it has ended.

use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::layout::Uplo;
use crate::data::pack::Numbering;
use crate::planning::plan::Place;

/// A range of the schedule's spans, which stands for `len` rows or columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Indices {
    pub first: u32,
    pub end: u32,
    pub len: usize,
}

/// The name of some memory whose uses are kept in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Buffer(pub u32);

impl Buffer {
    /// The caller's A and B. They are only read, so no task ever waits for them.
    pub const INPUTS: Buffer = Buffer(0);
    /// The caller's C.
    pub const OUTPUT: Buffer = Buffer(1);
    /// No memory: through it, receives wait for a place in the queue of products.
    pub const PACE: Buffer = Buffer(2);

    /// The caller's C, if it lies on the device.
    pub const DEVICE_OUTPUT: Buffer = Buffer(3);

    /// No memory: through it, the sends of A or B wait until the GPU has packed them.
    pub fn packing(operand: Operand) -> Buffer {
        Buffer(4 + operand as u32)
    }

    /// A buffer of the workspace, by its number there.
    pub fn of_workspace(number: usize) -> Buffer {
        Buffer(u32::try_from(8 + 4 * number).expect("a workspace has fewer than 2³⁰ buffers"))
    }

    /// Its number in the workspace.
    pub fn number(self) -> usize {
        (self.0 as usize - 8) / 4
    }

    /// A slot of the arena, by its number there.
    pub fn of_slot(number: usize) -> Buffer {
        Buffer(Buffer::of_workspace(number).0 + 3)
    }

    /// The twin in the arena of this buffer of the workspace.
    pub fn twin(self) -> Buffer {
        Buffer(self.0 + 2)
    }

    /// Whether it lies on the device and MPI never sees it.
    pub fn on_device(self) -> bool {
        self == Buffer::DEVICE_OUTPUT || self.0 >= 8 && self.0 % 4 >= 2
    }

    /// Of a relayed tile in this buffer, the slice that this rank exchanges with the owners.
    pub fn slice(self) -> Buffer {
        Buffer(self.0 + 1)
    }

    pub const fn read(self) -> Access {
        Access { buffer: self, mode: Mode::Read }
    }

    pub const fn part(self) -> Access {
        Access { buffer: self, mode: Mode::Part }
    }

    pub const fn write(self) -> Access {
        Access { buffer: self, mode: Mode::Write }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Beside other readers.
    #[default]
    Read,
    /// Beside other tasks in this mode. Those that touch the same bytes stand in one queue, and only the last is a transfer.
    Part,
    /// Alone.
    Write,
}

impl Mode {
    pub fn excludes(self, other: Mode) -> bool {
        self != other || self == Mode::Write
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    pub buffer: Buffer,
    pub mode: Mode,
}

/// Tasks of one queue start in order. Messages with the same direction and tag stand in one queue, so they match in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    /// The second hop of relayed tiles.
    Relay(Operand),
    /// The transfers of this rank's own tiles.
    Tiles(Operand),
    /// The transfers that it makes as an owner.
    Owner(Operand),
    /// Unpacking, and adding into C.
    Copies(Operand),
    Products,
}

/// The sums of a program that may be under way side by side.
pub(crate) const STREAMS: usize = 6;
/// The queues of all streams. A product has one stream, and a program's sums have only A.
pub(crate) const QUEUES: usize = 4 * STREAMS + 2;

/// Where a column-major array starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// In a buffer of ours, `offset` bytes from the start of the workspace; or on the device, of the arena.
    Workspace { place: Place, buffer: Buffer, offset: usize, ld: usize },
    /// In the caller's memory: this rank's local block number `array`, from the local element `origin` on.
    Caller { place: Place, operand: Operand, array: usize, origin: [usize; 2] },
}

impl Address {
    #[inline]
    pub fn place(&self) -> Place {
        let (Address::Workspace { place, .. } | Address::Caller { place, .. }) = *self;
        place
    }

    /// The array that starts at one of its elements, which have `element` bytes.
    pub fn at(mut self, [row, col]: [usize; 2], element: usize) -> Address {
        match &mut self {
            Address::Workspace { offset, ld, .. } => *offset += (col * *ld + row) * element,
            Address::Caller { origin, .. } => *origin = [origin[0] + row, origin[1] + col],
        }
        self
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        match *self {
            Address::Workspace { buffer, .. } => buffer,
            Address::Caller { operand: Operand::C, place: Place::Device, .. } => Buffer::DEVICE_OUTPUT,
            Address::Caller { operand: Operand::C, .. } => Buffer::OUTPUT,
            Address::Caller { .. } => Buffer::INPUTS,
        }
    }
}

/// How a value meets what its target holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blend {
    Replace,
    Add,
    /// The target is first multiplied by the call's beta.
    Beta,
    /// As `Beta`, and the value gets the call's alpha and operation. This ends a redistribution.
    Transform,
}

/// One local product: `c = alpha * op(a) * op(b)`, blended into `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Multiply {
    pub tiles: PerOperand<Address>,
    /// The positions at which its blocks of m, n and k start, and their lengths.
    pub start: PerDim<usize>,
    pub size: PerDim<usize>,
    pub blend: Blend,
    /// B is A, and only this triangle of the tile is computed. Only a GPU gets these.
    pub half: Option<Uplo>,
    /// The schedule has transfers that may run beside it. That does not depend on timing, so the bits do not either.
    pub overlapped: bool,
}

/// If the call has a triangle, tasks read and write only the caller's elements within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// Moves rows × columns of an operand, as it is stored.
    Copy {
        indices: [Indices; 2],
        from: (Address, Numbering),
        to: (Address, Numbering),
        blend: Blend,
    },
    /// Sends the bytes that start `skip` bytes into an array.
    Send {
        message: Message,
        from: Address,
        skip: usize,
    },
    /// Receives them, into a buffer of ours or a program's dense target.
    Receive {
        message: Message,
        to: Address,
        skip: usize,
    },
    Multiply(Multiply),
    /// Makes a whole square from one that has its lower triangle, and zeros above. Both are on the device.
    Mirror {
        from: Address,
        to: Address,
        order: usize,
    },
    /// Multiplies an array by the call's beta, or sets it to zero.
    Scale {
        target: Address,
        shape: [usize; 2],
        zero: bool,
    },
    /// The local kernel of a program's operation.
    Kernel,
    /// Nothing. It holds up its queue until its buffers are free.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub work: Work,
    pub queue: Queue,
    /// Filled up with reads of [`Buffer::INPUTS`]. A transfer has at most two others.
    pub accesses: [Access; 3],
    /// In a program, as in its [`Seat`](super::Seat). Otherwise 0.
    pub seat: u8,
    pub stream: u8,
}

impl Task {
    #[inline(always)]
    pub fn new<const N: usize>(queue: Queue, accesses: [Access; N], work: Work) -> Task {
        Task {
            work,
            queue,
            seat: 0,
            stream: 0,
            accesses: std::array::from_fn(|at| accesses.get(at).copied().unwrap_or(Buffer::INPUTS.read())),
        }
    }

    /// A copy into the caller's C is alone there, which keeps the order of its terms.
    #[inline(always)]
    pub fn copy(
        queue: Queue,
        indices: [Indices; 2],
        from: (Address, Numbering),
        to: (Address, Numbering),
        blend: Blend,
    ) -> Task {
        let target = if matches!(to.0, Address::Caller { .. }) { to.0.buffer().write() } else { to.0.buffer().part() };
        Task::new(queue, [from.0.buffer().read(), target], Work::Copy { indices, from, to, blend })
    }

    #[inline(always)]
    pub fn multiply(multiply: Multiply) -> Task {
        let [a, b, c] = multiply.tiles.0.each_ref().map(Address::buffer);
        Task::new(Queue::Products, [a.read(), b.read(), c.write()], Work::Multiply(multiply))
    }

    /// The number of its queue. Of several tasks that are ready, that with the lowest starts: other ranks wait for those.
    #[inline]
    pub fn queue_number(&self) -> usize {
        let first = match self.queue {
            Queue::Relay(x) => x as usize,
            Queue::Tiles(x) => STREAMS + x as usize,
            Queue::Owner(x) => 2 * STREAMS + x as usize,
            Queue::Copies(x) => 3 * STREAMS + x as usize,
            Queue::Products => 4 * STREAMS,
        };
        first + usize::from(self.stream)
    }

    /// Whether it is a product of a program that no other rank waits for.
    #[cfg(feature = "cuda")]
    pub fn can_be_put_off(&self) -> bool {
        self.queue == Queue::Products && self.stream > 0
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.work, Work::Send { .. } | Work::Receive { .. })
    }

    /// Whether the GPU does it.
    #[inline]
    pub fn is_offloaded(&self) -> bool {
        match &self.work {
            Work::Copy { from, to, .. } => from.0.place() == Place::Device || to.0.place() == Place::Device,
            Work::Multiply(Multiply { tiles: PerOperand([.., target]), .. })
            | Work::Scale { target, .. }
            | Work::Mirror { to: target, .. } => target.place() == Place::Device,
            Work::Send { .. } | Work::Receive { .. } | Work::Kernel | Work::Fence => false,
        }
    }

    /// Whether it is a product that keeps the rank's cores until it ends.
    #[inline]
    pub fn is_long(&self) -> bool {
        matches!(self.work, Work::Multiply(_)) && !self.is_offloaded()
    }
}

/// Messages of one sender, receiver and tag match in the order in which they are started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub peer: usize,
    pub operand: Operand,
    /// It runs within a relay group, rather than to or from an owner.
    pub relayed: bool,
    pub stream: u8,
    pub bytes: usize,
}

impl Message {
    pub fn tag(&self) -> u8 {
        2 * (self.operand as u8 + self.stream) + u8::from(self.relayed)
    }
}
