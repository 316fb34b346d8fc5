//! Every routine of level 3 and Cholesky, in every place, compared with the CPU's results.

use cogemm::{Context, Device, Diag, Grid, Layout, Matrix, Options, Scalar, Side, Uplo};

use crate::Outcome;
use crate::cuda::Place;
use crate::ranks::Ranks;
use crate::trial::{ROUTINES, Trial, are_alike};

/// This rank's part of each routine's output. Each type has other sides and triangles, and each call the next place.
fn results<T: Scalar>(context: &mut Context) -> Outcome<Vec<(Trial, Place, Vec<T>)>> {
    let (grid, has_gpu) = (Grid::squarest(context.ranks()), context.options().device != Device::Cpu);
    let mut results = Vec::new();
    for number in (0..2 * ROUTINES.len()).map(|number| number + 2 * ROUTINES.len() * T::KIND as usize) {
        let (trial, place) = (Trial::new(number, 411, 300), Place::ALL[if has_gpu { number % 3 } else { 0 }]);
        let [a, b, c] = trial.shapes().map(|shape| Layout::block_cyclic(shape, (32, 32), &grid));
        let layouts = [a?, b?, c?];
        let [mut a, mut b, mut c] = trial.matrices::<T>(context, &layouts)?.map(Matrix::into_local);
        // SAFETY: the arrays were made for these layouts.
        place.holding([&mut a, &mut b, &mut c], |arrays| Ok(unsafe { trial.call(context, &layouts, arrays) }?))?;
        results.push((trial, place, c));
    }
    if has_gpu && context.stats().peak_gpu_bytes_held == 0 {
        return Err("level 3 did not use the GPU".into());
    }
    Ok(results)
}

pub fn check<T: Scalar>(ranks: &impl Ranks, options: &Options) -> Outcome {
    let mut on_cpu = options.clone();
    on_cpu.device = Device::Cpu;
    let [found, wanted] = [options.clone(), on_cpu].map(|options| ranks.run(options, results::<T>));
    for ((trial, place, found), (.., wanted)) in found?.concat().iter().zip(&wanted?.concat()) {
        if !are_alike(found, wanted) {
            return Err(
                format!("{} on {} rank(s) is wrong: {trial:?} in {place:?} memory", T::KIND, ranks.count()).into()
            );
        }
    }
    ranks.say(&format!("ok: {} level 3 and Cholesky on {} rank(s)", T::KIND, ranks.count()));
    Ok(())
}

/// cuBLAS does not say how it solves. With inverted diagonal blocks, this residual would have lost digits: each row of
/// the triangle nearly cancels those before it, so that even a block of 32 has a condition number of about 10⁶.
pub fn check_stability(ranks: &impl Ranks, options: &Options) -> Outcome {
    let residual = |context: &mut Context| {
        let layout = Layout::block_cyclic((256, 256), (32, 32), &Grid::squarest(context.ranks()))?;
        let wave = |i: usize, j: usize| ((7 * i + j * j) as f64).sin();
        let element = |i: usize, j: usize| if i == j { 1.0 } else { -0.5 - 0.1 * wave(i, j) };
        let (t, mut b) = (Matrix::from_fn(context, &layout, element)?, Matrix::from_fn(context, &layout, wave)?);
        context.trmm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut b)?;
        let mut x = b.clone();
        context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut x)?;
        // Rounding errors grow down the rows, so each is held against the size of the solution so far.
        let sizes = context.column_norms(x.op(cogemm::Op::Transpose))?;
        context.trmm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut x)?;
        context.add(-1.0, &b, 1.0, &mut x)?;
        let errors = context.column_norms(x.op(cogemm::Op::Transpose))?;
        let bounds = sizes.iter().scan(0.0, |sum, size| {
            *sum += size;
            Some(*sum * f64::EPSILON)
        });
        Ok(errors.iter().zip(bounds).map(|(error, bound)| error / bound).fold(0.0, f64::max))
    };
    match ranks.run(options.clone(), residual)?[0] {
        roundings if roundings < 10.0 => {
            ranks.say(&format!("ok: an ill-conditioned trsm leaves {roundings:.1} roundings"));
            Ok(())
        }
        roundings => Err(format!("an ill-conditioned trsm leaves a residual of {roundings:.0} roundings").into()),
    }
}
