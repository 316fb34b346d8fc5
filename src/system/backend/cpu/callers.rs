//! Holds the threads that cogemm has inside the BLAS to the number that the library was built for.
//!
//! OpenBLAS keeps a table with a buffer for each caller. With too many it ends the process, or in newer versions
//! warns and may crash. The count covers the whole process, since several of the host's threads may have contexts.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::system::fork;

/// The low half counts the threads. The high half is the [`fork::generation`] of the process that they belong to.
static INSIDE: AtomicU64 = AtomicU64::new(0);

/// Runs `call` once fewer than `most` other threads are in here.
#[inline]
pub(super) fn admit(most: usize, call: impl FnOnce()) {
    // What a parent of this process counted is less than this.
    let none = u64::from(fork::generation()) << 32;
    let enter = |inside: u64| Some(inside.max(none) + 1).filter(|inside| inside - none <= most as u64);
    while INSIDE.fetch_update(Acquire, Relaxed, enter).is_err() {
        std::thread::sleep(Duration::from_micros(50));
    }
    call();
    INSIDE.fetch_sub(1, Release);
}
