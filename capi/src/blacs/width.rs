//! The two widths of ScaLAPACK's integers. Past this module an integer has 64 bits.

use std::ffi::c_void;

/// The width of the integers that a caller passes, or that a BLACS takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// 32 bits, as in most builds.
    Narrow,
    /// 64 bits, known as ILP64.
    Wide,
}

/// Evaluates `$body` with `$Int` naming the integer type of `$width`.
macro_rules! with_int {
    ($width:expr, $Int:ident => $body:expr) => {
        match $width {
            $crate::blacs::Width::Narrow => {
                type $Int = i32;
                $body
            }
            $crate::blacs::Width::Wide => {
                type $Int = i64;
                $body
            }
        }
    };
}
pub(crate) use with_int;

impl Width {
    pub fn bits(self) -> u32 {
        with_int!(self, Int => Int::BITS)
    }

    /// # Safety
    /// `list` points to at least `N` integers of this width.
    #[inline]
    pub unsafe fn read<const N: usize>(self, list: *const c_void) -> [i64; N] {
        // SAFETY: the caller's promise.
        with_int!(self, Int => unsafe { list.cast::<[Int; N]>().read() }.map(i64::from))
    }
}
