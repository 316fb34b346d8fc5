//! A thread's floating-point mode: how it rounds, whether it flushes tiny numbers to zero, and which faults trap.
//!
//! A thread inherits the mode of the one that starts it, and the host may change its own at any time.

/// The mode, without the flags that tell which faults have occurred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FloatMode(u32);

/// All kernels compute in SSE and AVX registers, which MXCSR governs.
#[cfg(target_arch = "x86_64")]
impl FloatMode {
    pub fn of_this_thread() -> FloatMode {
        const FLAGS: u32 = 0x3f;
        let mut register = 0u32;
        // SAFETY: this only stores four bytes in `register`.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut register, options(nostack, preserves_flags)) };
        FloatMode(register & !FLAGS)
    }

    pub fn apply(self) {
        // SAFETY: the value came from this register, and the thread only does work of a caller that has this mode.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatMode {
    pub fn of_this_thread() -> FloatMode {
        let register: u64;
        // SAFETY: this only reads a register, whose upper half is reserved.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) register, options(nomem, nostack, preserves_flags)) };
        FloatMode(register as u32)
    }

    pub fn apply(self) {
        // SAFETY: the value came from this register, and the thread only does work of a caller that has this mode.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) u64::from(self.0), options(nomem, nostack)) };
    }
}

/// Standard C tells only the rounding.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
impl FloatMode {
    pub fn of_this_thread() -> FloatMode {
        unsafe extern "C" {
            safe fn fegetround() -> std::ffi::c_int;
        }
        FloatMode(fegetround() as u32)
    }

    pub fn apply(self) {
        unsafe extern "C" {
            safe fn fesetround(mode: std::ffi::c_int) -> std::ffi::c_int;
        }
        fesetround(self.0 as std::ffi::c_int);
    }
}
