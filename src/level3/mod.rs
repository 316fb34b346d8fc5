//! Level 3 and the Cholesky family, as short drivers over the engine's two operations: a product and a sum,
//! either of which may be kept to a triangle of its target.
//!
//! Each driver is written for one case, the left side or the lower triangle. The other is the same on *flipped*
//! views, which are transposed or adjoint. Recursion on halves gives nearly all the work to large products.
//! A small diagonal block is left to a local kernel.
//!
//! Unlike processors round differently. So each element is computed by one rank, and sent to all that hold or use it.

mod cholesky;
mod columns;
mod driver;
mod elements;
mod frame;
mod inverse;
mod list;
mod panels;
#[cfg(test)]
mod proof;
mod scratch;
mod streaming;
mod sweeps;
mod symmetric;
mod triangular;

use driver::Driver;
use num_complex::Complex64;
pub(crate) use symmetric::{Gram, gram, is_gram};

use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::Result;
use crate::data::layout::{Triangle, Uplo};
use crate::data::routine::{Diag, Routine, Side, Symmetry};
use crate::data::scalar::Op;
use crate::engine::{Engine, Performer};
use crate::system::backend::cpu::Apply;
use triangular::Factor;

const ONE: Complex64 = Complex64::ONE;
const ZERO: Complex64 = Complex64::ZERO;

impl Symmetry {
    /// What takes one triangle to the other.
    pub(crate) fn mirror(self) -> Op {
        if self == Symmetry::Hermitian { Op::ConjTranspose } else { Op::Transpose }
    }
}

/// Collective: runs a call whose shapes agree. `ready` is this rank's own fault, if it has one.
pub(crate) fn run(engine: &mut Engine, call: &Call, ready: Result<()>) -> Result<()> {
    let is_one_step = !call.routine.inputs().is_empty() && call.inputs().is_empty();
    let sizes = match call.routine {
        _ if is_one_step || call.sizes().contains(&0) => return perform(engine, call, ready),
        Routine::Syrk(..) => return perform(engine, call, ready),
        Routine::Symm(..) | Routine::Syr2k(..) => call.sizes(),
        _ => call.sizes().map(|size| size.div_ceil(2)),
    };
    let wish = |engine: &Engine| Driver::wish(&engine.machine, call, true);
    engine.pledging((call, sizes), wish, ready, |engine, call, ready| perform(engine, call, ready))
}

/// The same for whoever performs or counts its steps.
pub(crate) fn perform(engine: &mut dyn Performer, call: &Call, ready: Result<()>) -> Result<()> {
    let [a, b, c] = call.views.0;
    let (alpha, beta) = (call.alpha, call.beta);
    if c.shape().contains(&0) {
        return Ok(());
    }
    match call.routine {
        Routine::Syrk(symmetry, uplo) | Routine::Syr2k(symmetry, uplo) => {
            symmetric::update(engine, call, symmetry, uplo, ready)
        }
        // With alpha = 0 these only scale their output.
        routine if !routine.inputs().is_empty() && call.inputs().is_empty() => engine.operate(call, None, ready),
        Routine::Symm(symmetry, side, uplo) => Driver::run(engine, call, symmetry.mirror(), ready, |driver| {
            let a = if uplo == Uplo::Lower { a.clone() } else { driver.frame.flip(a) };
            match side {
                Side::Left => driver.symm(alpha, &a, b, beta, c),
                Side::Right => driver.symm(
                    driver.frame.turn(alpha),
                    &a,
                    &driver.frame.flip(b),
                    driver.frame.turn(beta),
                    &driver.frame.flip(c),
                ),
            }
        }),
        Routine::Trmm(side, uplo, diag) | Routine::Trsm(side, uplo, diag) => {
            let (mirror, uplo) = if a.op.transposes() { (a.op, uplo.mirrored()) } else { (Op::Transpose, uplo) };
            let apply = if matches!(call.routine, Routine::Trsm(..)) { Apply::Solve } else { Apply::Multiply };
            let factor = Factor { view: a.clone(), triangle: Triangle { uplo, strict: diag == Diag::Unit } };
            Driver::run(engine, call, mirror, ready, |driver| driver.triangular(apply, side, alpha, &factor, c))
        }
        Routine::Potrf(uplo)
        | Routine::Potri(uplo)
        | Routine::Trtri(uplo, _)
        | Routine::Lauum(uplo)
        | Routine::Hegst(_, uplo) => Driver::run(engine, call, Op::ConjTranspose, ready, |driver| {
            let lower =
                |x: Operand| if uplo == Uplo::Lower { call.views[x].clone() } else { driver.frame.flip(call.views[x]) };
            let (factor, a) = (lower(Operand::A), lower(Operand::C));
            // SAFETY: `a` is the output, and these routines run only if the views passed their check on every rank.
            unsafe {
                match call.routine {
                    Routine::Potrf(_) => driver.potrf(&a, 0),
                    // A flip would keep the residual on the other side small.
                    Routine::Trtri(_, diag) => driver
                        .invert(&Factor { view: c.clone(), triangle: Triangle { uplo, strict: diag == Diag::Unit } }),
                    Routine::Potri(_) => driver.invert(&Factor::lower(&a)).and_then(|()| driver.lauum(&a)),
                    Routine::Hegst(form, _) => driver.hegst(form, &a, &factor),
                    _ => driver.lauum(&a),
                }?;
                // These results are Hermitian, but rounding leaves imaginary parts on their diagonals.
                if matches!(call.routine, Routine::Potri(_) | Routine::Lauum(_) | Routine::Hegst(..)) {
                    elements::make_diagonal_real(driver.engine, call.kind, c)?;
                }
            }
            Ok(())
        }),
        Routine::Gemm | Routine::Add => unreachable!("the engine runs these itself"),
    }
}
