//! Loads and steers the stand-in, and plays the part of an application that uses CUDA itself.

use std::ffi::{CStr, CString, c_char, c_void};
use std::process::Command;
use std::ptr;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::{self, CUresult};

use crate::case::Place;

struct Controls {
    configure: unsafe extern "C" fn(*const c_char),
    count: unsafe extern "C" fn(*const c_char) -> f64,
    hide_devices: unsafe extern "C" fn(),
}

/// A library that is already loaded answers to its soname, so this takes the place of `LD_LIBRARY_PATH`.
fn controls() -> &'static Controls {
    static CONTROLS: OnceLock<Controls> = OnceLock::new();
    CONTROLS.get_or_init(|| {
        let mut make = Command::new("make");
        let built = make
            .args(["-s", "cuda-stand-in"])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env_remove("MAKEFLAGS")
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let folder = String::from_utf8(built.stdout).unwrap().lines().last().unwrap().to_owned();
        let [driver, _] = ["libcuda.so", "libcublas.so"].map(|name| {
            // SAFETY: the path is a C string.
            let library =
                unsafe { libc::dlopen(CString::new(format!("{folder}/{name}")).unwrap().as_ptr(), libc::RTLD_NOW) };
            assert!(!library.is_null(), "cannot load {folder}/{name}");
            library
        });
        Controls {
            configure: symbol(driver, c"cuda_stand_in_configure"),
            count: symbol(driver, c"cuda_stand_in_count"),
            hide_devices: symbol(driver, c"cuda_stand_in_hide_devices"),
        }
    })
}

fn symbol<F>(library: *mut c_void, name: &CStr) -> F {
    // SAFETY: the library is loaded, and `Controls` gives each function its C type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        assert!(!address.is_null(), "the stand-in lacks {name:?}");
        std::mem::transmute_copy(&address)
    }
}

const RESOURCES: [&str; 7] =
    ["device_bytes", "pinned_bytes", "registered_bytes", "streams", "events", "handles", "contexts"];

/// One test's exclusive use of the stand-in. A test that leaks fails when this is dropped.
pub struct StandIn {
    _turn: MutexGuard<'static, ()>,
}

impl StandIn {
    pub fn new(settings: &str) -> StandIn {
        static TURN: Mutex<()> = Mutex::new(());
        let stand_in = StandIn { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) };
        stand_in.configure(settings);
        stand_in
    }

    /// Also restarts the counts.
    pub fn configure(&self, settings: &str) {
        // SAFETY: the text is a C string.
        unsafe { (controls().configure)(CString::new(settings).unwrap().as_ptr()) }
    }

    pub fn value(&self, name: &str) -> f64 {
        // SAFETY: the name is a C string.
        unsafe { (controls().count)(CString::new(name).unwrap().as_ptr()) }
    }

    pub fn count(&self, name: &str) -> usize {
        self.value(name) as usize
    }

    pub fn hide_devices_from_this_thread(&self) {
        // SAFETY: it only sets a flag.
        unsafe { (controls().hide_devices)() }
    }

    #[track_caller]
    pub fn assert_nothing_held(&self) {
        assert_eq!(RESOURCES.map(|name| (name, self.count(name))), RESOURCES.map(|name| (name, 0)));
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_nothing_held();
        }
    }
}

#[track_caller]
pub fn ok(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

/// What `cudaDeviceReset` does.
pub fn reset(device: i32) {
    // SAFETY: the test holds nothing in that context.
    ok(unsafe { sys::cuDevicePrimaryCtxReset_v2(device) });
}

pub fn current_context() -> sys::CUcontext {
    let mut context = ptr::null_mut();
    // SAFETY: `context` outlives the call.
    unsafe {
        ok(sys::cuInit(0));
        ok(sys::cuCtxGetCurrent(&mut context));
    }
    context
}

/// What `cudaSetDevice` and `cudaStreamCreate` leave behind, and the memory allocated since.
pub struct Application {
    device: i32,
    pub context: sys::CUcontext,
    pub stream: sys::CUstream,
    device_memory: Vec<u64>,
    pinned_memory: Vec<*mut c_void>,
}

impl Application {
    pub fn on(device: i32) -> Application {
        let (mut context, mut stream) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the results outlive the calls.
        unsafe {
            ok(sys::cuInit(0));
            ok(sys::cuDevicePrimaryCtxRetain(&mut context, device));
            ok(sys::cuCtxSetCurrent(context));
            ok(sys::cuStreamCreate(&mut stream, 1));
        }
        Application { device, context, stream, device_memory: Vec::new(), pinned_memory: Vec::new() }
    }

    pub fn allocate<T>(&mut self, len: usize) -> *mut T {
        let mut address = 0;
        // SAFETY: `address` outlives the call.
        ok(unsafe { sys::cuMemAlloc_v2(&mut address, len.max(1) * size_of::<T>()) });
        self.device_memory.push(address);
        address as *mut T
    }

    /// The flag tells the stand-in that this is the program's memory, and not a staging buffer.
    pub fn allocate_pinned<T>(&mut self, len: usize) -> *mut T {
        let mut address = ptr::null_mut();
        // SAFETY: `address` outlives the call.
        ok(unsafe { sys::cuMemHostAlloc(&mut address, len.max(1) * size_of::<T>(), sys::CU_MEMHOSTALLOC_PORTABLE) });
        self.pinned_memory.push(address);
        address.cast()
    }

    pub fn pin<T>(&mut self, data: &[T]) -> *mut T {
        let pinned = self.allocate_pinned::<T>(data.len());
        // SAFETY: the new memory has the length of `data`.
        unsafe { pinned.copy_from(data.as_ptr(), data.len()) };
        pinned
    }

    /// Only queues the copy, so whoever reads the result must follow the stream.
    pub fn upload<T>(&mut self, data: &[T]) -> *mut T {
        let (from, to) = (self.pin(data), self.allocate::<T>(data.len()));
        // SAFETY: both have the length of `data`, and live until `self` is dropped.
        ok(unsafe { sys::cuMemcpyHtoDAsync_v2(to as u64, from.cast(), size_of_val(data), self.stream) });
        to
    }

    pub fn download<T>(&self, from: *const T, to: &mut [T]) {
        // SAFETY: the stand-in checks `from`, and the copy ends before this returns.
        unsafe {
            ok(sys::cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from as u64, size_of_val(to), self.stream));
            ok(sys::cuStreamSynchronize(self.stream));
        }
    }

    /// `data` itself, or a copy of it in another place.
    pub fn place<T>(&mut self, data: &mut [T], place: Place) -> *mut T {
        match place {
            Place::Pageable => data.as_mut_ptr(),
            Place::Pinned => self.pin(data),
            Place::Device => self.upload(data),
        }
    }

    /// Brings back what [`Application::place`] has put elsewhere.
    pub fn fetch<T>(&self, from: *const T, to: &mut [T], place: Place) {
        match place {
            Place::Pageable => {}
            // SAFETY: the pinned copy has the same length.
            Place::Pinned => unsafe { from.copy_to(to.as_mut_ptr(), to.len()) },
            Place::Device => self.download(from, to),
        }
    }

    pub fn make_current(&self) {
        // SAFETY: the context is retained.
        ok(unsafe { sys::cuCtxSetCurrent(self.context) });
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.make_current();
        // SAFETY: all of this is ours, and idle once the stream has been waited for.
        unsafe {
            let _ = sys::cuStreamSynchronize(self.stream);
            self.device_memory.iter().for_each(|&address| ok(sys::cuMemFree_v2(address)));
            self.pinned_memory.iter().for_each(|&address| ok(sys::cuMemFreeHost(address)));
            ok(sys::cuStreamDestroy_v2(self.stream));
            ok(sys::cuCtxSetCurrent(ptr::null_mut()));
            ok(sys::cuDevicePrimaryCtxRelease_v2(self.device));
        }
    }
}
