//! Where local products are computed: on the CPU, or on a GPU.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;

use num_complex::Complex64;

use crate::data::error::Result;
use crate::data::index::overlap;
use crate::data::layout::Stairs;
use crate::data::pack::Move;
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Array, Location};

/// Lets open transfers advance. A back end calls it whenever it has time or has to wait.
pub(crate) type Poll<'a> = &'a mut dyn FnMut();

/// Whose memory an array lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    Workspace,
    Caller(Location),
}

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

/// One step of a schedule. The terms of a C tile come one after another, and all but the first have `beta = 1`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "the CPU needs only the product itself"))]
pub(crate) struct Job {
    pub gemm: Gemm,
    pub memory: [Memory; 3],
    /// Increases through a call, perhaps with gaps.
    pub step: usize,
    /// Where its blocks of m, n and k start. Within a call, equal blocks mean equal tiles of A and B.
    pub blocks: [usize; 3],
    /// It is the first, or the last, term of its C tile.
    pub first: bool,
    pub last: bool,
    /// Transfers may be under way.
    pub overlapped: bool,
    /// It is a small block along the diagonal of C. Only the CPU gets these.
    pub diagonal: bool,
}

/// The unsafe methods take raw arrays, which must be valid for the shapes given until the work has
/// been waited for. Once a method has failed, only `finish` is called.
pub(crate) trait Backend {
    /// Starts a product. It may still be running on return.
    unsafe fn multiply(&mut self, job: &Job, poll: Poll) -> Result<()>;

    /// Waits until the jobs up to `step` have read their A and B tiles from the workspace.
    fn release_inputs(&mut self, _step: usize, _poll: Poll) -> Result<()> {
        Ok(())
    }

    /// Waits until the C tiles whose last job was at or before `step` are in their arrays.
    fn collect(&mut self, _step: usize, _poll: Poll) -> Result<()> {
        Ok(())
    }

    /// Packs, unpacks or adds, between the two `memory`s. It is complete on return.
    unsafe fn copy(&mut self, job: &Move, memory: [Memory; 2], poll: Option<Poll>) -> Result<()>;

    /// Multiplies an array by `factor`; zero overwrites. It is complete on return.
    unsafe fn scale(
        &mut self,
        kind: Kind,
        array: Array,
        memory: Memory,
        shape: [usize; 2],
        factor: Complex64,
    ) -> Result<()>;

    /// [`Backend::scale`], for only the elements within `stairs` if there are any.
    unsafe fn scale_within(
        &mut self,
        kind: Kind,
        (array, memory): (Array, Memory),
        shape: [usize; 2],
        stairs: Option<Stairs>,
        factor: Complex64,
    ) -> Result<()> {
        // SAFETY: the caller's promise, which covers parts of columns too.
        unsafe {
            let Some(stairs) = stairs else { return self.scale(kind, array, memory, shape, factor) };
            let columns = (0..shape[1]).map(|col| (overlap(&stairs.rows(col), &(0..shape[0])), col));
            columns.filter(|(rows, _)| !rows.is_empty()).try_for_each(|(rows, col)| {
                self.scale(kind, array.at([rows.start, col], kind.bytes()), memory, [rows.len(), 1], factor)
            })
        }
    }

    /// Ends a call, failed or not. Afterwards nothing is in flight and no address is remembered.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
