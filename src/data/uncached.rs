//! Copies that do not read their target into the cache first.
//!
//! An ordinary store fetches the line that it overwrites, so a copy far larger than the cache moves its bytes three
//! times instead of two. `memcpy` avoids that only for runs of many megabytes, and a tile's columns are shorter.

use std::ops::Range;

use num_complex::Complex64;

use crate::data::pack::Move;

/// A shorter run has too few whole cache lines.
const SHORTEST_RUN: usize = 1024;

impl Move<'_> {
    /// [`Move::run`], for a target that nothing will read soon.
    ///
    /// # Safety
    /// As for [`Move::run`].
    pub unsafe fn run_past_cache(&self, columns: Range<usize>) {
        let (element, (from, to)) = (self.kind.bytes(), (self.from.0, self.to.0));
        let is_verbatim = (self.alpha, self.beta) == (Complex64::ONE, Complex64::ZERO) && !self.transpose;
        if !is_verbatim || self.mask.is_some() || self.spans[0].iter().all(|span| span.len * element < SHORTEST_RUN) {
            // SAFETY: the caller's promise.
            return unsafe { self.run(columns) };
        }
        let mut ordinal = 0;
        self.for_each_run(1, |col, to_col, len| {
            for j in columns.start.saturating_sub(ordinal)..columns.end.saturating_sub(ordinal).min(len) {
                self.for_each_run(0, |row, to_row, len| {
                    let (from, to) = (from.at([row, col + j], element), to.at([to_row, to_col + j], element));
                    // SAFETY: these are addressed elements, which do not overlap.
                    unsafe { copy(from.ptr, to.ptr, len * element) };
                });
            }
            ordinal += len;
        });
        // SAFETY: every x86-64 has SSE. It orders the stores before whatever tells another thread or the GPU of them.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`]. A store fence follows before anything reads the target.
#[cfg(target_arch = "x86_64")]
unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{__m128i, _mm_stream_si128};
    const LINE: usize = 64;
    let start = to.align_offset(LINE).min(bytes);
    let end = bytes - (bytes - start) % LINE;
    // SAFETY: the caller's promise; the streamed stores are aligned.
    unsafe {
        from.copy_to_nonoverlapping(to, start);
        for at in (start..end).step_by(LINE) {
            let line = from.add(at).cast::<[__m128i; 4]>().read_unaligned();
            (0..4).for_each(|part| _mm_stream_si128(to.add(at).cast::<__m128i>().add(part), line[part]));
        }
        from.add(end).copy_to_nonoverlapping(to.add(end), bytes - end);
    }
}

/// Other processors notice a stream of whole lines by themselves.
#[cfg(not(target_arch = "x86_64"))]
use std::ptr::copy_nonoverlapping as copy;
