//! The instructions that a schedule is made of. They name no address, only places.

use crate::dims::{Operand, PerDim, PerOperand};
use crate::pack::Numbering;
use crate::transport::{Group, Message};

/// A range of the schedule's spans, which stands for `len` rows or columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Indices {
    pub first: u32,
    pub end: u32,
    pub len: usize,
}

/// A column-major array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In the workspace, `offset` bytes from its start.
    Work { offset: usize, ld: usize },
    /// In the caller's memory: this rank's local block number `array`, from the local element `origin` on.
    Caller { operand: Operand, array: usize, origin: [usize; 2] },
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
    /// Counts from 0 within a call.
    pub step: usize,
    pub tiles: PerOperand<Place>,
    /// The positions at which its blocks of m, n and k start, and their lengths.
    pub start: PerDim<usize>,
    pub size: PerDim<usize>,
    pub blend: Blend,
    /// It is the first, or the last, term of its C tile.
    pub first: bool,
    pub last: bool,
    /// Transfers are under way, and need polling.
    pub overlapped: bool,
}

/// If the call has a triangle, steps read and write only the caller's elements within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Moves rows × columns of an operand, as it is stored.
    Copy {
        indices: [Indices; 2],
        from: (Place, Numbering),
        to: (Place, Numbering),
        blend: Blend,
    },
    /// Sends the bytes that start `skip` bytes into an array.
    Send {
        message: Message,
        from: Place,
        skip: usize,
    },
    Receive {
        message: Message,
        offset: usize,
    },
    Wait(Group),
    Multiply(Multiply),
    /// Multiplies an array by the call's beta, or sets it to zero.
    Scale {
        target: Place,
        shape: [usize; 2],
        zero: bool,
    },
    /// Adds `len` elements of the workspace to others.
    Sum {
        from: usize,
        to: usize,
        len: usize,
    },
    /// Waits until the products up to this step have read their A and B tiles.
    ReleaseInputs(usize),
    /// Waits until the C tiles that ended with products up to this step are in host memory.
    Collect(usize),
}
