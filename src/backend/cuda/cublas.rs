//! One GEMM wrapper over cuBLAS, which is loaded at run time or, with `cublas-link`, linked.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

#[cfg(feature = "cublas-link")]
use cublas_sys as sys;
#[cfg(not(feature = "cublas-link"))]
use cudarc::cublas::sys;

use super::driver::{Device, Fault, Outcome};
use super::stream::Stream;
use crate::backend::Gemm;
use crate::scalar::{Kind, Op, Scalar, with_kind};

/// Makes sure that no later call can miss its library or symbol.
#[cfg(not(feature = "cublas-link"))]
pub(crate) fn load() -> Outcome {
    const NAMES: [&str; 7] = ["Create", "Destroy", "SetStream", "Sgemm", "Dgemm", "Cgemm", "Zgemm"];
    static LOADED: std::sync::OnceLock<Outcome> = std::sync::OnceLock::new();
    // SAFETY: loading cuBLAS runs only its own initialisers, and no symbol is called here.
    let load = || unsafe {
        if !sys::is_culib_present() {
            return Err(Fault::new("cuBLAS (libcublas.so.13 or .12) was not found; add its folder to LD_LIBRARY_PATH"));
        }
        let missing = |name: &String| sys::culib().get::<*const ()>(name.as_bytes()).is_err();
        match NAMES.iter().map(|name| format!("cublas{name}_v2")).find(missing) {
            Some(name) => Err(Fault::new(format!("the cuBLAS library lacks {name}"))),
            None => Ok(()),
        }
    };
    LOADED.get_or_init(load).clone()
}

#[cfg(feature = "cublas-link")]
pub(crate) fn load() -> Outcome {
    Ok(())
}

fn check(call: &str, status: sys::cublasStatus_t) -> Outcome {
    match status {
        sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        _ => Err(Fault {
            message: format!("{call} failed with {status:?}"),
            out_of_memory: status == sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED,
        }),
    }
}

/// cuBLAS wants complex scalars aligned to their whole size, twice what Rust gives them.
#[repr(C, align(16))]
struct Aligned<T>(T);

/// A cuBLAS handle that works on one stream. Its device's context must be bound for every call.
pub(super) struct Blas {
    device: Arc<Device>,
    handle: sys::cublasHandle_t,
}

// SAFETY: a handle may move between threads; it is not `Sync`, so only one uses it at a time.
unsafe impl Send for Blas {}

impl Blas {
    /// `stream` must outlive the result.
    pub fn new(device: &Arc<Device>, stream: &Stream) -> Outcome<Self> {
        load()?;
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` outlives the call.
        check("cublasCreate", unsafe { sys::cublasCreate_v2(&mut handle) })?;
        let blas = Self { device: device.clone(), handle };
        // SAFETY: both handles are alive.
        check("cublasSetStream", unsafe { sys::cublasSetStream_v2(handle, stream.raw().cast()) })?;
        Ok(blas)
    }

    /// Queues a product.
    ///
    /// # Safety
    /// The arrays are device memory of the given sizes until the stream has passed the product.
    pub unsafe fn gemm(&self, gemm: &Gemm) -> Outcome {
        use sys::cublasOperation_t::{CUBLAS_OP_C, CUBLAS_OP_N, CUBLAS_OP_T};
        let &Gemm { kind, ops, sizes: [m, n, k], arrays: [a, b, c], .. } = gemm;
        let int = |value: usize| {
            c_int::try_from(value).map_err(|_| Fault::new(format!("{value} is too large a dimension for cuBLAS")))
        };
        let (m, n, k, lda, ldb, ldc) = (int(m)?, int(n)?, int(k)?, int(a.ld)?, int(b.ld)?, int(c.ld)?);
        let [op_a, op_b] = ops.map(|op| match op {
            Op::Plain => CUBLAS_OP_N,
            Op::ConjTranspose if kind.is_complex() => CUBLAS_OP_C,
            _ => CUBLAS_OP_T,
        });
        let mut scalars = [Aligned([0u8; 16]), Aligned([0u8; 16])];
        for (slot, value) in scalars.iter_mut().zip([gemm.alpha, gemm.beta]) {
            // SAFETY: the slot is large enough and aligned for every element type.
            with_kind!(kind, T => unsafe { slot.0.as_mut_ptr().cast::<T>().write(T::narrow(value)) });
        }
        let (alpha, beta) = (scalars[0].0.as_ptr(), scalars[1].0.as_ptr());
        macro_rules! call {
            ($name:ident) => {{
                let (a, b, c) = (a.ptr.cast(), b.ptr.cast(), c.ptr.cast());
                // SAFETY: the caller's promise. cuBLAS reads alpha and beta before it returns.
                let status = unsafe {
                    sys::$name(self.handle, op_a, op_b, m, n, k, alpha.cast(), a, lda, b, ldb, beta.cast(), c, ldc)
                };
                check(stringify!($name), status)
            }};
        }
        match kind {
            Kind::F32 => call!(cublasSgemm_v2),
            Kind::F64 => call!(cublasDgemm_v2),
            Kind::C32 => call!(cublasCgemm_v2),
            Kind::C64 => call!(cublasZgemm_v2),
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its only release.
        self.device.give_back(|| check("cublasDestroy", unsafe { sys::cublasDestroy_v2(self.handle) }));
    }
}
