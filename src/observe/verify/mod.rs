//! Checks a call's result at O(n²) cost, by what both sides of its equation make of a random vector.
//!
//! The checks read the caller's elements themselves, only those that the routine may read, and share no code with
//! the engine. A routine that multiplies is held to [`product`]'s equation, and one that solves to [`residual`]'s.

mod elements;
mod product;
mod residual;
mod scales;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};

use num_complex::Complex64;

use crate::call::Call;
use crate::dims::Operand::C;
use crate::error::{Error, Result};
use crate::routine::Routine;
use crate::scalar::Kind;
use crate::transport::Transport;
use crate::view::Location;
use elements::Terms;
use product::Sums;
use residual::Residual;

/// What became of a call that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Passed,
    /// Some rows or columns hold NaN or infinity that the inputs explain, or are too ill-conditioned to tell.
    /// The others passed.
    PassedInPart,
    /// This row is off by more than rounding is likely to cause, though not by more than it can.
    Doubtful(usize),
    OnDevice,
    /// The call itself failed, or its inputs leave nothing that can be checked.
    Unchecked,
}

pub(super) enum Check {
    Settled(Verdict),
    Product(Box<Sums>),
    Residual(Box<Residual>),
}

/// A number of either sign and of size 1 to 2, the same on all ranks and in every run.
fn random(seed: u64, index: usize) -> f64 {
    let mut hasher = DefaultHasher::new();
    (seed, index).hash(&mut hasher);
    f64::from_bits(hasher.finish() & !(0x7ff << 52) | 1f64.to_bits())
}

/// A scalar as its type would print it.
pub(super) fn show(kind: Kind, value: Complex64) -> String {
    crate::scalar::with_kind!(kind, T => <T as crate::scalar::Scalar>::narrow(value).to_string())
}

fn result_name(call: &Call) -> String {
    call.routine.argument(C).to_uppercase()
}

fn unexplained(call: &Call, [i, j]: [usize; 2], value: Complex64) -> Error {
    let (name, value) = (result_name(call), show(call.kind, value));
    Error::Verification(format!("{name}({i}, {j}), counted from 0, is {value}, which the inputs do not explain"))
}

fn wrong_rows(call: &Call, count: usize, (row, excess): (usize, f64)) -> Error {
    let (rows, name) = (call.views[C].shape()[0], result_name(call));
    let what = if solves(call) { "the residual".into() } else { name };
    Error::Verification(format!(
        "{count} of the {rows} rows of {what} are wrong; row {row}, counted from 0, is off by {excess:.1e} times \
         what rounding allows"
    ))
}

/// Whether the result is more than a product of the inputs. With α = 0, that of `trsm` is just zero.
fn solves(call: &Call) -> bool {
    use Routine::{Hegst, Potrf, Potri, Trsm, Trtri};
    matches!(call.routine, Trsm(..) | Potrf(_) | Potri(_) | Trtri(..) | Hegst(..)) && call.alpha != Complex64::ZERO
}

impl Check {
    /// Collective: reads the inputs. The routine is not a sum.
    pub fn before(transport: &mut dyn Transport, call: &Call, seed: u64) -> Result<Check> {
        if call.views[C].shape().contains(&0) || !Terms::of(call).product && call.beta == Complex64::ONE {
            return Ok(Check::Settled(Verdict::Passed));
        }
        let mut obstacles = [
            call.operands().any(|(_, view)| view.location != Location::Host),
            call.check(transport.rank()).is_err() || !(call.alpha.is_finite() && call.beta.is_finite()),
        ]
        .map(u64::from);
        transport.max(&mut obstacles)?;
        Ok(match obstacles {
            [0, 0] if solves(call) => Check::Residual(Box::new(Residual::before(transport, call, seed)?)),
            [0, 0] => Check::Product(Box::new(Sums::before(transport, call, seed)?)),
            [0, _] => Check::Settled(Verdict::Unchecked),
            _ => Check::Settled(Verdict::OnDevice),
        })
    }

    /// Whether [`Check::after`] needs the inputs as they were, which they are not if the result overlaps them.
    pub fn reads_inputs_again(&self) -> bool {
        matches!(self, Check::Residual(_))
    }

    /// Collective: reads the result, unless it is not `sound` to do so on some rank.
    pub fn after(self, transport: &mut dyn Transport, call: &Call, sound: bool) -> Result<Verdict> {
        let mut failed = [u64::from(!sound)];
        if !matches!(self, Check::Settled(_)) {
            transport.max(&mut failed)?;
        }
        let verdict = match self {
            Check::Settled(verdict) => return Ok(verdict),
            _ if failed != [0] => return Ok(Verdict::Unchecked),
            Check::Product(sums) => sums.after(transport, call),
            Check::Residual(residual) => residual.after(transport, call),
        };
        // Ranks may round the sums differently, and must still fail together.
        transport.agree(verdict)
    }
}
