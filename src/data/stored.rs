//! Restates a call on row-major operands as one on column-major operands in the same memory.
//!
//! A row-major matrix is its transpose in column-major order. So if the output is row-major, the whole equation is
//! transposed. An input in the output's order then keeps its part in it, and any other is *crossed*: it enters transposed.

use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::layout::{Layout, Order, Triangle};
use crate::data::routine::{Diag, Routine, Side, Symmetry};
use crate::data::scalar::{Kind, Op};

impl Routine {
    /// The routine that does the same to the transposes of all operands.
    fn transposed(self) -> Routine {
        let other = |side| if side == Side::Left { Side::Right } else { Side::Left };
        match self {
            Routine::Gemm | Routine::Add => self,
            Routine::Symm(symmetry, side, uplo) => Routine::Symm(symmetry, other(side), uplo.mirrored()),
            Routine::Syrk(symmetry, uplo) => Routine::Syrk(symmetry, uplo.mirrored()),
            Routine::Syr2k(symmetry, uplo) => Routine::Syr2k(symmetry, uplo.mirrored()),
            Routine::Trmm(side, uplo, diag) => Routine::Trmm(other(side), uplo.mirrored(), diag),
            Routine::Trsm(side, uplo, diag) => Routine::Trsm(other(side), uplo.mirrored(), diag),
            Routine::Potrf(uplo) => Routine::Potrf(uplo.mirrored()),
            Routine::Potri(uplo) => Routine::Potri(uplo.mirrored()),
            Routine::Trtri(uplo, diag) => Routine::Trtri(uplo.mirrored(), diag),
            Routine::Lauum(uplo) => Routine::Lauum(uplo.mirrored()),
            Routine::Hegst(form, uplo) => Routine::Hegst(form, uplo.mirrored()),
        }
    }

    /// How its equation, or one of its operands, equals its mirror image.
    fn symmetry(self) -> Symmetry {
        match self {
            Routine::Symm(symmetry, ..) | Routine::Syrk(symmetry, _) | Routine::Syr2k(symmetry, _) => symmetry,
            Routine::Hegst(..) => Symmetry::Hermitian,
            _ => Symmetry::Symmetric,
        }
    }

    /// The triangle that it reads of an input, if not all.
    pub(crate) fn triangle_of(self, input: Operand) -> Option<Triangle> {
        match self {
            _ if input != Operand::A => None,
            Routine::Symm(_, _, uplo) | Routine::Hegst(_, uplo) => Some(Triangle::of(uplo)),
            Routine::Trmm(_, uplo, diag) | Routine::Trsm(_, uplo, diag) => {
                Some(Triangle { uplo, strict: diag == Diag::Unit })
            }
            _ => None,
        }
    }

    /// Whether an input with this operation would, if crossed, be conjugated but not transposed. No BLAS has that
    /// operation, so the input has to be copied into the output's order.
    pub(crate) fn cannot_cross(self, kind: Kind, op: Op) -> bool {
        kind.is_complex() && (op == Op::ConjTranspose || self.symmetry() == Symmetry::Hermitian)
    }

    /// The operation that differs from `op` by a transposition.
    fn toggled(self, op: Op) -> Op {
        if op.transposes() { Op::Plain } else { self.symmetry().mirror() }
    }
}

/// The inputs of a product as the engine gets them, and its output.
pub(crate) fn stored_product(kind: Kind, inputs: [(&Layout, Op); 2], c: &Layout) -> ([(Layout, Op); 2], Layout) {
    let stored = inputs.map(|(layout, op)| {
        if layout.order() == c.order() || Routine::Gemm.cannot_cross(kind, op) {
            (layout.clone().with_order(c.order()).stored(), op)
        } else {
            (layout.stored(), Routine::Gemm.toggled(op))
        }
    });
    (c.order().orient(stored), c.stored())
}

impl Call<'_> {
    #[inline]
    pub fn is_column_major(&self) -> bool {
        self.views.0.iter().all(|view| view.layout.order() == Order::ColumnMajor)
    }

    /// Gives `body` the same call on column-major views. No input that is read [cannot cross](Routine::cannot_cross).
    pub fn as_stored<R>(&self, body: impl FnOnce(&Call) -> R) -> R {
        let (order, mut call) = (self.views[Operand::C].layout.order(), *self);
        let is_crossed = |x: Operand| self.views[x].layout.order() != order;
        let mut views = PerOperand::new(|x| self.views[x].stored());
        let mut toggle = |x: Operand| views[x].op = self.routine.toggled(views[x].op);
        if order == Order::RowMajor {
            (call.routine, call.triangle) = (call.routine.transposed(), call.triangle.map(Triangle::mirrored));
            if let Routine::Syrk(symmetry, _) | Routine::Syr2k(symmetry, _) = call.routine {
                Operand::INPUTS.into_iter().for_each(&mut toggle);
                call.alpha = if symmetry == Symmetry::Hermitian { call.alpha.conj() } else { call.alpha };
            }
        }
        for x in Operand::INPUTS.into_iter().filter(|&x| is_crossed(x)) {
            // A symmetric matrix is its own transpose.
            if !matches!((x, call.routine), (Operand::A, Routine::Symm(..))) {
                toggle(x);
            }
        }
        // These name the triangle of A as it is stored.
        if let Routine::Symm(_, _, uplo) | Routine::Trmm(_, uplo, _) | Routine::Trsm(_, uplo, _) = &mut call.routine
            && is_crossed(Operand::A)
        {
            *uplo = uplo.mirrored();
        }
        let [a, b, c] = &views.0;
        let [a, b] = if call.routine == Routine::Gemm { order.orient([a, b]) } else { [a, b] };
        body(&Call { views: PerOperand([a, b, c]), ..call })
    }
}
