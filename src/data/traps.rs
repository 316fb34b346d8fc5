//! Hides from the host the floating-point faults of arithmetic whose results are thrown away.

use std::hint::black_box;

use environment::Held;

/// Runs `work` with no traps, and forgets the flags that it raises. Rounding and flush-to-zero stay as they are.
#[inline]
pub(crate) fn untrapped<R>(work: impl FnOnce() -> R) -> R {
    let _held = Held::new();
    // The compiler must not move the arithmetic out from between the two changes of the environment.
    black_box(black_box(work)())
}

/// Nothing here computes on the x87 unit, and saving its state too would take longer than a tiny product.
#[cfg(target_arch = "x86_64")]
mod environment {
    use std::arch::asm;

    /// The bits of MXCSR that keep each fault from trapping.
    const MASKS: u32 = 0x1f80;

    /// The host's MXCSR register, which is put back when this is dropped.
    pub struct Held(u32);

    #[inline]
    fn read() -> u32 {
        let mut register = 0u32;
        // SAFETY: this only stores four bytes in `register`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut register, options(nostack, preserves_flags)) };
        register
    }

    impl Held {
        #[inline]
        pub fn new() -> Held {
            let register = read();
            let masked = register | MASKS;
            if masked != register {
                // SAFETY: the value came from this register, and masking traps changes no result.
                unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const masked, options(nostack)) };
            }
            Held(register)
        }
    }

    impl Drop for Held {
        #[inline]
        fn drop(&mut self) {
            if read() != self.0 {
                // SAFETY: the value came from this register.
                unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod environment {
    use std::ffi::c_int;

    /// The host's `fenv_t`, which is put back when this is dropped. It has room for that of any C library.
    #[repr(C)]
    pub struct Held([u64; 32]);

    unsafe extern "C" {
        safe fn feholdexcept(saved: &mut Held) -> c_int;
        fn fesetenv(saved: &Held) -> c_int;
    }

    impl Held {
        pub fn new() -> Held {
            let mut held = Held([0; 32]);
            feholdexcept(&mut held);
            held
        }
    }

    impl Drop for Held {
        fn drop(&mut self) {
            // SAFETY: `feholdexcept` has filled it.
            unsafe { fesetenv(self) };
        }
    }
}
