//! The operations on symmetric, Hermitian and triangular matrices.

use num_complex::Complex64;

use super::Context;
use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::{Error, Result};
use crate::data::layout::Uplo;
use crate::data::routine::Symmetry::{Hermitian, Symmetric};
use crate::data::routine::{Diag, Form, Routine, Side};
use crate::data::scalar::{Op, Scalar};
use crate::data::view::{MatMut, MatRef, View};
use crate::level3;

fn real<T: Scalar>(value: f64) -> T {
    T::narrow(Complex64::from(value))
}

/// All of these are collective, and take matrices in host or GPU memory, in any layouts. `uplo` names the triangle that
/// is stored; the other is neither read nor written. The imaginary parts on a Hermitian diagonal count as zero.
/// For real types, Hermitian means symmetric.
///
/// Shapes that do not agree, and a lack of memory, give all ranks the same error before anything changes.
/// A bad raw view in a small `syrk`, `herk`, `trmm` or `trsm` is reported as [`Context::gemm`] reports it.
impl Context {
    /// `c = alpha * a * b + beta * c`, or with `b * a`, for a symmetric `a`.
    #[allow(clippy::too_many_arguments, reason = "those of the BLAS")]
    pub fn symm<'a, 'b, 'c, T: Scalar>(
        &mut self,
        side: Side,
        uplo: Uplo,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.structured(&Call::new(
            Routine::Symm(Symmetric, side, uplo),
            alpha,
            beta,
            [&a.into().view, &b.into().view, &c.into().view],
        ))
    }

    /// The same for a Hermitian `a`.
    #[allow(clippy::too_many_arguments, reason = "those of the BLAS")]
    pub fn hemm<'a, 'b, 'c, T: Scalar>(
        &mut self,
        side: Side,
        uplo: Uplo,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.structured(&Call::new(
            Routine::Symm(Hermitian, side, uplo),
            alpha,
            beta,
            [&a.into().view, &b.into().view, &c.into().view],
        ))
    }

    /// `c = alpha * a * aᵀ + beta * c`, where `a` may be transposed by its own [`Op`].
    pub fn syrk<'a, 'c, T: Scalar>(
        &mut self,
        uplo: Uplo,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        let a = a.into();
        self.structured(&Call::new(Routine::Syrk(Symmetric, uplo), alpha, beta, [&a.view, &a.view, &c.into().view]))
    }

    /// `c = alpha * a * aᴴ + beta * c`, where `a` may be conjugate-transposed by its own [`Op`].
    pub fn herk<'a, 'c, T: Scalar>(
        &mut self,
        uplo: Uplo,
        alpha: f64,
        a: impl Into<MatRef<'a, T>>,
        beta: f64,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        let a = a.into();
        self.structured(&Call::new::<T>(
            Routine::Syrk(Hermitian, uplo),
            real(alpha),
            real(beta),
            [&a.view, &a.view, &c.into().view],
        ))
    }

    /// `c = alpha * a * bᵀ + alpha * b * aᵀ + beta * c`, where `a` and `b` may each be transposed.
    pub fn syr2k<'a, 'b, 'c, T: Scalar>(
        &mut self,
        uplo: Uplo,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.structured(&Call::new(
            Routine::Syr2k(Symmetric, uplo),
            alpha,
            beta,
            [&a.into().view, &b.into().view, &c.into().view],
        ))
    }

    /// `c = alpha * a * bᴴ + conj(alpha) * b * aᴴ + beta * c`, where `a` and `b` may each be conjugate-transposed.
    pub fn her2k<'a, 'b, 'c, T: Scalar>(
        &mut self,
        uplo: Uplo,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: f64,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.structured(&Call::new(
            Routine::Syr2k(Hermitian, uplo),
            alpha,
            real(beta),
            [&a.into().view, &b.into().view, &c.into().view],
        ))
    }

    /// `b = alpha * a * b`, or with `b * a`, for a triangular `a` that carries its own [`Op`].
    pub fn trmm<'a, 'b, T: Scalar>(
        &mut self,
        side: Side,
        uplo: Uplo,
        diag: Diag,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatMut<'b, T>>,
    ) -> Result<()> {
        let a = a.into();
        self.structured(&Call::new(
            Routine::Trmm(side, uplo, diag),
            alpha,
            T::default(),
            [&a.view, &a.view, &b.into().view],
        ))
    }

    /// `b = alpha * a⁻¹ * b`, or with `b * a⁻¹`, by substitution. As in the BLAS, a singular `a` is not looked for.
    pub fn trsm<'a, 'b, T: Scalar>(
        &mut self,
        side: Side,
        uplo: Uplo,
        diag: Diag,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatMut<'b, T>>,
    ) -> Result<()> {
        let a = a.into();
        self.structured(&Call::new(
            Routine::Trsm(side, uplo, diag),
            alpha,
            T::default(),
            [&a.view, &a.view, &b.into().view],
        ))
    }

    /// Replaces a Hermitian `a` by its Cholesky factor: `a = l * lᴴ` or `a = uᴴ * u`.
    ///
    /// # Errors
    /// [`Error::NotPositiveDefinite`], after which `a` is partly factorised.
    pub fn potrf<'a, T: Scalar>(&mut self, uplo: Uplo, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.in_place::<T>(Routine::Potrf(uplo), &a.into().view)
    }

    /// Replaces the Cholesky factor of a matrix by the inverse of that matrix.
    ///
    /// # Errors
    /// [`Error::Singular`].
    pub fn potri<'a, T: Scalar>(&mut self, uplo: Uplo, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.in_place::<T>(Routine::Potri(uplo), &a.into().view)
    }

    /// Replaces a triangular `a` by its inverse.
    ///
    /// # Errors
    /// [`Error::Singular`].
    pub fn trtri<'a, T: Scalar>(&mut self, uplo: Uplo, diag: Diag, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.in_place::<T>(Routine::Trtri(uplo, diag), &a.into().view)
    }

    /// Replaces a triangular `l` by `lᴴ * l`, or `u` by `u * uᴴ`.
    pub fn lauum<'a, T: Scalar>(&mut self, uplo: Uplo, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.in_place::<T>(Routine::Lauum(uplo), &a.into().view)
    }

    /// Reduces a generalised eigenproblem for a Hermitian `a` to standard form. `b` is the factor from [`Context::potrf`].
    pub fn hegst<'a, 'b, T: Scalar>(
        &mut self,
        form: Form,
        uplo: Uplo,
        a: impl Into<MatMut<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
    ) -> Result<()> {
        let b = b.into();
        self.structured(&Call::new::<T>(
            Routine::Hegst(form, uplo),
            real(1.0),
            real(0.0),
            [&b.view, &b.view, &a.into().view],
        ))
    }

    fn in_place<T: Scalar>(&mut self, routine: Routine, a: &View) -> Result<()> {
        self.structured(&Call::new::<T>(routine, real(1.0), real(0.0), [a; 3]))
    }

    fn structured(&mut self, call: &Call) -> Result<()> {
        self.admit(call)?;
        check_shapes(call)?;
        self.perform(call, level3::run)
    }
}

/// Checks each operand's shape against the output's, and its operation against the routine.
pub(super) fn check_shapes(call: &Call) -> Result<()> {
    let (routine, [m, n, k]) = (call.routine, call.sizes());
    let order = |side: Side| [if side == Side::Left { m } else { n }; 2];
    let (shapes, transposition) = match routine {
        Routine::Symm(_, side, _) => ([order(side), [m, n], [m, n]], None),
        Routine::Trmm(side, ..) | Routine::Trsm(side, ..) => {
            ([order(side), order(side), [m, n]], Some(call.views[Operand::A].op))
        }
        Routine::Syrk(symmetry, _) | Routine::Syr2k(symmetry, _) => ([[m, k], [m, k], [m, m]], Some(symmetry.mirror())),
        _ => ([[m, m]; 3], None),
    };
    for &x in [Operand::C].iter().chain(routine.inputs()) {
        let (view, [rows, cols], fault) =
            (call.views[x], shapes[x as usize], |problem| Err(Error::argument(routine.argument(x), problem)));
        if view.op != Op::Plain && transposition.is_none_or(|allowed| call.kind.is_complex() && view.op != allowed) {
            return fault(format!("{routine} does not take it with the operation {}", view.op.letter()));
        }
        if view.shape() != [rows, cols] {
            return fault(format!(
                "it is {} x {}, but {routine} needs {rows} x {cols} here",
                view.shape()[0],
                view.shape()[1]
            ));
        }
    }
    Ok(())
}
