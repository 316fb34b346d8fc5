//! NVIDIA's own ways to compute a [`Product`] that one process holds whole. Both return GFLOP/s.

use std::ffi::{c_int, c_void};
use std::ptr;

use cudarc::cublas::sys::{self as blas, cublasOperation_t::*};

use crate::Outcome;
use crate::cuda::{self, OnDevice};
use crate::product::{Product, Shape};
use crate::ranks::{Ranks, Threads};

/// cublasXt's tile sizes, down to its default. They are tried until one is clearly slower than the best.
const XT_BLOCKS: [c_int; 5] = [16384, 8192, 4096, 2048, 1024];

/// cuBLAS's GEMM on matrices that are on the device already; NaN if they do not fit.
pub fn resident(product: &mut Product) -> Outcome<f64> {
    let Shape { n, k, is_gram } = product.shape;
    if product.shape.bytes() + (512 << 20) > cuda::free_bytes()? {
        return Ok(f64::NAN);
    }
    let (own_a, b, c) =
        (product.a.as_deref().map(OnDevice::new).transpose()?, OnDevice::new(&product.b)?, OnDevice::new(&product.c)?);
    let (a, op) = (own_a.as_ref().unwrap_or(&b), if is_gram { CUBLAS_OP_T } else { CUBLAS_OP_N });
    let (mut handle, n, k) = (ptr::null_mut(), n as c_int, k as c_int);
    // SAFETY: A and B are k × n on the device and C is n × n, and each call is waited for.
    let seconds = unsafe {
        blas::cublasCreate_v2(&mut handle).result()?;
        let seconds = Threads(1).best_seconds(|| {
            blas::cublasDgemm_v2(handle, op, CUBLAS_OP_N, n, n, k, &1.0, a.0, k, b.0, k, &0.0, c.0, n).result()?;
            cuda::synchronize()
        });
        blas::cublasDestroy_v2(handle).result()?;
        seconds?
    };
    c.read(&mut product.c)?;
    product.check("cuBLAS").map(|()| product.shape.gflop() / seconds)
}

/// cublasXt from host memory, at its best tile size. cudarc has no bindings for it.
pub fn xt(product: &mut Product) -> Outcome<f64> {
    type Handle = *mut c_void;
    type Status = blas::cublasStatus_t;
    type In = *const f64;
    type Gemm = unsafe extern "C" fn(
        Handle,
        c_int,
        c_int,
        usize,
        usize,
        usize,
        In,
        In,
        usize,
        In,
        usize,
        In,
        *mut f64,
        usize,
    ) -> Status;
    let (Shape { n, k, is_gram }, mut handle, mut best) = (product.shape, ptr::null_mut(), 0.0f64);
    // SAFETY: the types are those of cublasXt.h, and its calls are complete on return.
    unsafe {
        let library = blas::culib();
        let create = library.get::<unsafe extern "C" fn(*mut Handle) -> Status>(b"cublasXtCreate")?;
        let select =
            library.get::<unsafe extern "C" fn(Handle, c_int, *const c_int) -> Status>(b"cublasXtDeviceSelect")?;
        let set_block = library.get::<unsafe extern "C" fn(Handle, c_int) -> Status>(b"cublasXtSetBlockDim")?;
        let destroy = library.get::<unsafe extern "C" fn(Handle) -> Status>(b"cublasXtDestroy")?;
        let gemm = library.get::<Gemm>(b"cublasXtDgemm")?;
        for block in XT_BLOCKS.into_iter().filter(|&block| block as usize <= (n.max(k) / 2).max(1024)) {
            create(&mut handle).result()?;
            select(handle, 1, &0).result()?;
            set_block(handle, block).result()?;
            let (b, c, op) = (product.b.as_ptr(), product.c.as_mut_ptr(), c_int::from(is_gram));
            let a = product.a.as_ref().map_or(b, Vec::as_ptr);
            let seconds =
                Threads(1).best_seconds(|| Ok(gemm(handle, op, 0, n, n, k, &1.0, a, k, b, k, &0.0, c, n).result()?));
            destroy(handle).result()?;
            let rate = product.shape.gflop() / seconds?;
            product.check("cublasXt")?;
            if rate < 0.9 * best {
                break;
            }
            best = best.max(rate);
        }
    }
    Ok(best)
}
