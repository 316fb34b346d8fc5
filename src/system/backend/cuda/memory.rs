//! Device and pinned memory that the back end owns, and what kind of memory an address is.
//!
//! Pinning belongs to the allocation. The caller's memory is never registered, so there is nothing
//! to unregister and no address to remember.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUpointer_attribute::*;

use super::device::PrimaryContext;
use super::driver::{Outcome, cu};

static DEVICE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The GPU memory that all contexts of this process hold.
pub(crate) fn device_bytes_of_process() -> usize {
    DEVICE_BYTES.load(Relaxed)
}

/// One allocation, freed when dropped. No queued work may use it by then.
pub(crate) struct Allocation {
    device: Arc<PrimaryContext>,
    ptr: *mut u8,
    len: usize,
    pinned: bool,
}

// SAFETY: the buffer is owned, and CUDA lets any thread free it.
unsafe impl Send for Allocation {}

impl Allocation {
    /// `len` must not be 0.
    pub(crate) fn on_device(device: &Arc<PrimaryContext>, len: usize) -> Outcome<Self> {
        let _bound = device.bind()?;
        let mut address = 0;
        // SAFETY: `address` outlives the call.
        unsafe { cu!(cuMemAlloc_v2(&mut address, len))? };
        DEVICE_BYTES.fetch_add(len, Relaxed);
        Ok(Self { device: device.clone(), ptr: address as *mut u8, len, pinned: false })
    }

    /// Page-locked, and cached like any host memory, because MPI and the CPU read it. `len` must not be 0.
    pub(crate) fn pinned(device: &Arc<PrimaryContext>, len: usize) -> Outcome<Self> {
        let _bound = device.bind()?;
        let mut ptr = ptr::null_mut();
        // SAFETY: `ptr` outlives the call.
        unsafe { cu!(cuMemHostAlloc(&mut ptr, len, 0))? };
        Ok(Self { device: device.clone(), ptr: ptr.cast(), len, pinned: true })
    }

    pub(crate) fn ptr(&self) -> *mut u8 {
        self.ptr
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.pinned {
            DEVICE_BYTES.fetch_sub(self.len, Relaxed);
        }
        // SAFETY: the allocation is ours, and this is its only release.
        self.device.give_back(|| unsafe {
            if self.pinned { cu!(cuMemFreeHost(self.ptr.cast())) } else { cu!(cuMemFree_v2(self.ptr as u64)) }
        });
    }
}

/// What CUDA knows about a range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Residence {
    /// Unknown to CUDA, or not wholly inside one allocation or registration.
    Pageable,
    Pinned,
    Device(usize),
}

/// Classifies the `len` bytes at `start`. A context must be bound.
pub(super) fn residence(start: *const u8, len: usize) -> Outcome<Residence> {
    const HOST: u32 = 1;
    const DEVICE: u32 = 2;
    let (mut kind, mut ordinal, mut base, mut size) = (0u32, 0i32, 0u64, 0usize);
    let mut names = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut values: [*mut c_void; 4] =
        [(&raw mut kind).cast(), (&raw mut ordinal).cast(), (&raw mut base).cast(), (&raw mut size).cast()];
    // SAFETY: each value has its attribute's type. Unlike the singular call, this one accepts any address.
    unsafe { cu!(cuPointerGetAttributes(4, names.as_mut_ptr(), values.as_mut_ptr(), start as u64))? };
    let inside = (start as usize).checked_sub(base as usize).is_some_and(|offset| offset.saturating_add(len) <= size);
    Ok(match kind {
        HOST if inside => Residence::Pinned,
        // Pools and mapped ranges join several allocations, so only the start is judged.
        DEVICE => Residence::Device(ordinal as usize),
        _ => Residence::Pageable,
    })
}
