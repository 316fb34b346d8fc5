//! The CUDA that an application would call itself, on the first visible device.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::ptr;

use cudarc::driver::sys;

use crate::Outcome;
use crate::trial::Array;

/// Holds the device's primary context, and makes it current on the thread that created it.
pub struct Current(sys::CUdevice);

impl Current {
    pub fn new() -> Outcome<Current> {
        let (mut device, mut context) = (0, ptr::null_mut());
        // SAFETY: the results outlive the calls.
        unsafe {
            sys::cuInit(0).result()?;
            sys::cuDeviceGet(&mut device, 0).result()?;
            sys::cuDevicePrimaryCtxRetain(&mut context, device).result()?;
            sys::cuCtxSetCurrent(context).result()?;
        }
        Ok(Current(device))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: `new` retained it.
        let _ = unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.0) };
    }
}

/// Destroys everything that this process has on the device. Other processes are not affected.
pub fn reset_context() -> Outcome {
    // SAFETY: the callers hold nothing there themselves.
    Ok(unsafe { sys::cuDevicePrimaryCtxReset_v2(0) }.result()?)
}

pub fn free_bytes() -> Outcome<usize> {
    let (mut free, mut total) = (0, 0);
    // SAFETY: the results outlive the call.
    unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total).result()? };
    Ok(free)
}

pub fn synchronize() -> Outcome {
    // SAFETY: it takes no arguments.
    Ok(unsafe { sys::cuCtxSynchronize() }.result()?)
}

/// A copy of a slice in device memory.
pub struct OnDevice<T>(pub *mut T);

impl<T> OnDevice<T> {
    pub fn new(data: &[T]) -> Outcome<Self> {
        let mut address = 0;
        // SAFETY: the result outlives the call.
        unsafe { sys::cuMemAlloc_v2(&mut address, size_of_val(data)).result()? };
        let copy = OnDevice(address as *mut T);
        copy.write(data).map(|()| copy)
    }

    /// `data` is as long as the slice that was copied.
    pub fn write(&self, data: &[T]) -> Outcome {
        // SAFETY: the driver checks the device range, and the copy ends before this returns.
        unsafe { sys::cuMemcpyHtoDAsync_v2(self.0 as u64, data.as_ptr().cast(), size_of_val(data), ptr::null_mut()) }
            .result()?;
        synchronize()
    }

    /// `data` is as long as the slice that was copied.
    pub fn read(&self, data: &mut [T]) -> Outcome {
        // SAFETY: the driver checks the device range, and the copy ends before this returns.
        unsafe {
            sys::cuMemcpyDtoHAsync_v2(data.as_mut_ptr().cast(), self.0 as u64, size_of_val(data), ptr::null_mut())
        }
        .result()?;
        synchronize()
    }
}

impl<T> Drop for OnDevice<T> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it.
        let _ = unsafe { sys::cuMemFree_v2(self.0 as u64) };
    }
}

/// A copy of a slice in page-locked memory.
pub struct Pinned<T>(*mut [T]);

impl<T: Copy> Pinned<T> {
    pub fn copy_of(data: &[T]) -> Outcome<Self> {
        let mut start = ptr::null_mut();
        // SAFETY: the new memory has the size of `data`.
        unsafe {
            sys::cuMemHostAlloc(&mut start, size_of_val(data), sys::CU_MEMHOSTALLOC_PORTABLE).result()?;
            start.cast::<T>().copy_from(data.as_ptr(), data.len());
        }
        Ok(Pinned(ptr::slice_from_raw_parts_mut(start.cast(), data.len())))
    }
}

impl<T> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is ours, and initialised.
        unsafe { &*self.0 }
    }
}

impl<T> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the memory is ours, and initialised.
        unsafe { &mut *self.0 }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: `copy_of` allocated it.
        let _ = unsafe { sys::cuMemFreeHost(self.0.cast()) };
    }
}

/// Where the operands lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Pageable,
    Pinned,
    Device,
}

impl Place {
    pub const ALL: [Place; 3] = [Place::Pageable, Place::Pinned, Place::Device];

    /// Runs `body` on the arrays, or on copies of them in this place. The last one is the output.
    pub fn holding<T: Copy>(self, [a, b, c]: [&mut [T]; 3], body: impl FnOnce([Array<T>; 3]) -> Outcome) -> Outcome {
        let _gpu = (self != Place::Pageable).then(Current::new).transpose()?;
        match self {
            Place::Pageable => body([a, b, c].map(|array| (array.as_mut_ptr(), None))),
            Place::Pinned => {
                let mut copies = [Pinned::copy_of(a)?, Pinned::copy_of(b)?, Pinned::copy_of(c)?];
                body(copies.each_mut().map(|copy| (copy.as_mut_ptr(), None))).map(|()| c.copy_from_slice(&copies[2]))
            }
            Place::Device => {
                let copies = [OnDevice::new(a)?, OnDevice::new(b)?, OnDevice::new(c)?];
                body(copies.each_ref().map(|copy| (copy.0, Some(ptr::null_mut()))))?;
                copies[2].read(c)
            }
        }
    }
}

/// Keeps a slice page-locked.
pub struct Registered(*mut c_void);

impl Registered {
    /// # Safety
    /// The slice outlives the result.
    pub unsafe fn new<T>(data: &mut [T]) -> Outcome<Registered> {
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemHostRegister_v2(data.as_mut_ptr().cast(), size_of_val(data), 0).result()? };
        Ok(Registered(data.as_mut_ptr().cast()))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: `new` registered it.
        let _ = unsafe { sys::cuMemHostUnregister(self.0) };
    }
}
