//! Views of a call's matrices that are flipped or cut. This touches no element.

use std::ops::Range;

use num_complex::Complex64;

use super::driver::halves;
use super::triangular::Factor;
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

    /// The blocks 11, 21 and 22 of a square matrix.
    pub fn lower_blocks(&self, view: &View) -> [View; 3] {
        let [first, second] = &halves(view.shape()[0]);
        [self.sub(view, first, first), self.sub(view, second, first), self.sub(view, second, second)]
    }

    /// This rank's local blocks of a view, for the local kernels.
    pub fn blocks<'v>(&self, view: &'v View) -> impl Iterator<Item = Block> + use<'v> {
        let kind = self.kind;
        view.blocks().map(move |(cell, array)| Block { kind, array, shape: view.layout.cell_shape(cell), op: view.op })
    }

    /// This rank's copy of a matrix that it holds whole.
    pub fn block(&self, view: &View) -> Block {
        self.blocks(view).next().expect("this rank has a copy")
    }
}
