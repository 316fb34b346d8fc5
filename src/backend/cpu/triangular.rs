//! The local kernels for diagonal blocks: faer's triangular solve, triangular products and Cholesky factorisation.

use std::ops::Range;

use cogemm_kernels as kernels;
use num_complex::Complex64;

use super::Cpu;
use super::builtin::{block, element};
use crate::backend::Gemm;
use crate::index::Span;
use crate::layout::{Triangle, Uplo};
use crate::pack::{Move, Numbering};
use crate::scalar::{Kind, Op};
use crate::view::Array;

/// A triangle of up to this order goes to faer whole.
pub(crate) const TRIANGLE_LEAF: usize = 64;
/// A larger one is cut at a multiple of this, which the tiles of most GEMM kernels divide.
const GRAIN: usize = 24;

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

    /// Some rows and columns, in the indices after its operation.
    fn part(&self, rows: &Range<usize>, cols: &Range<usize>) -> Block {
        let array = self.array.at(self.op.orient([rows.start, cols.start]), self.kind.bytes());
        Block { array, shape: self.op.orient([rows.len(), cols.len()]), ..*self }
    }

    /// The operations of applying a triangle to it.
    fn flops(&self) -> f64 {
        let [rows, cols] = self.op.orient(self.shape).map(|len| len as f64);
        rows * rows * cols
    }
}

/// `c := c + alpha a b`, for a real `alpha`. `b` and `c` have one operation, and `a` has the same or none.
fn update(alpha: Complex64, [a, b, c]: [Block; 3]) -> Gemm {
    let (ops, inputs) = match c.op {
        Op::Plain => ([a.op, Op::Plain], [a, b]),
        mirror => ([Op::Plain, if a.op.transposes() { Op::Plain } else { mirror }], [b, a]),
    };
    let (sizes, arrays) =
        ([c.shape[0], c.shape[1], a.op.orient(a.shape)[1]], [inputs[0].array, inputs[1].array, c.array]);
    Gemm { kind: c.kind, ops, sizes, alpha, beta: Complex64::ONE, arrays }
}

/// In all these kernels the blocks are valid host memory and do not overlap, and [`Cpu::prepare`] has made faer
/// ready. Only `triangle` of `t` is read, and a strict one has a unit diagonal.
impl Cpu {
    /// `b := t b` if there is a `spare` block for [`Cpu::multiply_in_place`], and otherwise `b := t⁻¹ b`.
    /// A large `t` is halved, so that most of the work goes to the rank's GEMM.
    pub unsafe fn apply(&mut self, (t, triangle): (Block, Triangle), b: Block, spare: Option<Block>) {
        let [order, width] = b.op.orient(b.shape);
        // SAFETY: parts of valid blocks are valid.
        unsafe {
            if order <= TRIANGLE_LEAF {
                return match spare {
                    Some(spare) => self.multiply_in_place((t, triangle), b, spare),
                    None => self.solve((t, triangle), b),
                };
            }
            let middle = (order / 2).next_multiple_of(GRAIN);
            let [one, two] =
                if triangle.uplo == Uplo::Lower { [0..middle, middle..order] } else { [middle..order, 0..middle] };
            let halves = [&one, &two].map(|half| (t.part(half, half), b.part(half, &(0..width))));
            let [first, last] = if spare.is_some() { [halves[1], halves[0]] } else { halves };
            let alpha = if spare.is_some() { Complex64::ONE } else { -Complex64::ONE };
            self.apply((first.0, triangle), first.1, spare);
            self.gemm(&update(alpha, [t.part(&two, &one), halves[0].1, halves[1].1]));
            self.apply((last.0, triangle), last.1, spare);
        }
    }

    /// `b := t⁻¹ b`
    unsafe fn solve(&mut self, (t, triangle): (Block, Triangle), b: Block) {
        // SAFETY: the caller's promise.
        unsafe {
            kernels::solve(element(b.kind), t.beside(triangle, &b), b.unconjugated(), self.warm_workers(b.flops()))
        }
    }

    /// `b := t b`, a few columns at a time by way of `spare`, which has as many rows or more, and the same operation.
    unsafe fn multiply_in_place(&mut self, (t, triangle): (Block, Triangle), b: Block, spare: Block) {
        let ([rows, width], most) = (b.op.orient(b.shape), b.op.orient(spare.shape)[1]);
        for start in (0..width).step_by(most) {
            let panel = b.part(&(0..rows), &(start..width.min(start + most)));
            let old = Block { shape: panel.shape, ..spare };
            let (spans, blocks) = (
                panel.shape.map(|len| [Span::run(0, 0, len)]),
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
