//! What all collective calls share.
//!
//! A rank that cannot decode its arguments does not know the plan, so it could not take its part
//! in it. Each collective call therefore decodes, lets the ranks agree that all could, and only then starts.

use std::ffi::c_int;

use cogemm::{Error, Result};

use super::args;
use super::context::{HeldContext, with_context};
use super::handles::CHandle;
use super::status::status_of;
use super::view::CMatrix;
use crate::host;

pub fn collective(routine: &str, context: CHandle, body: impl FnOnce(&mut HeldContext) -> Result<()>) -> c_int {
    status_of(routine, || {
        host::check_mpi().map_err(Error::Mpi)?;
        with_context(context, body)
    })
}

/// Collective: what `decode` gives, if it succeeds on all ranks and they store each of the `operands` in the same
/// order. Else the error of the lowest rank where it fails.
pub fn agree<T, const N: usize>(
    context: &mut HeldContext,
    operands: [&CMatrix; N],
    decode: impl FnOnce(&HeldContext) -> Result<T>,
) -> Result<T> {
    let decoded = decode(context);
    let orders = operands.iter().fold(0, |orders, operand| 2 * orders + operand.order() as u64);
    let outcome = decoded.as_ref().map(|_| orders).map_err(|error| match error {
        Error::Argument { name, problem, .. } => {
            Error::argument(name, format!("on rank {}, {problem}", context.rank()))
        }
        other => other.clone(),
    });
    context.agree_alike("the storage order of an operand (cogemm_row_major)", outcome).and(decoded)
}

/// Tells all ranks that this one's `element_type` is none of the four.
pub fn refuse_type(context: &mut HeldContext, element_type: c_int) -> Result<()> {
    agree(context, [], |_| args::kind(element_type)).map(drop)
}

/// Runs the collective call `$routine` as `$function::<T>(context, arguments)`, for the element type `$code`.
macro_rules! for_type {
    ($routine:expr, $handle:expr, $code:expr, $function:ident($($argument:expr),*)) => {
        $crate::api::collective::collective($routine, $handle, |context| {
            $crate::api::with_type!(
                $code,
                T => $function::<T>(context, $($argument),*),
                $crate::api::collective::refuse_type(context, $code)
            )
        })
    };
}
pub(super) use for_type;

/// Demands a shape, after any transposition. The engine would too, but only on the rank that has it wrong.
pub fn demand_shape(name: &str, (rows, cols): (usize, usize), (m, n): (usize, usize)) -> Result<()> {
    match (rows, cols) == (m, n) {
        true => Ok(()),
        false => Err(Error::argument(name, format!("it is {rows} x {cols}, but must be {m} x {n} here"))),
    }
}
