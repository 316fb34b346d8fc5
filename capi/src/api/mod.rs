//! The C API. `capi/include/cogemm.h` states each function's contract, which is also what makes
//! the `unsafe` functions here safe to call.
//!
//! Handles are numbers that are looked up, never addresses, so a stale one gives a status. A
//! collective call first lets the ranks agree on whether all of them could decode their arguments.

mod args;
mod between;
mod cholesky;
mod collective;
mod context;
mod handles;
mod layout;
mod moves;
mod numbers;
mod operations;
mod options;
mod processes;
mod status;
mod structured;
mod view;

pub(crate) use args::{count, counts, op, read, slice, with_type};
pub(crate) use context::{finalize_all, fortran_handle_of, release_all};
