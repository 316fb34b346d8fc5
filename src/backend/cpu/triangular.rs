//! The local kernels for diagonal blocks: faer's triangular solve, triangular product and Cholesky factorisation.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul_with_conj};
use faer::linalg::triangular_solve as solve;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, Par};
use num_complex::Complex64;

use super::{Cpu, PARALLEL_FLOPS};
use crate::layout::{Triangle, Uplo};
use crate::scalar::{Kind, Op, Scalar, with_kind};
use crate::view::Array;

/// A local array of `shape` as it is stored, with the operation through which it is seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub kind: Kind,
    pub array: Array,
    pub shape: [usize; 2],
    pub op: Op,
}

impl Block {
    /// The block after any transposition, but not conjugated.
    ///
    /// # Safety
    /// The array is host memory of type `T`, which nothing else uses for `'a`.
    unsafe fn view<'a, T>(&self) -> MatMut<'a, T> {
        let ([rows, cols], [down, across]) = (self.op.orient(self.shape), self.op.orient([1, self.array.ld as isize]));
        // SAFETY: the caller's promise.
        unsafe { MatMut::from_raw_parts_mut(self.array.ptr.cast(), rows, cols, down, across) }
    }

    /// How this block must be taken in an equation for the unconjugated `other`.
    fn conj_beside(&self, other: &Block) -> Conj {
        if (self.op == Op::ConjTranspose) == (other.op == Op::ConjTranspose) { Conj::No } else { Conj::Yes }
    }
}

/// In all three kernels the blocks are valid host memory and do not overlap. Only `triangle` of `t` is read,
/// and a strict one has a unit diagonal.
impl Cpu {
    /// Runs a kernel on the workers if it has this many multiply-adds to share.
    fn share(&mut self, terms: usize, kernel: impl FnOnce(Par) + Send) {
        match if 2.0 * terms as f64 >= PARALLEL_FLOPS { self.workers() } else { None } {
            Some(pool) => pool.install(|| kernel(Par::rayon(pool.current_num_threads()))),
            None => kernel(Par::Seq),
        }
    }

    /// `b := t⁻¹ b`
    pub unsafe fn solve(&mut self, (t, triangle): (Block, Triangle), b: Block) {
        with_kind!(b.kind, T => {
            // SAFETY: the caller's promise.
            let (factor, sides, conj) = unsafe { (t.view::<T>(), b.view::<T>(), t.conj_beside(&b)) };
            self.share(factor.nrows() * b.shape[0] * b.shape[1] / 2, |par| match (triangle.uplo, triangle.strict) {
                (Uplo::Lower, false) => solve::solve_lower_triangular_in_place_with_conj(factor.rb(), conj, sides, par),
                (Uplo::Upper, false) => solve::solve_upper_triangular_in_place_with_conj(factor.rb(), conj, sides, par),
                (Uplo::Lower, true) => solve::solve_unit_lower_triangular_in_place_with_conj(factor.rb(), conj, sides, par),
                (Uplo::Upper, true) => solve::solve_unit_upper_triangular_in_place_with_conj(factor.rb(), conj, sides, par),
            })
        });
    }

    /// `b := t b`, a few columns at a time by way of `spare`, which has as many rows.
    pub unsafe fn multiply_in_place(&mut self, (t, triangle): (Block, Triangle), b: Block, spare: Block) {
        let structure = match (triangle.uplo, triangle.strict) {
            (Uplo::Lower, false) => BlockStructure::TriangularLower,
            (Uplo::Upper, false) => BlockStructure::TriangularUpper,
            (Uplo::Lower, true) => BlockStructure::UnitTriangularLower,
            (Uplo::Upper, true) => BlockStructure::UnitTriangularUpper,
        };
        with_kind!(b.kind, T => {
            // SAFETY: the caller's promise.
            let (factor, mut sides, mut spare, conj) = unsafe { (t.view::<T>(), b.view::<T>(), spare.view::<T>(), t.conj_beside(&b)) };
            let (whole, one) = (BlockStructure::Rectangular, T::narrow(Complex64::ONE));
            self.share(factor.nrows() * b.shape[0] * b.shape[1] / 2, |par| {
                for start in (0..sides.ncols()).step_by(spare.ncols()) {
                    let width = spare.ncols().min(sides.ncols() - start);
                    let (panel, mut old) = (sides.rb_mut().subcols_mut(start, width), spare.rb_mut().subcols_mut(0, width));
                    old.copy_from(panel.rb());
                    matmul_with_conj(panel, whole, Accum::Replace, factor.rb(), structure, conj, old.rb(), whole, Conj::No, one, par);
                }
            })
        });
    }

    /// `a := l` in the lower triangle, where `a = l lᴴ`. Otherwise the order of the first minor that is not positive definite.
    pub unsafe fn cholesky(&mut self, a: Block) -> Option<usize> {
        with_kind!(a.kind, T => {
            let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(a.shape[0], Par::Seq, Default::default()));
            // SAFETY: the caller's promise.
            let outcome = cholesky_in_place(unsafe { a.view::<T>() }, Default::default(), Par::Seq, MemStack::new(&mut memory), Default::default());
            outcome.err().map(|LltError::NonPositivePivot { index }| index + 1)
        })
    }
}
