//! Products of small integers, which are exact in every type, compared with the CPU's.

use std::ptr;
use std::time::Instant;

use cogemm::{Complex32, Complex64, Context, Device, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar};

use crate::Outcome;
use crate::cuda::{self, Current, OnDevice, Pinned};

const SIZES: [usize; 3] = [531, 270, 389];
const OPS: [[Op; 2]; 3] =
    [[Op::Plain, Op::Plain], [Op::ConjTranspose, Op::Transpose], [Op::Transpose, Op::ConjTranspose]];

/// Where the operands lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Pageable,
    Pinned,
    Device,
}

pub fn small_integer(seed: usize) -> f64 {
    let hash = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 61) as f64 - 3.0
}

/// This rank's part of C for each of `OPS`, the first time with beta = 0 on a C of NaN.
fn products<T: Scalar>(context: &mut Context, place: Place) -> Outcome<Vec<T>> {
    let ([m, n, k], rank, grid) = (SIZES, context.rank(), Grid::squarest(context.ranks()));
    let mut results = Vec::new();
    for (beta, ops) in OPS.into_iter().enumerate() {
        let make = |operand: usize, op: Op, rows: usize, cols: usize| {
            let layout =
                Layout::block_cyclic(if op.transposes() { (cols, rows) } else { (rows, cols) }, (32, 32), &grid)?;
            let part = |i, j, part| {
                if operand == 2 && beta == 0 {
                    f64::NAN
                } else {
                    small_integer(((i * 1000 + j) * 3 + operand) * 2 + part)
                }
            };
            Matrix::from_fn(context, &layout, |i, j| T::narrow(Complex64::new(part(i, j, 0), part(i, j, 1))))
        };
        let (a, b, mut c) = (make(0, ops[0], m, k)?, make(1, ops[1], k, n)?, make(2, Op::Plain, m, n)?);
        let (alpha, beta) = (T::narrow(Complex64::new(2.0, -1.0)), T::narrow((beta as f64).into()));
        let ld = |matrix: &Matrix<T>| matrix.layout().local_blocks(rank)[0].shape().0;
        if place == Place::Device {
            let _gpu = Current::new()?;
            let copies = [OnDevice::new(a.local())?, OnDevice::new(b.local())?, OnDevice::new(c.local())?];
            // SAFETY: each copy holds this rank's part of its matrix, and is complete.
            unsafe {
                let input = |x: usize, matrix: &Matrix<T>| {
                    MatRef::from_raw_parts(matrix.layout(), rank, copies[x].0, ld(matrix))
                        .op(ops[x])
                        .on_device(ptr::null_mut())
                };
                let output = MatMut::from_raw_parts(c.layout(), rank, copies[2].0, ld(&c)).on_device(ptr::null_mut());
                context.gemm(alpha, input(0, &a), input(1, &b), beta, output)?;
            }
            copies[2].read(c.local_mut())?;
        } else if place == Place::Pinned {
            let _gpu = Current::new()?;
            let (a_data, b_data) = (Pinned::copy_of(a.local())?, Pinned::copy_of(b.local())?);
            let mut c_data = Pinned::copy_of(c.local())?;
            context.gemm(
                alpha,
                MatRef::from_slice(a.layout(), rank, &a_data, ld(&a))?.op(ops[0]),
                MatRef::from_slice(b.layout(), rank, &b_data, ld(&b))?.op(ops[1]),
                beta,
                MatMut::from_slice(c.layout(), rank, &mut c_data, ld(&c))?,
            )?;
            c.local_mut().copy_from_slice(&c_data);
        } else {
            context.gemm(alpha, a.op(ops[0]), b.op(ops[1]), beta, &mut c)?;
        }
        results.extend(c.into_local());
    }
    Ok(results)
}

fn check_type<T: Scalar>(options: &Options) -> Outcome {
    for ranks in [1, 4] {
        let run = |device: Device, budget: Option<usize>, place: Place| -> Outcome<Vec<Vec<T>>> {
            let mut options = options.clone();
            (options.device, options.gpu_max_memory) = (device, budget);
            Context::on_threads(ranks, options, |context| products::<T>(context, place))?.into_iter().collect()
        };
        let wanted = run(Device::Cpu, None, Place::Pageable)?;
        for place in [Place::Pageable, Place::Pinned, Place::Device] {
            for (tiles, budget) in [("large", None), ("small", Some(512 << 10))] {
                if run(options.device, budget, place)? != wanted {
                    return Err(
                        format!("{} is wrong on {ranks} rank(s): {place:?} memory, {tiles} tiles", T::KIND).into()
                    );
                }
            }
        }
    }
    println!("ok: {} on 1 and 4 ranks, in pageable, pinned and device memory, with large and small tiles", T::KIND);
    crate::structured::check::<T>(options)
}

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
    Context::on_threads(1, options.clone(), body)?.remove(0)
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
    // Keeps the CUDA context between the checks, which saves time.
    let _gpu = Current::new()?;
    check_type::<f32>(options)?;
    check_type::<f64>(options)?;
    check_type::<Complex32>(options)?;
    check_type::<Complex64>(options)?;
    on_one_rank(options, check_release)
}
