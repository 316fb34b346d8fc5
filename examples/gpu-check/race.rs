//! Times square f64 products. Each figure is the best of a few calls, and each result is spot-checked.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;
use std::time::Instant;

use cogemm::{Context, Layout, MatMut, MatRef, Options};
use cudarc::cublas::sys::{self as blas, cublasOperation_t::CUBLAS_OP_N};
use rayon::prelude::*;

use crate::Outcome;
use crate::checks::small_integer;
use crate::cuda::{self, Current, OnDevice, Registered};

const CALLS: usize = 7;
/// From the second call on, a contestant stops once it has had this long.
const ENOUGH_SECONDS: f64 = 3.0;
/// cublasXt's tile sizes, down to its default. They are tried until one is clearly slower than the best.
const XT_BLOCKS: [c_int; 5] = [16384, 8192, 4096, 2048, 1024];

struct Product {
    size: usize,
    a: Vec<f64>,
    b: Vec<f64>,
    c: Vec<f64>,
}

fn gflops(size: usize, mut call: impl FnMut() -> Outcome) -> Outcome<f64> {
    let (first, mut best) = (Instant::now(), f64::INFINITY);
    for _ in (0..CALLS).take_while(|&done| done < 2 || first.elapsed().as_secs_f64() < ENOUGH_SECONDS) {
        let start = Instant::now();
        call()?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(2e-9 * (size as f64).powi(3) / best)
}

impl Product {
    fn new(size: usize) -> Outcome<Product> {
        let matrix = |operand: usize| -> Outcome<Vec<f64>> {
            let mut data = Vec::new();
            data.try_reserve_exact(size * size)?;
            data.par_extend((0..size * size).into_par_iter().map(|index| small_integer(3 * index + operand)));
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

    fn cogemm(&mut self, options: &Options, threads: usize) -> Outcome<f64> {
        let mut options = options.clone();
        options.threads = Some(threads);
        let product = Mutex::new(&mut *self);
        let rate = Context::on_threads(1, options, |context| product.lock().expect("there is one rank").time(context))?
            .remove(0)?;
        self.check("cogemm").map(|()| rate)
    }

    fn time(&mut self, context: &mut Context) -> Outcome<f64> {
        let (size, layout) = (self.size, Layout::on_rank((self.size, self.size), 0));
        let (a, b) = (MatRef::from_slice(&layout, 0, &self.a, size)?, MatRef::from_slice(&layout, 0, &self.b, size)?);
        let mut c = MatMut::from_slice(&layout, 0, &mut self.c, size)?;
        gflops(size, || Ok(context.gemm(1.0, a.clone(), b.clone(), 0.0, c.reborrow())?))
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
            for block in XT_BLOCKS.into_iter().filter(|&block| block as usize <= (n / 2).max(1024)) {
                create(&mut handle).result()?;
                select(handle, 1, &0).result()?;
                set_block(handle, block).result()?;
                let (a, b, c) = (self.a.as_ptr(), self.b.as_ptr(), self.c.as_mut_ptr());
                let rate = gflops(n, || Ok(gemm(handle, 0, 0, n, n, n, &1.0, a, n, b, n, &0.0, c, n).result()?));
                destroy(handle).result()?;
                let rate = rate?;
                self.check("cublasXt")?;
                if rate < 0.9 * best {
                    break;
                }
                best = best.max(rate);
            }
        }
        Ok(best)
    }
}

fn race(options: &Options, threads: usize, size: usize) -> Outcome {
    let mut product = Product::new(size)?;
    let fits = 3 * size_of_val(&product.a[..]) + (512 << 20) < cuda::free_bytes()?;
    let resident = if fits { product.resident()? } else { f64::NAN };
    let rows = |memory: &str, product: &mut Product, counts: &[usize]| -> Outcome {
        let xt = product.xt()?;
        for &threads in counts {
            let ours = product.cogemm(options, threads)?;
            let ratios = format!("{:>10.2} {:>12.2}", ours / resident, ours / xt);
            println!("{size:>6} {memory:>9} {threads:>8} {ours:>9.0} {resident:>9.0} {xt:>9.0} {ratios}");
        }
        Ok(())
    };
    let counts: Vec<usize> = [1, 4].into_iter().filter(|&count| count < threads).chain([threads]).collect();
    rows("pageable", &mut product, &counts)?;
    // SAFETY: `product` was declared first, so it is dropped last.
    let _pinned = unsafe {
        [Registered::new(&mut product.a)?, Registered::new(&mut product.b)?, Registered::new(&mut product.c)?]
    };
    rows("pinned", &mut product, &[1])
}

pub fn run(options: &Options, sizes: &[usize]) -> Outcome {
    let _gpu = Current::new()?;
    let threads = Context::on_threads(1, options.clone(), |context| context.options().threads.unwrap_or(1))?[0];
    println!("\nGFLOP/s in f64. cuBLAS works on resident data (NaN: it does not fit).");
    println!("  size    memory  threads    cogemm    cuBLAS  cublasXt  of cuBLAS  of cublasXt");
    sizes.iter().try_for_each(|&size| race(options, threads, size))
}
