//! Whether the address space has room for what a workspace, a kernel or a thread will map, as under `ulimit -v`.
//!
//! The kernels cannot report that it has none: OpenBLAS tries for ever, and faer and BLIS end the process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::system::fork::Lock;

/// Left over for MPI and for small allocations.
const SLACK: usize = 8 << 20;
/// A thread's stack. An OpenMP runtime takes the usual `ulimit -s`.
pub(crate) const STACK: usize = 8 << 20;

/// Whether `bytes` can be mapped, and leave the slack.
pub(crate) fn exists_for(bytes: usize) -> bool {
    can_map(bytes.saturating_add(SLACK))
}

/// Whether so much of the slack has been used up that a large call had better not begin.
pub(crate) fn is_exhausted() -> bool {
    !can_map(SLACK / 2)
}

fn can_map(bytes: usize) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches no existing memory, and nothing else learns of it.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0);
        start != libc::MAP_FAILED && libc::munmap(start, bytes) == 0
    }
}

/// Runs `allocate` if there is room for `bytes`, and says whether it did. Two threads never count on the same room.
#[cold]
pub(crate) fn take(bytes: usize, allocate: impl FnOnce()) -> bool {
    static TURN: Lock<()> = Lock::new(());
    let _turn = TURN.lock();
    exists_for(bytes).then(allocate).is_some()
}

/// Says once that a slower way is taken.
#[cold]
pub(crate) fn warn() {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        crate::system::say(format_args!(
            "warning: there is too little address space for the workspace, or for the local kernel's buffers or \
             threads, so calls on this rank are slower; raise ulimit -v"
        ))
    }
}
