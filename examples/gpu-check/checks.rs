//! Products of small integers, which are exact in every type, compared with the CPU's.

use std::ptr;

use cogemm::{Complex32, Complex64, Context, Device, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar};

use crate::Outcome;
use crate::cuda::{self, Current, OnDevice};

const SIZES: [usize; 3] = [531, 270, 389];
const OPS: [[Op; 2]; 3] =
    [[Op::Plain, Op::Plain], [Op::ConjTranspose, Op::Transpose], [Op::Transpose, Op::ConjTranspose]];

pub fn small_integer(seed: usize) -> f64 {
    let hash = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 61) as f64 - 3.0
}

/// This rank's part of C for each of `OPS`, the first time with beta = 0 on a C of NaN.
fn products<T: Scalar>(context: &mut Context, resident: bool) -> Outcome<Vec<T>> {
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
        if resident {
            let _gpu = Current::new()?;
            let copies = [OnDevice::new(a.local())?, OnDevice::new(b.local())?, OnDevice::new(c.local())?];
            let ld = |matrix: &Matrix<T>| matrix.layout().local_blocks(rank)[0].shape().0;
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
        } else {
            context.gemm(alpha, a.op(ops[0]), b.op(ops[1]), beta, &mut c)?;
        }
        results.extend(c.into_local());
    }
    Ok(results)
}

fn check_type<T: Scalar>(options: &Options) -> Outcome {
    for ranks in [1, 4] {
        let run = |device: Device, budget: Option<usize>, resident: bool| -> Outcome<Vec<Vec<T>>> {
            let mut options = options.clone();
            (options.device, options.gpu_max_memory) = (device, budget);
            Context::on_threads(ranks, options, |context| products::<T>(context, resident))?.into_iter().collect()
        };
        let wanted = run(Device::Cpu, None, false)?;
        for (name, budget, resident) in
            [("large tiles", None, false), ("small tiles", Some(512 << 10), false), ("device operands", None, true)]
        {
            if run(options.device, budget, resident)? != wanted {
                return Err(format!("{} is wrong on {ranks} rank(s) with {name}", T::KIND).into());
            }
        }
    }
    println!("ok: {} on 1 and 4 ranks, with large tiles, small tiles and device operands", T::KIND);
    Ok(())
}

/// Runs after the other checks, so that cuBLAS has loaded the kernels that it keeps.
fn check_release(options: &Options) -> Outcome {
    let before = cuda::free_bytes()?;
    let (during, after) = Context::on_threads(1, options.clone(), |context| -> Outcome<_> {
        let _gpu = Current::new()?;
        products::<f64>(context, false)?;
        let during = cuda::free_bytes()?;
        context.release();
        Ok((during, cuda::free_bytes()?))
    })?
    .remove(0)?;
    let figures = format!("{before} bytes were free, {during} after a product, {after} after release");
    if during >= before || after < before {
        return Err(format!("{figures} (is another process using the GPU?)").into());
    }
    println!("ok: {figures}");
    Ok(())
}

pub fn run(options: &Options) -> Outcome {
    check_type::<f32>(options)?;
    check_type::<f64>(options)?;
    check_type::<Complex32>(options)?;
    check_type::<Complex64>(options)?;
    check_release(options)
}
