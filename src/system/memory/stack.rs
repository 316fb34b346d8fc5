//! Gives a call a stack of its own if its thread has little left.
//!
//! A small stack is smaller than it seems: OpenBLAS takes 60 KiB of each for its thread-local data, and its kernels
//! 30 KiB more. Our own need grows with the order of a matrix, since the level-3 routines recurse.

use super::room;

/// With this much left, a call stays on its thread's stack.
const AMPLE: usize = 256 << 10;
const OWN: usize = 1 << 20;

/// Runs `call` on the calling thread, with an ample stack if there is room for one.
#[inline]
pub(crate) fn with_ample<R>(call: impl FnOnce() -> R) -> R {
    match stacker::remaining_stack() {
        Some(left) if left < AMPLE && room::exists_for(OWN) => stacker::grow(OWN, call),
        _ => call(),
    }
}
