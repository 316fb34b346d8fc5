//! The workspace pool. It is mapped straight from the system, so that releasing it really gives it back.

pub(crate) mod limits;
pub(crate) mod room;
pub(crate) mod stack;

use std::ptr::NonNull;

/// Calls that need no more than this use memory that was mapped with the context. They cannot fail
/// to allocate, so the ranks need not agree that they succeeded.
pub(crate) const RESERVE: usize = 4 << 20;

/// Less than any mapping.
const SMALL_PAGES: usize = 256 << 10;

struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

impl Mapping {
    fn new(bytes: usize) -> Option<Mapping> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no existing memory.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        let mut mapping = Mapping { start: NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)?, bytes };
        // Small calls stay within the first small pages, so they do not pay for a huge one.
        #[cfg(target_os = "linux")]
        mapping.advise(SMALL_PAGES, libc::MADV_HUGEPAGE);
        Some(mapping)
    }

    /// Applies to the bytes from `start` on, and may discard their contents.
    fn advise(&mut self, start: usize, advice: libc::c_int) {
        // SAFETY: the range lies within this mapping, which nothing uses between calls.
        unsafe { libc::madvise(self.start.as_ptr().add(start).cast(), self.bytes - start, advice) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and no pointer into it outlives a call.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}

pub(crate) struct Pool {
    reserve: Mapping,
    /// How much of the reserve calls have used. The rest has no pages behind it.
    reserve_used: usize,
    large: Option<Mapping>,
    /// How often memory was mapped for a call.
    pub allocations: u64,
}

impl Pool {
    pub fn new() -> Option<Pool> {
        Some(Pool { reserve: Mapping::new(RESERVE)?, reserve_used: 0, large: None, allocations: 0 })
    }

    /// At least `bytes` of page-aligned memory, valid until the next call on this pool.
    pub fn take(&mut self, bytes: usize) -> Option<*mut u8> {
        if bytes > RESERVE && self.large.as_ref().is_none_or(|large| large.bytes < bytes) {
            // The old memory goes first, so the two are never held together.
            self.release();
            // A mapping that took the last of the address space would make the next small allocation abort.
            room::take(bytes, || self.large = Mapping::new(bytes));
            self.large.as_ref()?;
            self.allocations += 1;
        }
        if self.large.is_none() {
            self.reserve_used = self.reserve_used.max(bytes);
        }
        Some(self.large.as_ref().unwrap_or(&self.reserve).start.as_ptr())
    }

    pub fn held(&self) -> usize {
        self.reserve_used + self.large.as_ref().map_or(0, |large| large.bytes)
    }

    pub fn release(&mut self) {
        self.large = None;
        if std::mem::take(&mut self.reserve_used) > 0 {
            self.reserve.advise(0, libc::MADV_DONTNEED);
        }
    }
}
