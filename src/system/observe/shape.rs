//! What tells calls apart in the summary, the timeline and messages.

use std::fmt::{self, Display};

use num_complex::Complex64;

use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::routine::{Diag, Form, Routine, Side};
use crate::data::scalar::{Kind, Op};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct CallShape {
    pub routine: Routine,
    /// A sum that only copies.
    pub copies: bool,
    kind: Kind,
    ops: [Op; 2],
    sizes: [usize; 3],
}

/// A routine's choices, each as its name and letter in the BLAS or LAPACK.
pub(super) fn choices(routine: Routine) -> impl Iterator<Item = (&'static str, char)> {
    let (form, side, uplo, diag) = match routine {
        Routine::Gemm | Routine::Add => (None, None, None, None),
        Routine::Symm(_, side, uplo) => (None, Some(side), Some(uplo), None),
        Routine::Trmm(side, uplo, diag) | Routine::Trsm(side, uplo, diag) => (None, Some(side), Some(uplo), Some(diag)),
        Routine::Syrk(_, uplo) | Routine::Syr2k(_, uplo) => (None, None, Some(uplo), None),
        Routine::Potrf(uplo) | Routine::Potri(uplo) | Routine::Lauum(uplo) => (None, None, Some(uplo), None),
        Routine::Trtri(uplo, diag) => (None, None, Some(uplo), Some(diag)),
        Routine::Hegst(form, uplo) => (Some(form), None, Some(uplo), None),
    };
    let choices = [
        form.map(|form| ("form", if form == Form::Inverse { '1' } else { '2' })),
        side.map(|side| ("side", if side == Side::Left { 'L' } else { 'R' })),
        uplo.map(|uplo| ("uplo", uplo.letter())),
        diag.map(|diag| ("diag", if diag == Diag::Unit { 'U' } else { 'N' })),
    ];
    choices.into_iter().flatten()
}

impl CallShape {
    pub fn of(call: &Call) -> CallShape {
        CallShape {
            routine: call.routine,
            copies: call.routine == Routine::Add && call.alpha == Complex64::ONE && call.beta == Complex64::ZERO,
            kind: call.kind,
            ops: Operand::INPUTS.map(|x| call.views[x].op),
            sizes: call.sizes(),
        }
    }

    pub fn name(&self) -> &'static str {
        if self.copies { "redistribute" } else { self.routine.name() }
    }

    /// The sizes that the routine takes, with their names in the BLAS or LAPACK.
    pub fn sizes(&self) -> Vec<(char, usize)> {
        let [m, n, k] = self.sizes;
        match self.routine {
            Routine::Gemm => vec![('m', m), ('n', n), ('k', k)],
            Routine::Add | Routine::Symm(..) | Routine::Trmm(..) | Routine::Trsm(..) => vec![('m', m), ('n', n)],
            Routine::Syrk(..) | Routine::Syr2k(..) => vec![('n', n), ('k', k)],
            _ => vec![('n', n)],
        }
    }

    /// How many of alpha and beta the routine takes.
    pub fn factors(&self) -> usize {
        match self.routine {
            Routine::Add if self.copies => 0,
            Routine::Gemm | Routine::Add | Routine::Symm(..) | Routine::Syrk(..) | Routine::Syr2k(..) => 2,
            Routine::Trmm(..) | Routine::Trsm(..) => 1,
            _ => 0,
        }
    }

    /// A letter for each input that may carry an operation.
    pub fn ops(&self) -> String {
        let count = match self.routine {
            Routine::Gemm | Routine::Syr2k(..) => 2,
            Routine::Add | Routine::Syrk(..) | Routine::Trmm(..) | Routine::Trsm(..) => 1,
            _ => 0,
        };
        self.ops[..count].iter().map(|op| op.letter()).collect()
    }

    /// The leading term of the usual count. A sum has none.
    pub fn flops(&self) -> f64 {
        let share = match self.routine {
            Routine::Add => 0.0,
            Routine::Gemm | Routine::Symm(..) | Routine::Syr2k(..) => 1.0,
            Routine::Syrk(..) | Routine::Trmm(..) | Routine::Trsm(..) | Routine::Hegst(..) => 0.5,
            Routine::Potri(_) => 1.0 / 3.0,
            Routine::Potrf(_) | Routine::Trtri(..) | Routine::Lauum(_) => 1.0 / 6.0,
        };
        self.sizes.iter().fold(share * self.kind.flops() as f64, |flops, &size| flops * size as f64)
    }

    /// `f64 LUTN 300 x 20`: the letters and sizes are in the order of the routine's arguments in the BLAS or LAPACK.
    pub fn arguments(&self) -> String {
        let letters = |last: bool| -> String {
            choices(self.routine).filter(|choice| (choice.0 == "diag") == last).map(|choice| choice.1).collect()
        };
        let sizes: Vec<String> = self.sizes().iter().map(|size| size.1.to_string()).collect();
        format!("{} {}{}{} {}", self.kind, letters(false), self.ops(), letters(true), sizes.join(" x "))
    }
}

impl Display for CallShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name(), self.arguments())
    }
}
