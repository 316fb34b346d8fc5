//! Times square f64 products. Each figure is the best of a few calls, and each result is spot-checked.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Instant;

use cogemm::{Context, Layout, MatMut, MatRef, Options};
use cudarc::cublas::sys::{self as blas, cublasOperation_t::CUBLAS_OP_N};

use crate::Outcome;
use crate::checks::small_integer;
use crate::cuda::{self, Current, OnDevice, Pinned};

const CALLS: usize = 3;
/// cublasXt's default tile, and larger ones that suit it better on fast GPUs.
const XT_BLOCKS: [c_int; 3] = [1024, 4096, 8192];

struct Product {
    size: usize,
    a: Vec<f64>,
    b: Vec<f64>,
    c: Vec<f64>,
}

fn gflops(size: usize, mut call: impl FnMut() -> Outcome) -> Outcome<f64> {
    (0..CALLS).try_fold(0.0, |best: f64, _| {
        let start = Instant::now();
        call()?;
        Ok(best.max(2e-9 * (size as f64).powi(3) / start.elapsed().as_secs_f64()))
    })
}

impl Product {
    fn new(size: usize) -> Outcome<Product> {
        let matrix = |operand: usize| -> Outcome<Vec<f64>> {
            let mut data = Vec::new();
            data.try_reserve_exact(size * size)?;
            data.extend((0..size * size).map(|index| small_integer(3 * index + operand)));
            Ok(data)
        };
        Ok(Product { size, a: matrix(0)?, b: matrix(1)?, c: matrix(2)? })
    }

    /// Checks scattered elements of C, and spoils them for the next contestant.
    fn check(&mut self, name: &str) -> Outcome {
        let (size, samples) = (self.size, self.size.min(200));
        for (i, j) in (0..samples).map(|sample| (sample * 7919 % size, size - 1 - sample * size / samples)) {
            let wanted: f64 = (0..size).map(|l| self.a[l * size + i] * self.b[j * size + l]).sum();
            if std::mem::replace(&mut self.c[j * size + i], f64::NAN) != wanted {
                return Err(format!("{name} is wrong at ({i}, {j}) for size {size}").into());
            }
        }
        Ok(())
    }

    fn cogemm(&mut self, context: &mut Context) -> Outcome<f64> {
        let (size, layout) = (self.size, Layout::on_rank((self.size, self.size), 0));
        let (a, b) = (MatRef::from_slice(&layout, 0, &self.a, size)?, MatRef::from_slice(&layout, 0, &self.b, size)?);
        let mut c = MatMut::from_slice(&layout, 0, &mut self.c, size)?;
        let rate = gflops(size, || Ok(context.gemm(1.0, a.clone(), b.clone(), 0.0, c.reborrow())?))?;
        context.release();
        self.check("cogemm").map(|()| rate)
    }

    fn resident(&mut self) -> Outcome<f64> {
        let (a, b, c) = (OnDevice::new(&self.a)?, OnDevice::new(&self.b)?, OnDevice::new(&self.c)?);
        let (mut handle, n) = (ptr::null_mut(), self.size as c_int);
        // SAFETY: all three are n × n on the device, and each call is waited for.
        let rate = unsafe {
            blas::cublasCreate_v2(&mut handle).result()?;
            let rate = gflops(self.size, || {
                blas::cublasDgemm_v2(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &1.0, a.0, n, b.0, n, &0.0, c.0, n)
                    .result()?;
                cuda::synchronize()
            });
            blas::cublasDestroy_v2(handle).result()?;
            rate?
        };
        c.read(&mut self.c)?;
        self.check("cuBLAS").map(|()| rate)
    }

    /// At its best tile size. cudarc has no bindings for cublasXt.
    fn xt(&mut self) -> Outcome<f64> {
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
        let (mut handle, n, mut best) = (ptr::null_mut(), self.size, 0.0f64);
        // SAFETY: the types are those of cublasXt.h, and its calls are complete on return.
        unsafe {
            let library = blas::culib();
            let create = library.get::<unsafe extern "C" fn(*mut Handle) -> Status>(b"cublasXtCreate")?;
            let select =
                library.get::<unsafe extern "C" fn(Handle, c_int, *const c_int) -> Status>(b"cublasXtDeviceSelect")?;
            let set_block = library.get::<unsafe extern "C" fn(Handle, c_int) -> Status>(b"cublasXtSetBlockDim")?;
            let destroy = library.get::<unsafe extern "C" fn(Handle) -> Status>(b"cublasXtDestroy")?;
            let gemm = library.get::<Gemm>(b"cublasXtDgemm")?;
            for block in XT_BLOCKS.into_iter().filter(|&block| block as usize <= n.max(1024)) {
                create(&mut handle).result()?;
                select(handle, 1, &0).result()?;
                set_block(handle, block).result()?;
                let (a, b, c) = (self.a.as_ptr(), self.b.as_ptr(), self.c.as_mut_ptr());
                let rate = gflops(n, || Ok(gemm(handle, 0, 0, n, n, n, &1.0, a, n, b, n, &0.0, c, n).result()?));
                destroy(handle).result()?;
                best = best.max(rate?);
                self.check("cublasXt")?;
            }
        }
        Ok(best)
    }
}

fn race(context: &mut Context, size: usize) -> Outcome {
    let mut product = Product::new(size)?;
    let fits = 3 * size_of_val(&product.a[..]) + (512 << 20) < cuda::free_bytes()?;
    let resident = if fits { product.resident()? } else { f64::NAN };
    let mut row = |memory: &str, product: &mut Product| -> Outcome {
        let (ours, xt) = (product.cogemm(context)?, product.xt()?);
        println!(
            "{size:>6} {memory:>9} {ours:>9.0} {resident:>9.0} {xt:>9.0} {:>10.2} {:>12.2}",
            ours / resident,
            ours / xt
        );
        Ok(())
    };
    row("pageable", &mut product)?;
    // SAFETY: `product` was declared first, so it is dropped last.
    let _pinned = unsafe { [Pinned::new(&mut product.a)?, Pinned::new(&mut product.b)?, Pinned::new(&mut product.c)?] };
    row("pinned", &mut product)
}

pub fn run(options: &Options, sizes: &[usize]) -> Outcome {
    let races = Context::on_threads(1, options.clone(), |context| -> Outcome {
        let _gpu = Current::new()?;
        let threads = context.options().threads.unwrap_or(1);
        println!(
            "\nGFLOP/s in f64, with {threads} host thread(s). cuBLAS works on resident data (NaN: it does not fit)."
        );
        println!("  size    memory    cogemm    cuBLAS  cublasXt  of cuBLAS  of cublasXt");
        sizes.iter().try_for_each(|&size| race(context, size))
    });
    races?.remove(0)
}
