//! The instructions that a schedule is made of. They name no address, only places.

use crate::pack::Numbering;
use crate::plan::Operand;

/// A range of the schedule's spans, which stands for `len` rows or columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Indices {
    pub first: u32,
    pub end: u32,
    pub len: usize,
}

/// Rows × columns of an operand, as it is stored.
pub(crate) type Piece = [Indices; 2];

pub(crate) fn elements(piece: &Piece) -> usize {
    piece[0].len * piece[1].len
}

/// A column-major array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// In the workspace, `offset` bytes from its start.
    Work { offset: usize, ld: usize },
    /// In the caller's memory: one of this rank's cells, from the local element `origin` on.
    Caller { operand: Operand, cell: usize, origin: [usize; 2] },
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

/// Transfers that are waited for together.
pub(crate) type Group = usize;

/// Messages of one sender, receiver and tag match in the order of their steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub peer: usize,
    pub tag: u8,
    pub group: Group,
    /// In bytes: from the start of the workspace, or of the piece on offer.
    pub offset: usize,
    pub bytes: usize,
}

/// One local product: `c = alpha * op(a) * op(b)`, blended into `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Multiply {
    /// Counts from 0 within a call.
    pub step: usize,
    pub tiles: [Place; 3],
    /// The slots of m, n and k that it covers.
    pub slots: [usize; 3],
    pub sizes: [usize; 3],
    pub blend: Blend,
    /// It is the first, or the last, term of its C tile.
    pub first: bool,
    pub last: bool,
    /// Transfers are under way, and need polling.
    pub overlapped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Copy {
        piece: Piece,
        from: (Place, Numbering),
        to: (Place, Numbering),
        blend: Blend,
    },
    /// Makes a piece of the caller's data contiguous for the `SendOffered` steps that follow.
    /// It is packed at `offset`, unless it is contiguous where it is.
    Offer {
        piece: Piece,
        from: Place,
        offset: usize,
    },
    SendOffered(Message),
    Send(Message),
    Receive(Message),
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
