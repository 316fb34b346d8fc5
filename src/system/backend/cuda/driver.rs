//! The CUDA driver: loading it, calling it, and knowing when it may no longer be called.
//!
//! Nothing here is newer than CUDA 12.0.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use cudarc::driver::sys::{
    CUDA_MEMCPY2D, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUpointer_attribute, CUresult,
    CUstream, CUuuid,
};

use super::library::{Library, functions};
use crate::data::error::Error;
use crate::system::fork;

/// Why CUDA could not do something.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct CudaFault {
    pub(crate) message: String,
    pub(crate) out_of_memory: bool,
}

impl CudaFault {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), out_of_memory: false }
    }
}

impl From<CudaFault> for Error {
    fn from(fault: CudaFault) -> Error {
        Error::Device(fault.message)
    }
}

pub(crate) type Outcome<T = ()> = Result<T, CudaFault>;

functions!(Driver {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorString(u32, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDeviceGetUuid_v2(*mut CUuuid, CUdevice);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuDevicePrimaryCtxGetState(CUdevice, *mut c_uint, *mut c_int);
    cuCtxGetCurrent(*mut CUcontext);
    cuCtxSetCurrent(CUcontext);
    cuCtxGetDevice(*mut CUdevice);
    cuCtxGetId(CUcontext, *mut u64);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFree_v2(CUdeviceptr);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuPointerGetAttributes(c_uint, *mut CUpointer_attribute, *mut *mut c_void, CUdeviceptr);
    cuMemcpy2DAsync_v2(*const CUDA_MEMCPY2D, CUstream);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream);
    cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream);
    cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventQuery(CUevent);
    cuEventElapsedTime(*mut f32, CUevent, CUevent);
});

static DRIVER: OnceLock<Outcome<Driver>> = OnceLock::new();

/// The functions of the driver, which [`start`] has loaded.
pub(super) fn driver() -> &'static Driver {
    DRIVER.get().and_then(|driver| driver.as_ref().ok()).expect("the driver is started before it is used")
}

/// Calls a driver function and names it in the fault.
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::system::backend::cuda::driver::check(
            stringify!($name),
            ($crate::system::backend::cuda::driver::driver().$name)($($argument),*),
        )
    };
}
pub(super) use cu;

pub(super) fn check(call: &str, status: u32) -> Outcome {
    if status == CUresult::CUDA_SUCCESS as u32 {
        return Ok(());
    }
    let mut text: *const c_char = ptr::null();
    // SAFETY: the driver leaves null or a pointer to a static C string.
    let text = unsafe {
        (driver().cuGetErrorString)(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(CudaFault {
        message: format!("{call} failed with CUDA error {status} ({})", text.to_string_lossy()),
        out_of_memory: status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32,
    })
}

functions!(Initializer {
    cuInit(c_uint);
});

/// Whether this is the library that the toolkit ships for linking, in which every call fails.
fn is_stub(library: &Library) -> bool {
    // SAFETY: `cuInit` may be called at any time.
    let status = Initializer::new(|name| library.find(name)).map(|functions| unsafe { (functions.cuInit)(0) });
    status == Ok(CUresult::CUDA_ERROR_STUB_LIBRARY as u32)
}

fn load() -> Outcome<Driver> {
    let names = ["libcuda.so.1", "libcuda.so"].map(String::from);
    let mut problem = "the CUDA driver (libcuda.so.1) was not found".to_owned();
    for library in Library::candidates(&names) {
        if !is_stub(&library) {
            return Driver::new(|name| library.find(name))
                .map_err(|name| CudaFault::new(format!("the CUDA driver is older than 12.0: it lacks {name}")));
        }
        problem = format!("there is no CUDA driver: {} is the toolkit's stub", library.name);
    }
    Err(CudaFault::new(problem))
}

/// Starts the driver, and returns how many devices this process sees (at least one).
pub(crate) fn start() -> Outcome<usize> {
    static WATCHING: Once = Once::new();
    check_running()?;
    STARTED.note();
    DRIVER.get_or_init(load).as_ref().map_err(CudaFault::clone)?;
    let mut count = 0;
    // SAFETY: `count` outlives the call.
    unsafe {
        cu!(cuInit(0))?;
        cu!(cuDeviceGetCount(&mut count))?;
    }
    WATCHING.call_once(watch_for_exit);
    match count {
        1.. => Ok(count as usize),
        _ => Err(CudaFault::new("the CUDA driver sees no device")),
    }
}

/// The newest major version of CUDA that the driver can run. It must have been started.
#[cfg(not(feature = "cublas-link"))]
pub(super) fn major_version() -> Outcome<c_int> {
    let mut version = 0;
    // SAFETY: `version` outlives the call.
    unsafe { cu!(cuDriverGetVersion(&mut version))? };
    Ok(version / 1000)
}

static STARTED: fork::Origin = fork::Origin::new();
static EXITING: AtomicBool = AtomicBool::new(false);

/// Makes [`check_running`] fail before any exit handler that exists now has run.
///
/// Handlers run in reverse order, and the driver and cuBLAS add theirs as their parts are first used, so this
/// follows every such use. A context that a static destructor drops later leaves its resources to the system.
pub(super) fn watch_for_exit() {
    extern "C" fn note_exit() {
        EXITING.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::atexit(note_exit) };
}

pub(super) fn check_running() -> Outcome {
    match EXITING.load(Ordering::Relaxed) {
        true => Err(CudaFault::new("CUDA cannot be used while the process exits")),
        false if STARTED.is_inherited() => Err(CudaFault::new("a child of fork cannot use CUDA after its parent has")),
        false => Ok(()),
    }
}
