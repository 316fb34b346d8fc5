//! The operations that a context offers, and the choices that BLAS and LAPACK make by letters.

use std::fmt::{self, Display};

use crate::data::dims::{Operand, PerOperand};
use crate::data::layout::Uplo;

/// The side of the other matrix on which a symmetric or triangular one stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    /// `a * b`
    Left,
    /// `b * a`
    Right,
}

/// Whether the diagonal of a triangular matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Diag {
    /// It is.
    NonUnit,
    /// It counts as ones, and is neither read nor written.
    Unit,
}

/// What [`Context::hegst`](crate::Context::hegst) makes of `a`, given the Cholesky factor `l` or `u`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Form {
    /// `l⁻¹ a l⁻ᴴ` or `u⁻ᴴ a u⁻¹`, for `a x = λ b x` (LAPACK's type 1).
    Inverse,
    /// `lᴴ a l` or `u a uᴴ`, for `a b x = λ x` and `b a x = λ x` (types 2 and 3).
    Product,
}

/// How a matrix equals its mirror image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symmetry {
    /// It is its own transpose.
    Symmetric,
    /// It is its own conjugate transpose.
    Hermitian,
}

/// An operation of a [`Context`](crate::Context), with its choices. It prints as the name of its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is described at the method of its name")]
pub enum Routine {
    Gemm,
    Add,
    Symm(Symmetry, Side, Uplo),
    Syrk(Symmetry, Uplo),
    Syr2k(Symmetry, Uplo),
    Trmm(Side, Uplo, Diag),
    Trsm(Side, Uplo, Diag),
    Potrf(Uplo),
    Potri(Uplo),
    Trtri(Uplo, Diag),
    Lauum(Uplo),
    Hegst(Form, Uplo),
}

impl Routine {
    /// The operands that it reads besides C, which is always the one that it writes.
    pub(crate) fn inputs(self) -> &'static [Operand] {
        match self {
            Routine::Gemm | Routine::Symm(..) | Routine::Syr2k(..) => &Operand::INPUTS,
            Routine::Add | Routine::Syrk(..) | Routine::Trmm(..) | Routine::Trsm(..) | Routine::Hegst(..) => {
                &[Operand::A]
            }
            Routine::Potrf(_) | Routine::Potri(_) | Routine::Trtri(..) | Routine::Lauum(_) => &[],
        }
    }

    /// What the API calls an operand.
    pub(crate) fn argument(self, operand: Operand) -> &'static str {
        match self {
            Routine::Trmm(..) | Routine::Trsm(..) => PerOperand(["a", "", "b"])[operand],
            Routine::Potrf(_) | Routine::Potri(_) | Routine::Trtri(..) | Routine::Lauum(_) | Routine::Hegst(..) => {
                PerOperand(["b", "", "a"])[operand]
            }
            _ => operand.argument(),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        use Symmetry::{Hermitian, Symmetric};
        match self {
            Routine::Gemm => "gemm",
            Routine::Add => "add",
            Routine::Symm(Symmetric, ..) => "symm",
            Routine::Symm(Hermitian, ..) => "hemm",
            Routine::Syrk(Symmetric, _) => "syrk",
            Routine::Syrk(Hermitian, _) => "herk",
            Routine::Syr2k(Symmetric, _) => "syr2k",
            Routine::Syr2k(Hermitian, _) => "her2k",
            Routine::Trmm(..) => "trmm",
            Routine::Trsm(..) => "trsm",
            Routine::Potrf(_) => "potrf",
            Routine::Potri(_) => "potri",
            Routine::Trtri(..) => "trtri",
            Routine::Lauum(_) => "lauum",
            Routine::Hegst(..) => "hegst",
        }
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
