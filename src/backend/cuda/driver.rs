//! The CUDA driver: loading it, finding devices, and holding a device's primary context.
//!
//! cudarc's safe layer never restores the caller's context and panics when a library or symbol is
//! missing, so only its raw bindings are used, and every symbol is looked up before the first call.
//! Nothing here is newer than CUDA 12.0.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};

use cudarc::driver::sys::{self, CUresult};

use crate::error::Error;

/// Why CUDA could not do something.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub(crate) message: String,
    pub(crate) out_of_memory: bool,
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), out_of_memory: false }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::Device(fault.message)
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Fault>;

/// Calls a driver function and names it in the fault.
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::driver::check(stringify!($name), cudarc::driver::sys::$name($($argument),*))
    };
}
pub(super) use cu;

pub(super) fn check(call: &str, status: CUresult) -> Outcome {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text: *const c_char = ptr::null();
    // SAFETY: the driver leaves null or a pointer to a static C string.
    let text = unsafe {
        let _ = sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Fault {
        message: format!("{call} failed with CUDA error {} ({})", status as u32, text.to_string_lossy()),
        out_of_memory: status == CUresult::CUDA_ERROR_OUT_OF_MEMORY,
    })
}

const SYMBOLS: &str = "cuInit cuGetErrorString cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetUuid_v2 \
    cuDeviceGetAttribute cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxGetCurrent cuCtxSetCurrent \
    cuCtxGetDevice cuMemGetInfo_v2 cuMemAlloc_v2 cuMemFree_v2 cuMemHostAlloc cuMemFreeHost cuPointerGetAttributes \
    cuMemcpy2DAsync_v2 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuStreamCreate cuStreamDestroy_v2 \
    cuStreamSynchronize cuStreamWaitEvent cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventQuery \
    cuEventElapsedTime";

fn load() -> Outcome {
    // SAFETY: loading the driver runs only its own initialisers, and no symbol is called here.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Fault::new("the CUDA driver (libcuda.so.1) was not found"));
        }
        let missing = |name: &&str| sys::culib().get::<*const c_void>(name.as_bytes()).is_err();
        match SYMBOLS.split_whitespace().find(missing) {
            Some(name) => Err(Fault::new(format!("the CUDA driver is too old: it lacks {name}"))),
            None => Ok(()),
        }
    }
}

static EXITING: AtomicBool = AtomicBool::new(false);

/// Starts the driver, and returns how many devices this process sees (at least one).
pub(crate) fn start() -> Outcome<usize> {
    static LOADED: OnceLock<Outcome> = OnceLock::new();
    static WATCHING: Once = Once::new();
    extern "C" fn note_exit() {
        EXITING.store(true, Ordering::Relaxed);
    }

    LOADED.get_or_init(load).clone()?;
    let mut count = 0;
    // SAFETY: the library is loaded, and `count` outlives the call.
    unsafe {
        cu!(cuInit(0))?;
        cu!(cuDeviceGetCount(&mut count))?;
    }
    // Exit handlers run in reverse, so this one comes before the driver's own. A context that a
    // static destructor drops after that leaves its resources to the operating system.
    // SAFETY: the handler only sets a flag.
    WATCHING.call_once(|| _ = unsafe { libc::atexit(note_exit) });
    match count {
        1.. => Ok(count as usize),
        _ => Err(Fault::new("the CUDA driver sees no device")),
    }
}

/// The device whose context is current on this thread. The driver must have been started.
pub(crate) fn current_device() -> Outcome<Option<usize>> {
    let (mut context, mut device) = (ptr::null_mut(), 0);
    // SAFETY: both results outlive the calls.
    unsafe {
        cu!(cuCtxGetCurrent(&mut context))?;
        if context.is_null() {
            return Ok(None);
        }
        cu!(cuCtxGetDevice(&mut device))?;
    }
    Ok(Some(device as usize))
}

/// One reference to a device's primary context, which the CUDA runtime uses too.
pub(crate) struct Device {
    ordinal: usize,
    handle: sys::CUdevice,
    context: sys::CUcontext,
    max_pitch: usize,
    uuid: u128,
}

// SAFETY: a CUDA context may be current on any number of threads.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// The driver must have been started.
    pub(crate) fn open(ordinal: usize) -> Outcome<Arc<Self>> {
        let (mut handle, mut context, mut max_pitch) = (0, ptr::null_mut(), 0);
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        let pitch = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH;
        // SAFETY: all results outlive the calls.
        unsafe {
            cu!(cuDeviceGet(&mut handle, ordinal as c_int))?;
            cu!(cuDeviceGetUuid_v2(&mut uuid, handle))?;
            cu!(cuDeviceGetAttribute(&mut max_pitch, pitch, handle))?;
            cu!(cuDevicePrimaryCtxRetain(&mut context, handle))?;
        }
        let uuid = u128::from_ne_bytes(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
        Ok(Arc::new(Self { ordinal, handle, context, max_pitch: max_pitch as usize, uuid }))
    }

    pub(crate) fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Equal for all processes on this device, whatever `CUDA_VISIBLE_DEVICES` calls it.
    pub(crate) fn uuid(&self) -> u128 {
        self.uuid
    }

    pub(super) fn max_pitch(&self) -> usize {
        self.max_pitch
    }

    pub(crate) fn name(&self) -> Outcome<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes at most the given length.
        unsafe { cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.handle))? };
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Makes this device's context current until the result is dropped. All other calls need that.
    pub(crate) fn bind(&self) -> Outcome<Bound> {
        if EXITING.load(Ordering::Relaxed) {
            return Err(Fault::new("CUDA cannot be used while the process exits"));
        }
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
    pub(crate) fn memory(&self) -> Outcome<(usize, usize)> {
        let _bound = self.bind()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: both results outlive the call.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok((free, total))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if !EXITING.load(Ordering::Relaxed) {
            // SAFETY: this gives up the one reference that `open` took; the caller's own stay.
            let _ = unsafe { cu!(cuDevicePrimaryCtxRelease_v2(self.handle)) };
        }
    }
}

/// Puts the caller's context back when dropped.
pub(crate) struct Bound {
    previous: Option<sys::CUcontext>,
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
