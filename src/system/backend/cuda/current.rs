//! Which GPU the calling thread has made current.

use std::collections::BTreeMap;
use std::ptr;

use cudarc::driver::sys::{CUcontext, CUresult};

use super::driver::{Outcome, check, cu, driver};
use crate::system::fork::Lock;

/// The device of each primary context that has been held, by the context's address.
static ORDINALS: Lock<BTreeMap<usize, usize>> = Lock::new(BTreeMap::new());

/// Remembers a primary context's device, which the driver does not tell once the program has reset it.
pub(super) fn note(context: CUcontext, ordinal: usize) {
    ORDINALS.lock().insert(context.addr(), ordinal);
}

/// The device whose context is current on this thread. The driver must have been started.
pub(super) fn ordinal() -> Outcome<Option<usize>> {
    let (mut context, mut device) = (ptr::null_mut(), 0);
    // SAFETY: both results outlive the calls.
    let status = unsafe {
        cu!(cuCtxGetCurrent(&mut context))?;
        if context.is_null() {
            return Ok(None);
        }
        (driver().cuCtxGetDevice)(&mut device)
    };
    if status == CUresult::CUDA_ERROR_CONTEXT_IS_DESTROYED as u32 {
        // A context that was reset stays current, and the program's next CUDA call starts it again.
        return Ok(ORDINALS.lock().get(&context.addr()).copied());
    }
    check("cuCtxGetDevice", status).map(|()| Some(device as usize))
}
