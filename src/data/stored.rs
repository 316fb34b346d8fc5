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

    /// The triangle that it refers to of an operand, if not all.
    pub(crate) fn triangle_of(self, operand: Operand) -> Option<Triangle> {
        match (self, operand) {
            (Routine::Symm(_, _, uplo), Operand::A)
            | (Routine::Syrk(_, uplo) | Routine::Syr2k(_, uplo), Operand::C)
            | (Routine::Hegst(_, uplo), _) => Some(Triangle::of(uplo)),
            (Routine::Trmm(_, uplo, diag) | Routine::Trsm(_, uplo, diag), Operand::A) => {
                Some(Triangle { uplo, strict: diag == Diag::Unit })
            }
            _ => None,
        }
    }

    /// The operation that differs from `op` by a transposition.
    fn toggled(self, op: Op) -> Op {
        if op.transposes() { Op::Plain } else { self.symmetry().mirror() }
    }
}

/// The order in which a call's output is worked on, and the operands that are first copied into that order.
///
/// A crossed input may have to be conjugated but not transposed, which no BLAS can do. Only then is there a copy: of
/// such inputs, or of the output if that is less.
pub(crate) struct Restatement {
    pub order: Order,
    pub is_copied: PerOperand<bool>,
}

impl Restatement {
    pub fn new(routine: Routine, kind: Kind, operands: [(&Layout, Op); 3]) -> Restatement {
        let (operands, is_hermitian) = (PerOperand(operands), routine.symmetry() == Symmetry::Hermitian);
        let can_cross =
            |x| x != Operand::C && !(kind.is_complex() && (is_hermitian || operands[x].1 == Op::ConjTranspose));
        let with = |order| Restatement {
            order,
            is_copied: PerOperand::new(|x| operands[x].0.order() != order && !can_cross(x)),
        };
        let elements = |it: &Restatement| {
            let copied = routine.inputs().iter().chain([&Operand::C]).filter(|&&x| it.is_copied[x]);
            copied
                .map(|&x| operands[x].0.shape())
                .fold(0, |sum, (rows, cols)| rows.saturating_mul(cols).saturating_add(sum))
        };
        let [own, other] = operands[Operand::C].0.order().orient([Order::ColumnMajor, Order::RowMajor]).map(with);
        std::cmp::min_by_key(own, other, elements)
    }
}

/// A, B and C of a product as the engine gets them.
pub(crate) fn stored_product(kind: Kind, operands: [(&Layout, Op); 3]) -> [(Layout, Op); 3] {
    let Restatement { order, is_copied } = Restatement::new(Routine::Gemm, kind, operands);
    let [a, b, c] = Operand::ALL.map(|x| match operands[x as usize] {
        (layout, op) if layout.order() == order || is_copied[x] => (layout.clone().with_order(order).stored(), op),
        (layout, op) => (layout.stored(), Routine::Gemm.toggled(op)),
    });
    let [a, b] = order.orient([a, b]);
    [a, b, c]
}

impl Call<'_> {
    #[inline]
    pub fn is_column_major(&self) -> bool {
        self.views.0.iter().all(|view| view.layout.order() == Order::ColumnMajor)
    }

    /// Gives `body` the same call on column-major views. The copies of its [`Restatement`] have been made.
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
