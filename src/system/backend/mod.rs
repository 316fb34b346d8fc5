//! Where local work is done: on the rank's cores, or on a GPU.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;

use num_complex::Complex64;

use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::error::Result;
use crate::data::layout::{Stairs, Triangle, Uplo};
use crate::data::pack::Move;
use crate::data::scalar::{Kind, Op};
use crate::data::view::Array;
use crate::planning::plan::{Arena, Place};
use crate::planning::schedule::{Address, Buffer, Task};
use cpu::{Apply, Block, Cpu};

/// Lets open transfers advance. A back end calls it whenever it has time or has to wait.
pub(crate) type Poll<'a> = &'a mut dyn FnMut();

/// `c = alpha * op(a) * op(b) + beta * c` on local arrays. No size is zero. With `beta = 0`, `c` is not read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gemm {
    pub kind: Kind,
    pub ops: [Op; 2],
    /// m, n and k.
    pub sizes: [usize; 3],
    pub alpha: Complex64,
    pub beta: Complex64,
    /// A, B and C.
    pub arrays: [Array; 3],
}

impl Gemm {
    /// The part of this product that covers `range` of m (0), n (1) or k (2). Later parts of k add to the first.
    pub fn part(&self, dim: usize, range: std::ops::Range<usize>) -> Gemm {
        let (mut part, mut start) = (*self, [0; 3]);
        (start[dim], part.sizes[dim]) = (range.start, range.len());
        let [i, j, l] = start;
        let origins = [self.ops[0].orient([i, l]), self.ops[1].orient([l, j]), [i, j]];
        part.arrays = [0, 1, 2].map(|x| self.arrays[x].at(origins[x], self.kind.bytes()));
        if l > 0 {
            part.beta = Complex64::ONE;
        }
        part
    }
}

/// A task for a GPU, with its addresses resolved. No shape is empty.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum Order<'a> {
    /// With a triangle, B is A, and the rest of C is left alone.
    Multiply(Gemm, Option<Uplo>),
    /// It has no mask, but may be kept to stairs in its target. The addresses say what its source and its target are.
    Copy(Move<'a>, [Address; 2], Option<Stairs<'a>>),
    /// A factor of zero overwrites.
    Scale { kind: Kind, target: Array, shape: [usize; 2], factor: Complex64, stairs: Option<Stairs<'a>> },
    /// As [`Cpu::apply`].
    Apply(Apply, (Block, Triangle), Block),
    /// `to = from + op(from)`, but with the diagonal of `from`.
    Mirror { kind: Kind, op: Op, from: Array, to: Array, order: usize },
}

/// What a GPU needs of its host while it stages.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Host<'a> {
    pub poll: Poll<'a>,
    pub cpu: &'a mut Cpu,
}

/// A GPU during one call. Its tasks run in the background. Once a method has failed, it has let go of all earlier tasks.
pub(crate) trait Offloader {
    /// How its memory is used, and where that starts.
    fn arena(&self) -> (Arena, *mut u8);

    /// Where the operands of a call lie.
    fn places(&self, call: &Call) -> Result<PerOperand<Place>>;

    /// Starts a task that is ready. Unless this fails, each of its buffers will be among the [`freed`](Self::freed).
    ///
    /// # Safety
    /// The arrays are valid, in the places that the task names, until then.
    unsafe fn start(&mut self, task: &Task, order: &Order, host: &mut Host) -> Result<()>;

    /// Stages for a while, and looks for tasks that have ended. Says whether it got anywhere.
    fn advance(&mut self, host: &mut Host) -> Result<bool>;

    /// The buffers that tasks have let go of. The caller takes them out.
    fn freed(&mut self) -> &mut Vec<Buffer>;

    /// Whether some buffer is still to be freed.
    fn is_busy(&self) -> bool;

    /// Whether something is still to be staged.
    fn is_staging(&self) -> bool;

    /// Ends a call, failed or not. Afterwards nothing is in flight and no address is remembered.
    fn finish(&mut self) -> Result<()>;
}
