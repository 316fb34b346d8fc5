//! Whether the address space has room for what a kernel or a thread will map, as under `ulimit -v`.
//!
//! The kernels cannot report that it has none: OpenBLAS tries for ever, and faer and BLIS end the process.

use std::sync::{Mutex, Once, PoisonError};

/// Left over for MPI and for small allocations.
const SLACK: usize = 8 << 20;
/// A thread's stack. An OpenMP runtime takes the usual `ulimit -s`.
pub(super) const STACK: usize = 8 << 20;

pub(super) fn exists_for(bytes: usize) -> bool {
    let (bytes, access) = (bytes.saturating_add(SLACK), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches no existing memory, and nothing else learns of it.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0);
        start != libc::MAP_FAILED && libc::munmap(start, bytes) == 0
    }
}

/// Runs `allocate` if there is room for `bytes`, and says whether it did. Two threads never count on the same room.
#[cold]
pub(super) fn take(bytes: usize, allocate: impl FnOnce()) -> bool {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    exists_for(bytes).then(allocate).is_some()
}

/// Says once that a slower way is taken.
#[cold]
pub(super) fn warn() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        crate::error::say(format_args!(
            "warning: there is too little address space for the local kernel's buffers or threads, \
             so products on this rank are slower; raise ulimit -v"
        ))
    });
}
