//! What one process does to its hold on the GPU: parking it, resetting it and releasing it.

use std::time::Instant;

use cogemm::{Context, Layout, Matrix, Op, Options};

use crate::Outcome;
use crate::cuda::{self, Current, OnDevice};
use crate::ranks::{Ranks, Threads};

/// Multiplies matrices of ones, checks the result, and returns the seconds that the call took.
fn multiply_ones(context: &mut Context, size: usize, depth: usize) -> Outcome<f64> {
    let a = Matrix::from_fn(context, &Layout::on_rank((size, depth), 0), |_, _| 1.0)?;
    let mut c = Matrix::from_fn(context, &Layout::on_rank((size, size), 0), |_, _| f64::NAN)?;
    let start = Instant::now();
    context.gemm(1.0, &a, a.op(Op::Transpose), 0.0, &mut c)?;
    let seconds = start.elapsed().as_secs_f64();
    if c.local().iter().all(|&value| value == depth as f64) {
        Ok(seconds)
    } else {
        Err("a product of ones is wrong".into())
    }
}

/// The driver rounds allocations, and keeps kernels and pages for itself, so free memory need not return to the byte.
fn check_release(context: &mut Context) -> Outcome {
    const SLACK: usize = 4 << 20;
    let _gpu = Current::new()?;
    multiply_ones(context, 3000, 16)?;
    let (held, during) = (context.stats().gpu_bytes_held, cuda::free_bytes()?);
    context.release();
    let returned = cuda::free_bytes()?.saturating_sub(during);
    if returned + SLACK.min(held / 2) < held || held == 0 {
        return Err(format!("release freed {returned} of {held} bytes (is another process using the GPU?)").into());
    }
    println!("ok: release freed {returned} bytes, where the tiles took {held}");
    Ok(())
}

/// Ends this process's CUDA context, as `cudaDeviceReset` does, between products and before a release.
fn check_reset(context: &mut Context) -> Outcome {
    for _ in 0..2 {
        multiply_ones(context, 300, 300)?;
        cuda::reset_context()?;
    }
    let _gpu = Current::new()?;
    let (own, mut back) = (OnDevice::new(&[7, 8, 9])?, [0; 3]);
    context.release();
    own.read(&mut back)?;
    if back != [7, 8, 9] {
        return Err("release after a reset damaged the program's memory".into());
    }
    println!("ok: products and release work after the program has reset its CUDA context");
    Ok(())
}

fn on_one_rank<R: Send>(options: &Options, body: impl Fn(&mut Context) -> Outcome<R> + Sync) -> Outcome<R> {
    Ok(Threads(1).run(options.clone(), body)?.remove(0))
}

/// Runs first, while nothing else holds the CUDA context.
fn check_parking(options: &Options) -> Outcome {
    let first_product = || {
        on_one_rank(options, |context| {
            let seconds = multiply_ones(context, 300, 300)?;
            context.park_gpu();
            Ok(1e3 * seconds)
        })
    };
    let (cold, parked) = (first_product()?, first_product()?);
    Context::release_parked_gpus();
    println!("ok: a context's first product took {cold:.1} ms, and {parked:.1} ms with a parked set-up");
    Ok(())
}

pub fn run(options: &Options) -> Outcome {
    check_parking(options)?;
    on_one_rank(options, check_reset)?;
    on_one_rank(options, check_release)
}
