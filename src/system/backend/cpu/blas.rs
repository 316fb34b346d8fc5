//! Finds the process's own Fortran `?gemm_`, judges whether it is a tuned one, and calls it.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::loaded::{Finding, Scope};
use super::threading::Threading;
use super::{callers, vectors};
use crate::data::error::{Error, Result};
use crate::data::scalar::{Kind, Scalar, with_kind};
use crate::system::backend::Gemm;
use crate::system::memory::room;

type Int = *const i64;
type Data = *const u8;
type GemmFn =
    unsafe extern "C" fn(Data, Data, Int, Int, Int, Data, Data, Int, Data, Int, Data, *mut u8, Int, usize, usize);

const FLEXIBLAS: &CStr = c"flexiblas_current_backend";
/// Tuned libraries: a name, a symbol that they export, and a word of their file's path.
/// FlexiBLAS comes first, as it also exports the thread controls of the others.
const TUNED: [(&str, &CStr, &str); 8] = [
    ("FlexiBLAS", FLEXIBLAS, "flexiblas"),
    ("OpenBLAS", c"openblas_get_corename", "openblas"),
    ("MKL", c"MKL_Get_Max_Threads", "libmkl"),
    ("BLIS", c"bli_thread_get_num_threads", "blis"),
    ("Arm Performance Libraries", c"armplversion", "libarmpl"),
    ("NVPL", c"nvpl_blas_get_version", "libnvpl"),
    ("Cray LibSci", c"libsci_version", "libsci_"),
    ("ESSL", c"iessl", "libessl"),
];
/// From this entry on, the libraries have no thread controls that we use.
const VENDORS: usize = 4;
/// What `COGEMM_KERNEL=blas` loads if the process has no BLAS.
const FALLBACKS: [&CStr; 4] = [c"libopenblas.so.0", c"libmkl_rt.so", c"libblis.so.4", c"libblas.so.3"];
/// What OpenBLAS maps for each thread that is in it at once. MKL and BLIS take less.
pub(super) const BUFFER_BYTES: usize = 129 << 20;

pub(super) struct Blas {
    routines: [GemmFn; 4],
    path: String,
    /// `None` for a library that is not known to be tuned.
    name: Option<&'static str>,
    /// Its kernel uses narrower vectors than the built-in one would.
    is_narrow: bool,
    pub threading: Threading,
    /// It has mapped its buffer, which it keeps.
    warm: AtomicBool,
}

impl Blas {
    /// The BLAS that the program's names are bound to. Without one, the first tuned one that a module brought along.
    pub fn of_process() -> Option<&'static Blas> {
        static FOUND: Finding<Option<&Blas>> = Finding::new();
        let search = || {
            let local = || {
                Scope::all_with(c"dgemm_")
                    .iter()
                    .filter_map(Blas::inspect)
                    .min_by_key(|blas| (blas.name.is_none(), blas.is_narrow))
            };
            let found = Blas::inspect(&Scope::GLOBAL).or_else(local);
            found.map(|blas| &*Box::leak(Box::new(blas)))
        };
        FOUND.get(|last| last.flatten().filter(|blas| blas.name.is_some()).or_else(search))
    }

    /// The process's BLAS whatever it is, or else one that the system has.
    pub fn any() -> Result<&'static Blas> {
        let load = |name: &&CStr| {
            // SAFETY: these are BLAS libraries. They stay loaded, as their threads may outlive us.
            unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
            Blas::of_process()
        };
        let missing = || {
            Error::setting(
                "COGEMM_KERNEL",
                "\"blas\" is asked for, but no BLAS is loaded or installed; link one, or use auto or builtin",
            )
        };
        Blas::of_process().or_else(|| FALLBACKS.iter().find_map(load)).ok_or_else(missing)
    }

    fn inspect(scope: &Scope) -> Option<Blas> {
        // SAFETY: this is the type of `?gemm_`.
        let [s, d, c, z] = [c"sgemm_", c"dgemm_", c"cgemm_", c"zgemm_"].map(|name| unsafe { scope.function(name) });
        let routines: [GemmFn; 4] = [s?, d?, c?, z?];
        // Look only in that library and what it needs: link order can put an untuned BLAS before a tuned one.
        let (path, home) = Scope::around(routines[1] as usize)?;
        let path = std::fs::canonicalize(&path).map_or(path, |real| real.display().to_string());
        let judged = home.and_then(|home| judge(&home, &path));
        let (threading, is_narrow) = judged.map_or((Threading::UNKNOWN, false), |judged| (judged.1, judged.2));
        Some(Blas { routines, path, name: judged.map(|judged| judged.0), is_narrow, threading, warm: false.into() })
    }

    pub fn is_fast_with(&self, threads: usize) -> bool {
        self.name.is_some() && !self.is_narrow && (threads == 1 || self.threading.is_reentrant())
    }

    pub fn describe(&self) -> String {
        format!("{} ({})", self.name.unwrap_or("a BLAS that is not known to be tuned"), self.path)
    }

    /// Makes the library map its buffer, if it has not and there is room. Says whether it has one.
    #[inline]
    pub fn warm_up(&self) -> bool {
        self.warm.load(Relaxed) || room::take(BUFFER_BYTES, || self.map_buffer())
    }

    #[cold]
    fn map_buffer(&self) {
        // Up to 100³, OpenBLAS uses kernels that need no buffer.
        const SIDE: usize = 104;
        let (input, mut output) = (vec![0f64; SIDE * SIDE], vec![0f64; SIDE * SIDE]);
        let (plain, side, factor) = (b'N', int(SIDE), 1f64);
        let (factor, a, c) = ((&raw const factor).cast(), input.as_ptr().cast(), output.as_mut_ptr().cast());
        let routine = self.routines[Kind::F64 as usize];
        // SAFETY: both arrays have the size given.
        let call = || unsafe {
            routine(&plain, &plain, &side, &side, &side, factor, a, &side, a, &side, factor, c, &side, 1, 1)
        };
        self.threading.within(1, || self.enter(call));
        self.warm.store(true, Relaxed);
    }

    /// Makes a call of the library, once it can take another caller.
    #[inline]
    fn enter(&self, call: impl FnOnce()) {
        match self.threading.most_callers {
            Some(most) => callers::admit(most, call),
            None => call(),
        }
    }

    /// Multiplies on as many threads as the library sees fit.
    ///
    /// # Safety
    /// The arrays are host memory and valid for the product, and all counts are below 2³¹.
    #[inline]
    pub unsafe fn gemm(&self, gemm: &Gemm) {
        let ([m, n, k], [a, b, c]) = (gemm.sizes.map(int), gemm.arrays);
        let [op_a, op_b] = gemm.ops.map(|op| op.letter() as u8);
        with_kind!(gemm.kind, T => {
            let (alpha, beta) = (T::narrow(gemm.alpha), T::narrow(gemm.beta));
            let (alpha, beta, routine) = ((&raw const alpha).cast(), (&raw const beta).cast(), self.routines[gemm.kind as usize]);
            // SAFETY: the caller's promise.
            self.enter(|| unsafe { routine(&op_a, &op_b, &m, &n, &k, alpha, a.ptr, &int(a.ld), b.ptr, &int(b.ld), beta, c.ptr, &int(c.ld), 1, 1) })
        })
    }
}

/// Stored in 64 bits with the low half first, a count reads the same to an LP64 and an ILP64 library.
fn int(count: usize) -> i64 {
    (count as i64) << if cfg!(target_endian = "big") { 32 } else { 0 }
}

/// The name and the threads of the library in `home`, and whether its vectors are narrow; `None` if it is not tuned.
fn judge(home: &Scope, path: &str) -> Option<(&'static str, Threading, bool)> {
    let tail: String = path.rsplit('/').take(2).collect();
    let by_symbol = TUNED.iter().position(|(_, marker, _)| home.address(marker).is_some());
    let entry = by_symbol.or_else(|| TUNED.iter().position(|(_, _, word)| tail.contains(word)))?;
    let name = TUNED[entry].0;
    // SAFETY: each function is given the type that its library documents.
    unsafe {
        if let Some(backend) = home.function::<unsafe extern "C" fn(*mut u8, usize) -> c_int>(FLEXIBLAS) {
            let mut chosen = [0; 64];
            backend(chosen.as_mut_ptr(), chosen.len());
            let untuned = chosen.starts_with(b"NETLIB") || chosen.starts_with(b"__FALLBACK__");
            return (!untuned).then(behind_flexiblas).map(|(threading, is_narrow)| (name, threading, is_narrow));
        }
    }
    let otherwise = || if entry < VENDORS { Threading::UNKNOWN } else { Threading::of_vendor(home) };
    Some((name, Threading::of_known(home).unwrap_or_else(otherwise), vectors::are_narrow_in(home)))
}

/// FlexiBLAS tells neither what kind of threads it sets nor which kernel runs, so the library that it loaded is
/// asked, unless there are several.
fn behind_flexiblas() -> (Threading, bool) {
    let backends = Scope::all_with(c"dgemm_").into_iter().filter(|scope| scope.address(FLEXIBLAS).is_none());
    let ask = |scope: Scope| Some((Threading::of_known(&scope)?, vectors::are_narrow_in(&scope)));
    match backends.filter_map(ask).collect::<Vec<_>>()[..] {
        [backend] => backend,
        _ => (Threading::UNKNOWN, false),
    }
}
