//! Reads a call's local elements, with their global indices.

use num_complex::Complex64;

use crate::call::Call;
use crate::dims::Operand::{self, A};
use crate::scalar::{Op, Scalar, with_kind};

/// Which terms of α A B + β C₀ there are. The operands of the others must not be read.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub product: bool,
    pub old: bool,
}

impl Terms {
    pub fn of(call: &Call) -> Terms {
        Terms {
            product: call.alpha != Complex64::ZERO && call.views[A].shape()[1] > 0,
            old: call.beta != Complex64::ZERO,
        }
    }
}

/// Which copies of a replicated matrix are visited.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    First,
    All,
}

/// Visits (row, column, value) of operand `x` after its operation, always in the same order.
/// An operand that is not in host memory, or whose view is not sound, has no elements.
pub(super) fn for_each(call: &Call, x: Operand, copies: Copies, mut visit: impl FnMut(usize, usize, Complex64)) {
    let (view, layout) = (call.views[x], &call.views[x].layout);
    if view.location != crate::view::Location::Host || view.check("", view.rank).is_err() {
        return;
    }
    let mut column = Vec::new();
    for (cell, array) in layout.cells(view.rank).into_iter().zip(&view.arrays) {
        if copies == Copies::First && layout.holders(cell).next() != Some(view.rank) {
            continue;
        }
        let [height, width] = layout.cell_shape(cell);
        let rows: Vec<usize> = (0..height).map(|local| layout.axes[0].global(cell[0], local).0).collect();
        for local in 0..width {
            let (col, top) = (layout.axes[1].global(cell[1], local).0, array.at([0, local], call.kind.bytes()).ptr);
            column.clear();
            with_kind!(call.kind, T => column.extend((0..height).map(|row| {
                // SAFETY: the view is sound and on the host, and its maker answers for its elements.
                unsafe { top.cast::<T>().add(row).read() }.widen()
            })));
            for (&row, &value) in rows.iter().zip(&column) {
                let [i, j] = view.op.orient([row, col]);
                visit(i, j, if view.op == Op::ConjTranspose { value.conj() } else { value });
            }
        }
    }
}
