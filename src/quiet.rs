//! Arithmetic that may overflow or make NaN on purpose, of which the host must notice nothing.

use std::ffi::c_int;
use std::hint::black_box;

/// Room for the `fenv_t` of any C library.
#[repr(C, align(16))]
struct FloatEnvironment([u8; 128]);

unsafe extern "C" {
    fn feholdexcept(saved: *mut FloatEnvironment) -> c_int;
    fn fesetenv(saved: *const FloatEnvironment) -> c_int;
}

impl Drop for FloatEnvironment {
    fn drop(&mut self) {
        // SAFETY: `feholdexcept` has filled it.
        unsafe { fesetenv(self) };
    }
}

/// Runs `work` with this thread's floating-point traps off, and then puts its traps and flags back as they were.
pub(crate) fn quietly<R>(work: impl FnOnce() -> R) -> R {
    let mut saved = FloatEnvironment([0; 128]);
    // SAFETY: there is room for the environment.
    unsafe { feholdexcept(&raw mut saved) };
    // The compiler knows nothing of flags, and could otherwise move arithmetic past either call.
    black_box(black_box(work)())
}
