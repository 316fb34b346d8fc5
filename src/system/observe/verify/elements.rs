//! Reads a call's local elements, with their global indices, as the matrices that they stand for.

use std::ops::Range;

use num_complex::Complex64;

use super::powers::{exponent, scale};
use crate::data::call::Call;
use crate::data::dims::Operand::{self, A, B, C};
use crate::data::layout::Uplo;
use crate::data::routine::{Diag, Routine, Side, Symmetry};
use crate::data::scalar::{Kind, Op, Scalar, with_kind};
use crate::data::view::{Location, View};

/// Which terms of α A B + β C₀ there are. The operands of the others must not be read.
#[derive(Clone, Copy)]
pub(super) struct UsedTerms {
    pub product: bool,
    pub old: bool,
}

impl UsedTerms {
    pub fn of(call: &Call) -> UsedTerms {
        UsedTerms { product: call.alpha != Complex64::ZERO && depth(call) > 0, old: call.beta != Complex64::ZERO }
    }
}

/// Which copies of a replicated matrix are visited.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    First,
    All,
}

/// What the stored elements stand for.
#[derive(Clone, Copy)]
pub(super) enum Structure {
    General,
    Mirrored(Symmetry, Uplo),
    Triangular(Uplo, Diag),
}

/// An operand as a whole matrix.
#[derive(Clone, Copy)]
pub(super) struct Whole<'a> {
    view: &'a View,
    kind: Kind,
    structure: Structure,
    transposed: bool,
    conjugated: bool,
    /// What [`Whole::save`] gave, to be read in place of the view's memory.
    saved: Option<&'a [Complex64]>,
}

impl<'a> Whole<'a> {
    /// Operand `x`, after its operation.
    pub fn new(call: &Call<'a>, x: Operand, structure: Structure) -> Self {
        let view = call.views[x];
        Whole { view, kind: call.kind, structure, transposed: false, conjugated: false, saved: None }.op(view.op)
    }

    /// With one more operation.
    pub fn op(self, op: Op) -> Self {
        let conjugated = self.conjugated != (op == Op::ConjTranspose);
        Whole { transposed: self.transposed != op.transposes(), conjugated, ..self }
    }

    pub fn adjoint(self) -> Self {
        self.op(Op::ConjTranspose)
    }

    pub fn rows(&self) -> usize {
        self.view.layout.axes[usize::from(self.transposed)].len()
    }

    /// This rank's elements of the first copy, for [`Whole::reading`] once they have been overwritten.
    pub fn save(&self) -> Vec<Complex64> {
        let mut values = Vec::new();
        self.for_each_stored(Copies::First, |_, _, value| values.push(value));
        values
    }

    /// Whether this rank's memory of the two may have an element in common.
    pub fn may_meet(&self, other: &Whole) -> bool {
        self.addresses().zip(other.addresses()).is_some_and(|(a, b)| a.start < b.end && b.start < a.end)
    }

    /// From this rank's first element to the end of its last.
    fn addresses(&self) -> Option<Range<usize>> {
        let spans = self.view.blocks().map(|(cell, array)| {
            let [height, width] = self.view.layout.cell_shape(cell);
            array.ptr.addr()..array.ptr.addr() + ((width - 1) * array.ld + height) * self.kind.bytes()
        });
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub fn reading(self, values: &'a [Complex64]) -> Self {
        Whole { saved: Some(values), ..self }
    }

    /// Visits (row, column, value), always in the same order. The zeros of a triangular matrix are left out.
    pub fn for_each(&self, copies: Copies, mut visit: impl FnMut(usize, usize, Complex64)) {
        let mut turned = |row: usize, col: usize, value: Complex64| {
            let [i, j] = if self.transposed { [col, row] } else { [row, col] };
            visit(i, j, if self.conjugated { value.conj() } else { value });
        };
        self.for_each_stored(copies, |row, col, value| match self.structure {
            Structure::Mirrored(Symmetry::Hermitian, _) if row == col => turned(row, col, value.re.into()),
            Structure::Mirrored(symmetry, _) if row != col => {
                turned(row, col, value);
                turned(col, row, if symmetry == Symmetry::Hermitian { value.conj() } else { value });
            }
            _ => turned(row, col, value),
        });
    }

    /// Visits the stored triangle only. A view that is not in host memory, or is not sound, has no elements.
    fn for_each_stored(&self, copies: Copies, mut visit: impl FnMut(usize, usize, Complex64)) {
        let (view, layout) = (self.view, &self.view.layout);
        if view.location != Location::Host || view.check("", view.rank).is_err() {
            return;
        }
        let (uplo, unit) = match self.structure {
            Structure::General => (None, false),
            Structure::Mirrored(_, uplo) => (Some(uplo), false),
            Structure::Triangular(uplo, diag) => (Some(uplo), diag == Diag::Unit),
        };
        let (mut column, mut saved) = (Vec::new(), self.saved.map(<[_]>::iter));
        for (cell, array) in view.blocks() {
            if copies == Copies::First && layout.holders(cell).next() != Some(view.rank) {
                continue;
            }
            let [height, width] = layout.cell_shape(cell);
            let rows: Vec<usize> = (0..height).map(|local| layout.axes[0].global(cell[0], local).0).collect();
            for local in 0..width {
                let (col, top) = (layout.axes[1].global(cell[1], local).0, array.at([0, local], self.kind.bytes()).ptr);
                let stored = match uplo {
                    None => 0..height,
                    Some(Uplo::Upper) => 0..rows.partition_point(|&row| row <= col),
                    Some(Uplo::Lower) => rows.partition_point(|&row| row < col)..height,
                };
                column.clear();
                match &mut saved {
                    Some(saved) => column.extend(saved.take(stored.len())),
                    None => with_kind!(self.kind, T => column.extend(stored.clone().map(|row| {
                        if unit && rows[row] == col {
                            return Complex64::ONE;
                        }
                        // SAFETY: the view is sound and on the host, and its maker answers for its elements.
                        unsafe { top.cast::<T>().add(row).read() }.widen()
                    }))),
                }
                rows[stored].iter().zip(&column).for_each(|(&row, &value)| visit(row, col, value));
            }
        }
    }
}

/// The Cholesky factor in operand `x`, as a lower triangular matrix.
pub(super) fn lower_factor<'a>(call: &Call<'a>, x: Operand, uplo: Uplo) -> Whole<'a> {
    let stored = if call.views[x].op.transposes() { uplo.mirrored() } else { uplo };
    let factor = Whole::new(call, x, Structure::Triangular(stored, Diag::NonUnit));
    factor.op(if uplo == Uplo::Lower { Op::Plain } else { Op::ConjTranspose })
}

/// A square matrix and another, in the order in which they are multiplied.
pub(super) fn by_side<T>(side: Side, square: T, other: T) -> [T; 2] {
    if side == Side::Left { [square, other] } else { [other, square] }
}

/// The length of the sums in a call's product.
pub(super) fn depth(call: &Call) -> usize {
    call.views[A].shape()[1] * if matches!(call.routine, Routine::Syr2k(..)) { 2 } else { 1 }
}

/// Visits (row, column, value) of `x` in the equation C = α A B + β C₀ that the call stands for.
pub(super) fn for_each(call: &Call, x: Operand, copies: Copies, mut visit: impl FnMut(usize, usize, Complex64)) {
    let [a, b, c] = [A, B, C].map(|x| Whole::new(call, x, Structure::General));
    let mirrored = |x: Operand, symmetry, uplo| Whole::new(call, x, Structure::Mirrored(symmetry, uplo));
    let ([left, right], result) = match call.routine {
        Routine::Symm(symmetry, side, uplo) => (by_side(side, mirrored(A, symmetry, uplo), b), c),
        Routine::Syrk(symmetry, uplo) => ([a, a.op(symmetry.mirror())], mirrored(C, symmetry, uplo)),
        Routine::Syr2k(symmetry, uplo) => ([a, b.op(symmetry.mirror())], mirrored(C, symmetry, uplo)),
        Routine::Trmm(side, uplo, diag) => {
            (by_side(side, Whole::new(call, A, Structure::Triangular(uplo, diag)), c), c)
        }
        Routine::Lauum(uplo) => {
            let l = lower_factor(call, C, uplo);
            ([l.adjoint(), l], mirrored(C, Symmetry::Hermitian, uplo))
        }
        _ => ([a, b], c),
    };
    [left, right, result][x as usize].for_each(copies, &mut visit);

    // The second product of a rank-2k update makes the sums twice as long. It has α, or its conjugate.
    let Routine::Syr2k(symmetry, _) = call.routine else { return };
    let (k, alpha) = (call.views[A].shape()[1], scale(call.alpha, -exponent(call.alpha)));
    let turn = (symmetry == Symmetry::Hermitian && alpha.im != 0.0).then(|| alpha.conj() / alpha);
    match x {
        A => b.for_each(copies, |i, l, value| visit(i, k + l, turn.map_or(value, |turn| value * turn))),
        B => a.op(symmetry.mirror()).for_each(copies, |l, j, value| visit(k + l, j, value)),
        C => {}
    }
}
