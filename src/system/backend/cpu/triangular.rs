//! The local work on diagonal blocks. The leaves need no buffer, and the products between them are the rank's own.

use std::ops::Range;

use cogemm_kernels::{self as kernels, Leaf};
use num_complex::Complex64;
use rayon::prelude::*;

use super::builtin::{block, element};
use super::{Cpu, PARALLEL_FLOPS};
use crate::data::index::even_part;
use crate::data::layout::{Triangle, Uplo};
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Array, View};
use crate::system::backend::Gemm;

/// The largest triangle that is changed [in place](Block::transform).
pub(crate) const LARGEST_TRANSFORM: usize = kernels::LARGEST_LEAF;
/// A triangle of up to this order is applied by one leaf.
const TRIANGLE_LEAF: usize = 64;
/// A larger one is cut at a multiple of this, which the tiles of most GEMM kernels divide.
const GRAIN: usize = 24;
/// Threads share right-hand sides in groups of this many, which fill the vectors and the cache lines.
const GROUP: usize = 16;

/// What a triangle `t` does to right-hand sides `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Apply {
    /// `b := t b`
    Multiply,
    /// `b := t⁻¹ b`
    Solve,
}

/// What a triangle `t` is replaced by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transform {
    /// The `x` for which `x t − 1` is small.
    Inverse,
    /// `l`, where `t` is the lower triangle of `l lᴴ`.
    Cholesky,
    /// The lower triangle of `tᴴ t`, for a lower `t`.
    Gram,
}

/// A local array of `shape` as it is stored, with the operation through which it is seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub kind: Kind,
    pub array: Array,
    pub shape: [usize; 2],
    pub op: Op,
}

// SAFETY: a `Block` is only an address; whoever uses it answers for the accesses.
unsafe impl Sync for Block {}

impl Block {
    /// This rank's local blocks of a view.
    pub fn of(kind: Kind, view: &View) -> impl Iterator<Item = Block> {
        view.blocks().map(move |(cell, array)| Block { kind, array, shape: view.layout.cell_shape(cell), op: view.op })
    }

    fn for_kernels(&self) -> kernels::Block {
        block(self.array, self.op, self.op.orient(self.shape))
    }

    /// Some rows and columns, in the indices after its operation.
    fn part(&self, rows: &Range<usize>, cols: &Range<usize>) -> Block {
        let array = self.array.at(self.op.orient([rows.start, cols.start]), self.kind.bytes());
        Block { array, shape: self.op.orient([rows.len(), cols.len()]), ..*self }
    }

    /// # Safety
    /// As for [`kernels::run_leaf`].
    unsafe fn run(&self, leaf: Leaf, triangle: Triangle) -> Option<usize> {
        let triangle = kernels::Triangle { upper: triangle.uplo == Uplo::Upper, unit: triangle.strict };
        // SAFETY: the caller's promise.
        unsafe { kernels::run_leaf(element(self.kind), leaf, self.for_kernels(), triangle) }
    }

    /// Replaces a triangle of an order up to [`LARGEST_TRANSFORM`]; a strict one has a unit diagonal. If a
    /// factorisation fails, this is the order of the first minor that is not positive definite.
    ///
    /// # Safety
    /// The triangle is valid host memory.
    pub unsafe fn transform(&self, transform: Transform, triangle: Triangle) -> Option<usize> {
        let leaf = match transform {
            Transform::Inverse => Leaf::Invert,
            Transform::Cholesky => Leaf::Cholesky,
            Transform::Gram => Leaf::Gram,
        };
        // SAFETY: the caller's promise.
        unsafe { self.run(leaf, triangle) }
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

impl Cpu {
    /// Replaces the lower triangle of `a` by its Cholesky factor, and the rest by numbers of no meaning. If that fails,
    /// this is the order of the first minor that is not positive definite, and the rows above its last are right.
    ///
    /// # Safety
    /// The block is valid host memory, and all of it holds finite numbers or the matrix's own.
    pub unsafe fn factorise(&mut self, a: Block) -> Option<usize> {
        let (order, lower) = (a.shape[0], Triangle::of(Uplo::Lower));
        let middle = (order / 2).next_multiple_of(GRAIN);
        // SAFETY: parts of a valid block are valid.
        unsafe {
            if order <= 2 * TRIANGLE_LEAF {
                return a.transform(Transform::Cholesky, lower);
            }
            let (one, two) = (&(0..middle), &(middle..order));
            let [a11, a21, a22] = [(one, one), (two, one), (two, two)].map(|(rows, cols)| a.part(rows, cols));
            let a12 = Block { op: if a.op.transposes() { Op::Plain } else { Op::ConjTranspose }, ..a21 };
            self.factorise(a11).or_else(|| {
                self.apply(Apply::Solve, (a11, lower), a12);
                let (sizes, arrays) = ([two.len(), two.len(), middle], [a21.array, a21.array, a22.array]);
                let [alpha, beta] = [-Complex64::ONE, Complex64::ONE];
                self.gemm(&Gemm { kind: a.kind, ops: [a21.op, a12.op], sizes, alpha, beta, arrays });
                self.factorise(a22).map(|order| middle + order)
            })
        }
    }

    /// Applies `triangle` of `t` to `b`; a strict one has a unit diagonal. A large `t` is halved, so that most of the
    /// work goes to the rank's GEMM.
    ///
    /// # Safety
    /// The blocks are valid host memory and do not overlap.
    pub unsafe fn apply(&mut self, apply: Apply, (t, triangle): (Block, Triangle), b: Block) {
        let [order, width] = b.op.orient(b.shape);
        // SAFETY: parts of valid blocks are valid.
        unsafe {
            if order <= TRIANGLE_LEAF {
                return self.apply_leaf(apply, (t, triangle), b);
            }
            let middle = (order / 2).next_multiple_of(GRAIN);
            let [one, two] =
                if triangle.uplo == Uplo::Lower { [0..middle, middle..order] } else { [middle..order, 0..middle] };
            let halves = [&one, &two].map(|half| (t.part(half, half), b.part(half, &(0..width))));
            let ([first, last], alpha) = match apply {
                Apply::Multiply => ([halves[1], halves[0]], Complex64::ONE),
                Apply::Solve => (halves, -Complex64::ONE),
            };
            self.apply(apply, (first.0, triangle), first.1);
            self.gemm(&update(alpha, [t.part(&two, &one), halves[0].1, halves[1].1]));
            self.apply(apply, (last.0, triangle), last.1);
        }
    }

    /// The same for a small `t`. The threads share the columns of `b`.
    unsafe fn apply_leaf(&mut self, apply: Apply, (t, triangle): (Block, Triangle), b: Block) {
        let [order, width] = b.op.orient(b.shape);
        let run = |cols: Range<usize>| {
            let sides = b.part(&(0..order), &cols).for_kernels();
            // SAFETY: the caller's promise, and no two threads get the same column.
            unsafe { t.run(if apply == Apply::Solve { Leaf::Solve(sides) } else { Leaf::Multiply(sides) }, triangle) };
        };
        let is_large = (order * order * width * b.kind.flops() / 2) as f64 >= PARALLEL_FLOPS;
        let Some(pool) = is_large.then(|| self.workers()).flatten() else { return run(0..width) };
        let parts = pool.current_num_threads();
        let share = |part: usize| {
            let groups = even_part(width.div_ceil(GROUP), part, parts);
            width.min(groups.start * GROUP)..width.min(groups.end * GROUP)
        };
        pool.install(|| (0..parts).into_par_iter().map(share).for_each(run));
    }
}
