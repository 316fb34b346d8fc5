//! How a check ends, and the words for a failure.

use num_complex::Complex64;

use crate::data::call::Call;
use crate::data::dims::Operand::C;
use crate::data::error::Error;
use crate::data::routine::Routine;
use crate::data::scalar::Kind;

/// What became of a call that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::system::observe) enum CheckVerdict {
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

/// A scalar as its type would print it.
pub(in crate::system::observe) fn show(kind: Kind, value: Complex64) -> String {
    crate::data::scalar::with_kind!(kind, T => <T as crate::data::scalar::Scalar>::narrow(value).to_string())
}

fn result_name(call: &Call) -> String {
    call.routine.argument(C).to_uppercase()
}

pub(super) fn unexplained(call: &Call, [i, j]: [usize; 2], value: Complex64) -> Error {
    let (name, value) = (result_name(call), show(call.kind, value));
    Error::Verification(format!("{name}({i}, {j}), counted from 0, is {value}, which the inputs do not explain"))
}

pub(super) fn wrong_rows(call: &Call, count: usize, (row, excess): (usize, f64)) -> Error {
    let (rows, name) = (call.views[C].shape()[0], result_name(call));
    let what = if solves(call) { "the residual".into() } else { name };
    Error::Verification(format!(
        "{count} of the {rows} rows of {what} are wrong; row {row}, counted from 0, is off by {excess:.1e} times \
         what rounding allows"
    ))
}

/// Whether the result is more than a product of the inputs. With α = 0, that of `trsm` is just zero.
pub(super) fn solves(call: &Call) -> bool {
    use Routine::{Hegst, Potrf, Potri, Trsm, Trtri};
    matches!(call.routine, Trsm(..) | Potrf(_) | Potri(_) | Trtri(..) | Hegst(..)) && call.alpha != Complex64::ZERO
}
