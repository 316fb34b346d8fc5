//! The local kernels for diagonal blocks: faer's triangular solve, triangular products and Cholesky factorisation.

use cogemm_kernels as kernels;
use num_complex::Complex64;

use super::Cpu;
use super::builtin::{block, element};
use crate::index::Span;
use crate::layout::{Triangle, Uplo};
use crate::pack::{Move, Numbering};
use crate::scalar::{Kind, Op};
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
    fn unconjugated(&self) -> kernels::Block {
        kernels::Block { conjugated: false, ..block(self.array, self.op, self.op.orient(self.shape)) }
    }

    /// A triangle of this block, as it must be taken in an equation for the unconjugated `other`.
    fn beside(&self, triangle: Triangle, other: &Block) -> kernels::Block {
        let conjugated = (self.op == Op::ConjTranspose) != (other.op == Op::ConjTranspose);
        let part = kernels::Part::Triangle { upper: triangle.uplo == Uplo::Upper, diagonal: !triangle.strict };
        kernels::Block { conjugated, part, ..self.unconjugated() }
    }

    /// The operations of applying a triangle to it.
    fn flops(&self) -> f64 {
        let [rows, cols] = self.op.orient(self.shape).map(|len| len as f64);
        rows * rows * cols
    }
}

/// In all these kernels the blocks are valid host memory and do not overlap, and [`Cpu::prepare`] has made faer
/// ready. Only `triangle` of `t` is read, and a strict one has a unit diagonal.
impl Cpu {
    /// `b := t⁻¹ b`
    pub unsafe fn solve(&mut self, (t, triangle): (Block, Triangle), b: Block) {
        // SAFETY: the caller's promise.
        unsafe {
            kernels::solve(element(b.kind), t.beside(triangle, &b), b.unconjugated(), self.warm_workers(b.flops()))
        }
    }

    /// `b := t b`, a few columns at a time by way of `spare`, which has as many rows and the same operation.
    pub unsafe fn multiply_in_place(&mut self, (t, triangle): (Block, Triangle), b: Block, spare: Block) {
        let ([rows, width], most) = (b.op.orient(b.shape), b.op.orient(spare.shape)[1]);
        for start in (0..width).step_by(most) {
            let shape = b.op.orient([rows, most.min(width - start)]);
            let (panel, old) = (
                Block { array: b.array.at(b.op.orient([0, start]), b.kind.bytes()), shape, ..b },
                Block { shape, ..spare },
            );
            let (spans, blocks) = (
                shape.map(|len| [Span::run(0, 0, len)]),
                [t.beside(triangle, &b), old.unconjugated(), panel.unconjugated()],
            );
            // SAFETY: the caller's promise.
            unsafe {
                Move::copy(
                    b.kind,
                    [&spans[0], &spans[1]],
                    (panel.array, Numbering::Tile),
                    (old.array, Numbering::Tile),
                )
                .run(0..usize::MAX);
                kernels::multiply(element(b.kind), Complex64::ONE, blocks, false, self.warm_workers(panel.flops()));
            }
        }
    }

    /// `a := l` in the lower triangle, where `a = l lᴴ`. Otherwise the order of the first minor that is not positive definite.
    pub unsafe fn cholesky(&mut self, a: Block) -> Option<usize> {
        // SAFETY: the caller's promise.
        unsafe { kernels::cholesky(element(a.kind), a.unconjugated()) }
    }
}
