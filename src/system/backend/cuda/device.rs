//! Holds a device's primary context, makes it current, and notices when the program has reset it.
//!
//! `cudaDeviceReset` destroys everything in the context, but keeps its address and the references to it.
//! Only its id tells the new context from the old. Handles from the old one are forgotten, never released.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::CUcontext;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH;

use super::card::Card;
use super::current;
use super::driver::{CudaFault, Outcome, check_running, cu};

/// One reference to a device's primary context, which the CUDA runtime uses too.
pub(crate) struct PrimaryContext {
    pub(super) card: Card,
    context: CUcontext,
    id: Option<u64>,
    max_pitch: usize,
}

// SAFETY: a CUDA context may be current on any number of threads.
unsafe impl Send for PrimaryContext {}
// SAFETY: as above.
unsafe impl Sync for PrimaryContext {}

impl PrimaryContext {
    pub(super) fn open(card: Card) -> Outcome<Arc<Self>> {
        let (mut context, max_pitch) = (ptr::null_mut(), card.attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH)? as usize);
        // SAFETY: `context` outlives the call.
        unsafe { cu!(cuDevicePrimaryCtxRetain(&mut context, card.handle))? };
        let mut device = Self { card, context, id: None, max_pitch };
        device.id = device.present_id()?;
        current::note(context, card.ordinal);
        Ok(Arc::new(device))
    }

    pub(super) fn max_pitch(&self) -> usize {
        self.max_pitch
    }

    /// `None` from a reset until the context is started again, when it may not be asked for its id.
    fn present_id(&self) -> Outcome<Option<u64>> {
        let (mut flags, mut active, mut id) = (0, 0, 0);
        // SAFETY: the results outlive the calls, and an active primary context has the address that we retained.
        unsafe {
            cu!(cuDevicePrimaryCtxGetState(self.card.handle, &mut flags, &mut active))?;
            if active == 0 {
                return Ok(None);
            }
            cu!(cuCtxGetId(self.context, &mut id))?;
        }
        Ok(Some(id))
    }

    /// Fails if what was made in this context is gone.
    pub(super) fn check_alive(&self) -> Outcome {
        check_running()?;
        match self.present_id()? == self.id {
            true => Ok(()),
            false => Err(CudaFault::new(format!("the program has reset GPU {}", self.card.ordinal))),
        }
    }

    /// Makes this device's context current until the result is dropped. All other calls need that.
    pub(super) fn bind(&self) -> Outcome<Bound> {
        self.check_alive()?;
        let mut previous = ptr::null_mut();
        // SAFETY: `self` keeps the context alive.
        unsafe {
            cu!(cuCtxGetCurrent(&mut previous))?;
            if previous == self.context {
                return Ok(Bound { previous: None, thread: PhantomData });
            }
            cu!(cuCtxSetCurrent(self.context))?;
        }
        Ok(Bound { previous: Some(previous), thread: PhantomData })
    }

    /// Gives a resource back from a `Drop`, where a failure can only be ignored.
    pub(super) fn give_back(&self, call: impl FnOnce() -> Outcome) {
        if let Ok(_bound) = self.bind() {
            let _ = call();
        }
    }

    /// The free and the total bytes of device memory.
    pub(super) fn memory(&self) -> Outcome<(usize, usize)> {
        let _bound = self.bind()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: both results outlive the call.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok((free, total))
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        if check_running().is_ok() {
            // SAFETY: this gives up the one reference that `open` took; the caller's own stay.
            let _ = unsafe { cu!(cuDevicePrimaryCtxRelease_v2(self.card.handle)) };
        }
    }
}

/// Puts the caller's context back when dropped.
pub(crate) struct Bound {
    previous: Option<CUcontext>,
    thread: PhantomData<*const ()>,
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: it was current on this thread a moment ago, or is null.
            let _ = unsafe { cu!(cuCtxSetCurrent(previous)) };
        }
    }
}
