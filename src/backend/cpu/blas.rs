//! Finds the process's own Fortran `?gemm_`, and judges whether it is a tuned one.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute_copy};
use std::sync::OnceLock;

use crate::backend::Gemm;
use crate::error::{Error, Result};
use crate::scalar::{Scalar, with_kind};

type Int = *const i64;
type Data = *const u8;
type GemmFn =
    unsafe extern "C" fn(Data, Data, Int, Int, Int, Data, Data, Int, Data, Int, Data, *mut u8, Int, usize, usize);

/// Tuned libraries: a name, a symbol that only they export, and a word of their file's path.
const TUNED: [(&str, &CStr, &str); 8] = [
    ("OpenBLAS", c"openblas_get_corename", "openblas"),
    ("MKL", c"MKL_Get_Max_Threads", "libmkl"),
    ("BLIS", c"bli_thread_get_num_threads", "blis"),
    ("FlexiBLAS", c"flexiblas_get_num_threads", "flexiblas"),
    ("Arm Performance Libraries", c"armplversion", "libarmpl"),
    ("NVPL", c"nvpl_blas_get_version", "libnvpl"),
    ("Cray LibSci", c"libsci_version", "libsci_"),
    ("ESSL", c"iessl", "libessl"),
];
/// What `COGEMM_KERNEL=blas` loads if the process has no BLAS.
const FALLBACKS: [&CStr; 4] = [c"libopenblas.so.0", c"libmkl_rt.so", c"libblis.so.4", c"libblas.so.3"];

/// How to read and set a library's thread count.
#[derive(Clone, Copy)]
enum ThreadControl {
    Global {
        get: unsafe extern "C" fn() -> c_int,
        set: unsafe extern "C" fn(i64),
    },
    /// Sets the calling thread's count, and returns the previous one.
    Swap(unsafe extern "C" fn(c_int) -> c_int),
    Unknown,
}

#[derive(Clone)]
pub(super) struct Blas {
    routines: [GemmFn; 4],
    path: String,
    /// `None` for an unknown library, or a tuned one that does not know this processor.
    name: Option<&'static str>,
    serial: bool,
    control: ThreadControl,
}

/// # Safety
/// `handle` is a library or `RTLD_DEFAULT`, and `F` is the function pointer type of the symbol.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy(&address))
    }
}

impl Blas {
    pub fn of_process() -> Option<Blas> {
        // A BLAS that was found stays loaded. If there is none, one may yet be loaded.
        static FOUND: OnceLock<Blas> = OnceLock::new();
        // SAFETY: the default handle is always valid.
        let search = || unsafe { Blas::inspect(libc::RTLD_DEFAULT) }.map(|blas| FOUND.get_or_init(|| blas));
        FOUND.get().or_else(search).cloned()
    }

    /// The process's BLAS whatever it is, or else one that the system has.
    pub fn any() -> Result<Blas> {
        let load = |name: &&CStr| {
            // SAFETY: these are BLAS libraries. They stay loaded, as their threads may outlive us.
            unsafe {
                Some(libc::dlopen(name.as_ptr(), libc::RTLD_NOW))
                    .filter(|handle| !handle.is_null())
                    .and_then(|handle| Blas::inspect(handle))
            }
        };
        let missing = || {
            Error::setting(
                "COGEMM_KERNEL",
                "\"blas\" is asked for, but no BLAS is loaded or installed; link one, or use auto or builtin",
            )
        };
        Blas::of_process().or_else(|| FALLBACKS.iter().find_map(load)).ok_or_else(missing)
    }

    /// # Safety
    /// `scope` is a library or `RTLD_DEFAULT`.
    unsafe fn inspect(scope: *mut c_void) -> Option<Blas> {
        // SAFETY: each symbol is given the type that its library documents. The library that has
        // `dgemm_` is opened once more and never closed, so the routines stay valid.
        unsafe {
            let routines: [GemmFn; 4] = [
                symbol(scope, c"sgemm_")?,
                symbol(scope, c"dgemm_")?,
                symbol(scope, c"cgemm_")?,
                symbol(scope, c"zgemm_")?,
            ];
            let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
            libc::dladdr(routines[1] as *const c_void, info.as_mut_ptr());
            let file = CStr::from_ptr(info.assume_init().dli_fname.as_ref()?);
            let path = file.to_string_lossy().into_owned();
            let path = std::fs::canonicalize(&path).map_or(path, |real| real.display().to_string());
            let mut blas = Blas { routines, path, name: None, serial: false, control: ThreadControl::Unknown };
            // Look only in that library and what it needs: link order can put an untuned BLAS before a tuned one.
            let home = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if home.is_null() {
                return Some(blas);
            }
            let tail: String = blas.path.rsplit('/').take(2).collect();
            blas.name = TUNED
                .iter()
                .find(|(_, marker, word)| symbol::<usize>(home, marker).is_some() || tail.contains(word))
                .map(|entry| entry.0);
            if let Some(core) = symbol::<unsafe extern "C" fn() -> *const c_char>(home, c"openblas_get_corename") {
                blas.name = blas.name.filter(|_| !is_fallback_core(CStr::from_ptr(core())));
                blas.serial = symbol::<unsafe extern "C" fn() -> c_int>(home, c"openblas_get_parallel")
                    .is_some_and(|parallel| parallel() == 0);
            }
            if let Some(backend) =
                symbol::<unsafe extern "C" fn(*mut u8, usize) -> c_int>(home, c"flexiblas_current_backend")
            {
                let mut name = [0; 64];
                backend(name.as_mut_ptr(), name.len());
                blas.name = blas.name.filter(|_| !name.starts_with(b"NETLIB") && !name.starts_with(b"__FALLBACK__"));
            }
            let pairs = [
                (c"openblas_get_num_threads", c"openblas_set_num_threads"),
                (c"bli_thread_get_num_threads", c"bli_thread_set_num_threads"),
                (c"flexiblas_get_num_threads", c"flexiblas_set_num_threads"),
            ];
            let global = pairs.iter().find_map(|(get, set)| {
                Some(ThreadControl::Global { get: symbol(home, get)?, set: symbol(home, set)? })
            });
            blas.control = global
                .or(symbol(home, c"MKL_Set_Num_Threads_Local").map(ThreadControl::Swap))
                .unwrap_or(ThreadControl::Unknown);
            Some(blas)
        }
    }

    pub fn is_fast_with(&self, threads: usize) -> bool {
        self.name.is_some() && (threads == 1 || !self.serial)
    }

    pub fn describe(&self) -> String {
        format!("{} ({})", self.name.unwrap_or("a BLAS that is not known to be tuned"), self.path)
    }

    /// Multiplies on `threads` threads, and leaves the library's own count as it was.
    ///
    /// # Safety
    /// The arrays are host memory and valid for the product, and all counts are below 2³¹.
    pub unsafe fn gemm(&self, gemm: &Gemm, threads: usize) {
        // Stored in 64 bits with the low half first, a count reads the same to an LP64 and an ILP64 library.
        let int = |count: usize| (count as i64) << if cfg!(target_endian = "big") { 32 } else { 0 };
        let ([m, n, k], [a, b, c]) = (gemm.sizes.map(int), gemm.arrays);
        let [op_a, op_b] = gemm.ops.map(|op| op.letter() as u8);
        let call = || {
            with_kind!(gemm.kind, T => {
                let (alpha, beta) = (T::narrow(gemm.alpha), T::narrow(gemm.beta));
                let (alpha, beta, routine) = ((&raw const alpha).cast(), (&raw const beta).cast(), self.routines[gemm.kind as usize]);
                // SAFETY: the caller's promise.
                unsafe { routine(&op_a, &op_b, &m, &n, &k, alpha, a.ptr, &int(a.ld), b.ptr, &int(b.ld), beta, c.ptr, &int(c.ld), 1, 1) }
            })
        };
        // SAFETY: these functions take and give plain numbers.
        unsafe {
            match self.control {
                ThreadControl::Global { get, set } if get() != threads as c_int => {
                    let before = get();
                    set(threads as i64);
                    call();
                    set(before.into());
                }
                ThreadControl::Swap(swap) => {
                    let before = swap(threads as c_int);
                    call();
                    swap(before);
                }
                _ => call(),
            }
        }
    }
}

/// OpenBLAS takes a processor newer than itself for one from before AVX, and then runs several times slower.
fn is_fallback_core(core: &CStr) -> bool {
    #[cfg(target_arch = "x86_64")]
    let modern = std::arch::is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    let modern = false;
    modern
        && ["katmai", "prescott", "core2", "nehalem", "barcelona", "unknown"]
            .iter()
            .any(|old| core.to_bytes().eq_ignore_ascii_case(old.as_bytes()))
}
