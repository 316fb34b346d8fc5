//! Products of small integers, which are exact in every type, compared with the CPU's.

use cogemm::{Complex32, Complex64, Context, Device, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar};

use crate::Outcome;
use crate::cuda::{Current, Place};
use crate::ranks::Ranks;
use crate::trial::small_integer;

/// The sizes m, n and k of a product, its operations, and whether B is the array A.
type Case = ([usize; 3], [Op; 2], bool);

const CASES: [Case; 4] = [
    ([531, 270, 389], [Op::Plain, Op::Plain], false),
    ([531, 270, 389], [Op::ConjTranspose, Op::Transpose], false),
    ([531, 270, 389], [Op::Transpose, Op::ConjTranspose], false),
    // Deep enough that the ranks split k, and each has a Gram product of its own.
    ([270, 270, 2500], [Op::ConjTranspose, Op::Plain], true),
];

/// This rank's part of C for each of `CASES`. With beta = 0, C starts as NaN.
fn products<T: Scalar>(context: &mut Context, place: Place) -> Outcome<Vec<T>> {
    let (rank, grid) = (context.rank(), Grid::squarest(context.ranks()));
    let mut results = Vec::new();
    for (beta, ([m, n, k], ops, is_gram)) in [0, 1, 2, 0].into_iter().zip(CASES) {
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
        let mut matrices = [make(0, ops[0], m, k)?, make(1, ops[1], k, n)?, make(2, Op::Plain, m, n)?];
        let alpha = T::narrow(Complex64::new(2.0, if is_gram { 0.0 } else { -1.0 }));
        let beta = T::narrow(f64::from(beta).into());
        let layouts = matrices.each_ref().map(|matrix| matrix.layout().clone());
        let [a, b, c] = matrices.each_mut().map(Matrix::local_mut);
        place.holding([a, b, &mut *c], |arrays| {
            let ld = |x: usize| layouts[x].local_blocks(rank)[0].shape().0;
            // SAFETY: each array holds this rank's part of its matrix, and is complete.
            unsafe {
                let [mut a, mut b] =
                    [0, usize::from(!is_gram)].map(|x| MatRef::from_raw_parts(&layouts[x], rank, arrays[x].0, ld(x)));
                let mut c = MatMut::from_raw_parts(&layouts[2], rank, arrays[2].0, ld(2));
                if let Some(stream) = arrays[2].1 {
                    (a, b, c) = (a.on_device(stream), b.on_device(stream), c.on_device(stream));
                }
                Ok(context.gemm(alpha, a.op(ops[0]), b.op(ops[1]), beta, c)?)
            }
        })?;
        results.extend_from_slice(c);
    }
    Ok(results)
}

fn check_type<T: Scalar>(ranks: &impl Ranks, options: &Options) -> Outcome {
    let run = |device: Device, budget: Option<usize>, place: Place| {
        let mut options = options.clone();
        (options.device, options.gpu_max_memory) = (device, budget);
        ranks.run(options, |context| products::<T>(context, place))
    };
    let (wanted, what) =
        (run(Device::Cpu, None, Place::Pageable)?, format!("{} on {} rank(s)", T::KIND, ranks.count()));
    for place in Place::ALL {
        for (tiles, budget) in [("large", None), ("small", Some(512 << 10))] {
            if run(options.device, budget, place)? != wanted {
                return Err(format!("{what} is wrong: {place:?} memory, {tiles} tiles").into());
            }
        }
    }
    ranks.say(&format!("ok: {what}, in pageable, pinned and device memory, with large and small tiles"));
    crate::structured::check::<T>(ranks, options)
}

pub fn run(ranks: &impl Ranks, options: &Options) -> Outcome {
    // Keeps the CUDA context between the checks, which saves time.
    let _gpu = Current::new()?;
    check_type::<f32>(ranks, options)?;
    check_type::<f64>(ranks, options)?;
    check_type::<Complex32>(ranks, options)?;
    check_type::<Complex64>(ranks, options)?;
    crate::structured::check_stability(ranks, options)
}
