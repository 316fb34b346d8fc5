//! The calls of cuBLAS that cogemm makes. It is loaded at run time or, with `cublas-link`, linked.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, OnceLock};

use cudarc::cublas::sys::{cublasDiagType_t, cublasFillMode_t, cublasHandle_t, cublasOperation_t, cublasSideMode_t};
use num_complex::Complex64;

use super::device::PrimaryContext;
use super::driver::{self, CudaFault, Outcome};
use super::library::functions;
use super::stream::Stream;
use crate::data::layout::{Triangle, Uplo};
use crate::data::scalar::{Kind, Op, Scalar, with_kind};
use crate::data::view::Array;
use crate::system::backend::Gemm;
use crate::system::backend::cpu::{Apply, Block};

type Handle = cublasHandle_t;
type Trans = cublasOperation_t;
type Fill = cublasFillMode_t;
type Side = cublasSideMode_t;
type Diag = cublasDiagType_t;
type In = *const u8;

functions!(Cublas {
    cublasCreate_v2(*mut Handle);
    cublasDestroy_v2(Handle);
    cublasSetStream_v2(Handle, *mut c_void);
    cublasSgemm_v2(Handle, Trans, Trans, c_int, c_int, c_int, In, In, c_int, In, c_int, In, *mut u8, c_int);
    cublasDgemm_v2(Handle, Trans, Trans, c_int, c_int, c_int, In, In, c_int, In, c_int, In, *mut u8, c_int);
    cublasCgemm_v2(Handle, Trans, Trans, c_int, c_int, c_int, In, In, c_int, In, c_int, In, *mut u8, c_int);
    cublasZgemm_v2(Handle, Trans, Trans, c_int, c_int, c_int, In, In, c_int, In, c_int, In, *mut u8, c_int);
    cublasSsyrk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasDsyrk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasCsyrk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasZsyrk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasCherk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasZherk_v2(Handle, Fill, Trans, c_int, c_int, In, In, c_int, In, *mut u8, c_int);
    cublasStrsm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, *mut u8, c_int);
    cublasDtrsm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, *mut u8, c_int);
    cublasCtrsm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, *mut u8, c_int);
    cublasZtrsm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, *mut u8, c_int);
    cublasStrmm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, In, c_int, *mut u8, c_int);
    cublasDtrmm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, In, c_int, *mut u8, c_int);
    cublasCtrmm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, In, c_int, *mut u8, c_int);
    cublasZtrmm_v2(Handle, Side, Fill, Trans, Diag, c_int, c_int, In, In, c_int, In, c_int, *mut u8, c_int);
    cublasSgeam(Handle, Trans, Trans, c_int, c_int, In, In, c_int, In, In, c_int, *mut u8, c_int);
    cublasDgeam(Handle, Trans, Trans, c_int, c_int, In, In, c_int, In, In, c_int, *mut u8, c_int);
    cublasCgeam(Handle, Trans, Trans, c_int, c_int, In, In, c_int, In, In, c_int, *mut u8, c_int);
    cublasZgeam(Handle, Trans, Trans, c_int, c_int, In, In, c_int, In, In, c_int, *mut u8, c_int);
});

/// The functions of cuBLAS. The driver must have been started.
pub(super) fn load() -> Outcome<&'static Cublas> {
    static CUBLAS: OnceLock<Cublas> = OnceLock::new();
    match CUBLAS.get() {
        Some(cublas) => Ok(cublas),
        None => find().map(|cublas| CUBLAS.get_or_init(|| cublas)),
    }
}

/// The program's own cuBLAS, so that a process does not hold two; or else the newest that the driver can run.
#[cfg(not(feature = "cublas-link"))]
fn find() -> Outcome<Cublas> {
    use super::library::Library;
    const OLDEST: c_int = 11;
    const MAJOR_VERSION: c_int = 0;
    functions!(Properties {
        cublasGetProperty(c_int, *mut c_int);
    });

    let newest = driver::major_version()?;
    let versioned = (OLDEST..=newest).rev().map(|major| format!("libcublas.so.{major}"));
    let names: Vec<String> = versioned.chain(["libcublas.so".into()]).collect();
    let mut problem = format!("no cuBLAS for this driver (libcublas.so.{newest} or older) was found");
    for library in Library::candidates(&names) {
        let mut major = 0;
        // SAFETY: `major` outlives the call, which needs no device.
        let status = Properties::new(|name| library.find(name))
            .map(|properties| unsafe { (properties.cublasGetProperty)(MAJOR_VERSION, &mut major) });
        problem = match (Cublas::new(|name| library.find(name)), status) {
            (Ok(cublas), Ok(0)) if major <= newest => return Ok(cublas),
            (Ok(_), Ok(0)) => format!("{} is cuBLAS {major}, but the driver runs only CUDA {newest}", library.name),
            (Ok(_), Ok(_)) => format!("{} is the toolkit's stub", library.name),
            (Err(name), _) | (_, Err(name)) => format!("{} lacks {name}", library.name),
        };
    }
    Err(CudaFault::new(format!("{problem}; add the folder of a suitable cuBLAS to LD_LIBRARY_PATH")))
}

#[cfg(feature = "cublas-link")]
fn find() -> Outcome<Cublas> {
    macro_rules! addresses {
        ($($name:ident)*) => { [$((stringify!($name), cublas_sys::$name as *mut c_void)),*] };
    }
    let linked = addresses!(
        cublasCreate_v2 cublasDestroy_v2 cublasSetStream_v2 cublasSgemm_v2 cublasDgemm_v2 cublasCgemm_v2 cublasZgemm_v2
        cublasSsyrk_v2 cublasDsyrk_v2 cublasCsyrk_v2 cublasZsyrk_v2 cublasCherk_v2 cublasZherk_v2
        cublasStrsm_v2 cublasDtrsm_v2 cublasCtrsm_v2 cublasZtrsm_v2
        cublasStrmm_v2 cublasDtrmm_v2 cublasCtrmm_v2 cublasZtrmm_v2
        cublasSgeam cublasDgeam cublasCgeam cublasZgeam
    );
    Cublas::new(|name| linked.iter().find(|entry| entry.0 == name).map(|entry| entry.1))
        .map_err(|name| CudaFault::new(format!("{name} is not linked")))
}

fn check(call: impl std::fmt::Display, status: u32) -> Outcome {
    let name = match status {
        0 => return Ok(()),
        1 => "CUBLAS_STATUS_NOT_INITIALIZED",
        3 => "CUBLAS_STATUS_ALLOC_FAILED",
        7 => "CUBLAS_STATUS_INVALID_VALUE",
        8 => "CUBLAS_STATUS_ARCH_MISMATCH",
        13 => "CUBLAS_STATUS_EXECUTION_FAILED",
        14 => "CUBLAS_STATUS_INTERNAL_ERROR",
        15 => "CUBLAS_STATUS_NOT_SUPPORTED",
        _ => &format!("cuBLAS status {status}"),
    };
    Err(CudaFault { message: format!("{call} failed with {name}"), out_of_memory: status == 3 })
}

/// cuBLAS wants complex scalars aligned to their whole size, twice what Rust gives them.
#[repr(C, align(16))]
struct Aligned([u8; 16]);

impl Aligned {
    fn new(kind: Kind, value: Complex64) -> Aligned {
        let mut slot = Aligned([0; 16]);
        // SAFETY: the slot is large enough and aligned for every element type.
        with_kind!(kind, T => unsafe { slot.0.as_mut_ptr().cast::<T>().write(T::narrow(value)) });
        slot
    }
}

/// A factor times an array after its operation.
#[derive(Clone, Copy)]
pub(super) struct Term(pub Complex64, pub Op, pub Array);

fn ints<const N: usize>(values: [usize; N]) -> Outcome<[c_int; N]> {
    match values.into_iter().find(|&value| value > c_int::MAX as usize) {
        Some(value) => Err(CudaFault::new(format!("{value} is too large a dimension for cuBLAS"))),
        None => Ok(values.map(|value| value as c_int)),
    }
}

fn trans(kind: Kind, op: Op) -> Trans {
    match op {
        Op::Plain => Trans::CUBLAS_OP_N,
        Op::ConjTranspose if kind.is_complex() => Trans::CUBLAS_OP_C,
        _ => Trans::CUBLAS_OP_T,
    }
}

fn fill(uplo: Uplo) -> Fill {
    if uplo == Uplo::Lower { Fill::CUBLAS_FILL_MODE_LOWER } else { Fill::CUBLAS_FILL_MODE_UPPER }
}

/// A cuBLAS handle that works on one stream. Its device's context must be bound for every call.
pub(super) struct CublasHandle {
    device: Arc<PrimaryContext>,
    cublas: &'static Cublas,
    handle: Handle,
}

// SAFETY: a handle may move between threads; it is not `Sync`, so only one uses it at a time.
unsafe impl Send for CublasHandle {}

impl CublasHandle {
    /// `stream` must outlive the result.
    pub fn new(device: &Arc<PrimaryContext>, stream: &Stream) -> Outcome<Self> {
        let (cublas, mut handle) = (load()?, ptr::null_mut());
        // SAFETY: `handle` outlives the call.
        check("cublasCreate", unsafe { (cublas.cublasCreate_v2)(&mut handle) })?;
        driver::watch_for_exit();
        let blas = Self { device: device.clone(), cublas, handle };
        // SAFETY: both handles are alive.
        check("cublasSetStream", unsafe { (cublas.cublasSetStream_v2)(handle, stream.raw()) })?;
        Ok(blas)
    }

    /// Queues a product.
    ///
    /// # Safety
    /// The arrays are device memory of the given sizes until the stream has passed the product.
    pub unsafe fn gemm(&self, gemm: &Gemm) -> Outcome {
        let &Gemm { kind, ops, sizes: [m, n, k], arrays: [a, b, c], .. } = gemm;
        let ([m, n, k, lda, ldb, ldc], [op_a, op_b]) =
            (ints([m, n, k, a.ld, b.ld, c.ld])?, ops.map(|op| trans(kind, op)));
        let scalars = [gemm.alpha, gemm.beta].map(|value| Aligned::new(kind, value));
        let [alpha, beta] = scalars.each_ref().map(|scalar| scalar.0.as_ptr());
        let (name, function) = match kind {
            Kind::F32 => ("cublasSgemm", self.cublas.cublasSgemm_v2),
            Kind::F64 => ("cublasDgemm", self.cublas.cublasDgemm_v2),
            Kind::C32 => ("cublasCgemm", self.cublas.cublasCgemm_v2),
            Kind::C64 => ("cublasZgemm", self.cublas.cublasZgemm_v2),
        };
        // SAFETY: the caller's promise. cuBLAS reads alpha and beta before it returns.
        check(name, unsafe {
            function(self.handle, op_a, op_b, m, n, k, alpha, a.ptr, lda, b.ptr, ldb, beta, c.ptr, ldc)
        })
    }

    /// Queues one triangle of a product whose B is its A. If it conjugates, alpha and beta are real.
    ///
    /// # Safety
    /// As for [`CublasHandle::gemm`].
    pub unsafe fn syrk(&self, gemm: &Gemm, uplo: Uplo) -> Outcome {
        let &Gemm { kind, ops, sizes: [n, _, k], arrays: [a, _, c], .. } = gemm;
        let ([n, k, lda, ldc], op) = (ints([n, k, a.ld, c.ld])?, trans(kind, ops[0]));
        // The real part of a complex number comes first, which is where `herk` reads its scalars.
        let scalars = [gemm.alpha, gemm.beta].map(|value| Aligned::new(kind, value));
        let [alpha, beta] = scalars.each_ref().map(|scalar| scalar.0.as_ptr());
        let (name, function) = match (kind, ops.contains(&Op::ConjTranspose)) {
            (Kind::F32, _) => ("cublasSsyrk", self.cublas.cublasSsyrk_v2),
            (Kind::F64, _) => ("cublasDsyrk", self.cublas.cublasDsyrk_v2),
            (Kind::C32, false) => ("cublasCsyrk", self.cublas.cublasCsyrk_v2),
            (Kind::C64, false) => ("cublasZsyrk", self.cublas.cublasZsyrk_v2),
            (Kind::C32, true) => ("cublasCherk", self.cublas.cublasCherk_v2),
            (Kind::C64, true) => ("cublasZherk", self.cublas.cublasZherk_v2),
        };
        // SAFETY: as for `gemm`.
        check(name, unsafe { function(self.handle, fill(uplo), op, n, k, alpha, a.ptr, lda, beta, c.ptr, ldc) })
    }

    /// Queues `b := t b` or `b := t⁻¹ b`. The operation of `t` is that of `b`, or one of them has none.
    ///
    /// # Safety
    /// The blocks are device memory until the stream has passed the work, and do not overlap.
    pub unsafe fn apply(&self, apply: Apply, (t, triangle): (Block, Triangle), b: Block) -> Outcome {
        let (side, op) = match b.op {
            Op::Plain => (Side::CUBLAS_SIDE_LEFT, t.op),
            mirror => (Side::CUBLAS_SIDE_RIGHT, if t.op.transposes() { Op::Plain } else { mirror }),
        };
        let stored = fill(if t.op.transposes() { triangle.uplo.mirrored() } else { triangle.uplo });
        let diag = if triangle.strict { Diag::CUBLAS_DIAG_UNIT } else { Diag::CUBLAS_DIAG_NON_UNIT };
        let ([m, n, ldt, ldb], op) = (ints([b.shape[0], b.shape[1], t.array.ld, b.array.ld])?, trans(b.kind, op));
        let (one, cublas) = (Aligned::new(b.kind, Complex64::ONE), self.cublas);
        let (letter, trsm, trmm) = match b.kind {
            Kind::F32 => ('S', cublas.cublasStrsm_v2, cublas.cublasStrmm_v2),
            Kind::F64 => ('D', cublas.cublasDtrsm_v2, cublas.cublasDtrmm_v2),
            Kind::C32 => ('C', cublas.cublasCtrsm_v2, cublas.cublasCtrmm_v2),
            Kind::C64 => ('Z', cublas.cublasZtrsm_v2, cublas.cublasZtrmm_v2),
        };
        let (handle, one, t, b) = (self.handle, one.0.as_ptr(), t.array.ptr, b.array.ptr);
        // SAFETY: as for `gemm`. `trmm` works in place if its result is its B.
        let (name, status) = unsafe {
            match apply {
                Apply::Solve => ("trsm", trsm(handle, side, stored, op, diag, m, n, one, t, ldt, b, ldb)),
                Apply::Multiply => ("trmm", trmm(handle, side, stored, op, diag, m, n, one, t, ldt, b, ldb, b, ldb)),
            }
        };
        check(format_args!("cublas{letter}{name}"), status)
    }

    /// Queues the sum of two terms into `to`, which has this shape. A term with a factor of zero is not read.
    ///
    /// # Safety
    /// The GPU can reach the arrays until the stream has passed the sum. A term that is `to` is plain.
    pub unsafe fn geam(&self, kind: Kind, [m, n]: [usize; 2], terms: [Term; 2], to: Array) -> Outcome {
        let [Term(_, op_a, a), Term(_, op_b, b)] = terms;
        let ([m, n, lda, ldb, ldc], [op_a, op_b]) =
            (ints([m, n, a.ld, b.ld, to.ld])?, [op_a, op_b].map(|op| trans(kind, op)));
        let scalars = terms.map(|term| Aligned::new(kind, term.0));
        let [alpha, beta] = scalars.each_ref().map(|scalar| scalar.0.as_ptr());
        let (name, function) = match kind {
            Kind::F32 => ("cublasSgeam", self.cublas.cublasSgeam),
            Kind::F64 => ("cublasDgeam", self.cublas.cublasDgeam),
            Kind::C32 => ("cublasCgeam", self.cublas.cublasCgeam),
            Kind::C64 => ("cublasZgeam", self.cublas.cublasZgeam),
        };
        // SAFETY: as for `gemm`.
        check(name, unsafe {
            function(self.handle, op_a, op_b, m, n, alpha, a.ptr, lda, beta, b.ptr, ldb, to.ptr, ldc)
        })
    }
}

impl Drop for CublasHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its only release.
        self.device.give_back(|| check("cublasDestroy", unsafe { (self.cublas.cublasDestroy_v2)(self.handle) }));
    }
}
