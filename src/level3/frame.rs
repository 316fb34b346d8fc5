//! Views of a call's matrices that are flipped or cut. This touches no element.

use std::ops::Range;

use num_complex::Complex64;

use super::driver::halves;
use super::triangular::Factor;
use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::layout::Triangle;
use crate::data::routine::Routine;
use crate::data::scalar::{Kind, Op};
use crate::data::view::View;
use crate::system::backend::cpu::Block;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub kind: Kind,
    /// What a flip is. Every view has this operation or none.
    pub mirror: Op,
}

impl Frame {
    pub fn flip(&self, view: &View) -> View {
        View { op: if view.op.transposes() { Op::Plain } else { self.mirror }, ..view.clone() }
    }

    pub fn flip_factor(&self, t: &Factor) -> Factor {
        Factor { view: self.flip(&t.view), triangle: t.triangle.mirrored() }
    }

    /// A factor as it stands in a flipped equation.
    pub fn turn(&self, factor: Complex64) -> Complex64 {
        if self.mirror == Op::ConjTranspose { factor.conj() } else { factor }
    }

    /// Rows × columns of a view, in the indices after its operation.
    pub fn sub(&self, view: &View, rows: &Range<usize>, cols: &Range<usize>) -> View {
        view.sub(rows.clone(), cols.clone(), self.kind.bytes()).expect("a driver stays within its matrices")
    }

    /// A matrix with the shape of a temporary one's first rows and columns, in its memory, with no gap between columns.
    pub fn dense(&self, view: &View, [rows, cols]: [usize; 2]) -> View {
        let mut part = self.sub(view, &(0..rows), &(0..cols));
        if let Some(cell) = part.layout.first_cell(part.rank) {
            part.arrays[0].ld = part.layout.cell_shape(cell)[0];
        }
        part
    }

    /// The blocks 11, 21 and 22 of a square matrix.
    pub fn lower_blocks(&self, view: &View) -> [View; 3] {
        let [first, second] = &halves(view.shape()[0]);
        [self.sub(view, first, first), self.sub(view, second, first), self.sub(view, second, second)]
    }

    /// This rank's copy of a matrix that it holds whole.
    pub fn block(&self, view: &View) -> Block {
        Block::of(self.kind, view).next().expect("this rank has a copy")
    }

    /// Runs `body` on a product or a sum, which is first flipped if its target is transposed.
    #[inline]
    pub fn upright<T>(&self, call: &Call, body: impl FnOnce(&Call) -> T) -> T {
        let [a, b, c] = call.views.0;
        if !c.op.transposes() {
            return body(call);
        }
        let ([b, c], a) = ([a, c].map(|view| self.flip(view)), (call.routine == Routine::Gemm).then(|| self.flip(b)));
        let ([alpha, beta], triangle) =
            ([call.alpha, call.beta].map(|it| self.turn(it)), call.triangle.map(Triangle::mirrored));
        body(&Call { alpha, beta, views: PerOperand([a.as_ref().unwrap_or(&b), &b, &c]), triangle, ..*call })
    }
}
