//! Level 3 and Cholesky around a unit triangle of small integers, for which every step is exact.

use cogemm::{Complex64, Context, Device, Diag, Grid, Layout, Matrix, Options, Scalar, Side, Uplo};

use crate::Outcome;
use crate::exact::small_integer;
use crate::ranks::Ranks;

const ORDER: usize = 611;

/// This rank's parts of `l lᴴ` and of a product with it. The routines that have an inverse are checked by it.
fn results<T: Scalar>(context: &mut Context) -> Outcome<[Vec<T>; 2]> {
    let layout = Layout::block_cyclic((ORDER, ORDER), (32, 32), &Grid::squarest(context.ranks()))?;
    let (zero, one) = (T::default(), T::narrow(Complex64::ONE));
    let value = |i: usize, j: usize| {
        let [re, im] = [0, 1].map(|part| small_integer((i * ORDER + j) * 2 + part));
        T::narrow(Complex64::new(re, im))
    };
    let l = Matrix::from_fn(context, &layout, |i, j| [zero, one, value(i, j)][(i + 1).saturating_sub(j).min(2)])?;
    let (b, mut x) = (Matrix::from_fn(context, &layout, value)?, Matrix::from_fn(context, &layout, value)?);
    let [mut a, mut c] = [Matrix::zeros(context, &layout)?, Matrix::zeros(context, &layout)?];

    context.herk(Uplo::Lower, 1.0, &l, 0.0, &mut a)?;
    context.hemm(Side::Right, Uplo::Lower, one, &l, &b, zero, &mut c)?;
    let square = a.local().to_vec();
    context.potrf(Uplo::Lower, &mut a)?;
    context.trmm(Side::Left, Uplo::Lower, Diag::NonUnit, one, &l, &mut x)?;
    context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, one, &l, &mut x)?;
    if a.local() != l.local() || x.local() != b.local() {
        return Err(format!("{}: potrf does not undo herk, or trsm does not undo trmm", T::KIND).into());
    }
    if context.options().device != Device::Cpu && context.stats().peak_gpu_bytes_held == 0 {
        return Err("level 3 did not use the GPU".into());
    }
    Ok([square, c.into_local()])
}

pub fn check<T: Scalar>(ranks: &impl Ranks, options: &Options) -> Outcome {
    let mut on_cpu = options.clone();
    on_cpu.device = Device::Cpu;
    if ranks.run(options.clone(), results::<T>)? != ranks.run(on_cpu, results::<T>)? {
        return Err(format!("{}: herk or hemm is wrong on {} rank(s)", T::KIND, ranks.count()).into());
    }
    ranks.say(&format!("ok: {} herk, hemm, trmm, trsm and potrf on {} rank(s)", T::KIND, ranks.count()));
    Ok(())
}
