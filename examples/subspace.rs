//! The leading principal components of a correlation matrix, by subspace iteration.
//!
//! `mpirun -n 4 cargo run --release --example subspace`

use cogemm::{Context, Diag, Grid, Layout, Matrix, Op, Options, Order, Result, Side, Symmetry, Uplo};

/// The variables are made of this many hidden signals. Their number is a multiple of it.
const SIGNALS: usize = 16;
/// Added to the diagonal of the correlations, which would be singular without it.
const RIDGE: f64 = 0.01;

/// The share of a signal in the variance of every variable.
fn share(signal: usize) -> f64 {
    0.5f64.powi(signal as i32 + 1) / (1.0 - 0.5f64.powi(SIGNALS as i32))
}

/// The signs with which the signals enter the variables are orthogonal, so each signal gives one eigenvalue.
pub fn exact_eigenvalue(variables: usize, which: usize) -> f64 {
    variables as f64 * share(which) + RIDGE
}

/// The correlations of variables that were measured in very different units.
pub fn correlations(context: &mut Context, variables: usize) -> Result<Matrix<f64>> {
    let layout = |cols| Layout::block_cyclic((variables, cols), (32, 32), &Grid::squarest(context.ranks()));
    let (unit, sign) = (|i: usize| 10f64.powi(i as i32 % 7), |i: usize| (-1f64).powi(i.count_ones() as i32));
    let data = Matrix::from_fn(context, &layout(SIGNALS)?, |i, j| unit(i) * sign(i & j) * share(j).sqrt())?;
    let mut a = Matrix::zeros(context, &layout(variables)?)?;
    context.syrk(Uplo::Lower, 1.0, &data, 0.0, &mut a)?;
    context.mirror(Symmetry::Symmetric, Uplo::Lower, &mut a)?;
    let factors: Vec<f64> = context.diagonal(&a)?.iter().map(|variance| variance.sqrt().recip()).collect();
    context.scale_rows(&factors, &mut a)?;
    context.scale_columns(&factors, &mut a)?;
    context.add_identity(RIDGE, &mut a)?;
    Ok(a)
}

/// The `count` largest eigenvalues of a positive definite matrix, and the steps that it took to find them.
pub fn largest_eigenvalues(context: &mut Context, a: &Matrix<f64>, count: usize) -> Result<(Vec<f64>, usize)> {
    // Each rank keeps some rows of the vectors, row after row.
    let tall = Layout::row_slabs((a.layout().shape().0, count), context.ranks())?.with_order(Order::RowMajor);
    let mut x = Matrix::from_fn(context, &tall, |i, j| ((i * i + 1) as f64 * (j + 1) as f64).sin())?;
    let mut y = Matrix::zeros(context, &tall)?;
    let mut small = Matrix::zeros(context, &Layout::replicated((count, count), context.ranks())?)?;
    let mut steps = 0;
    loop {
        // Make the columns of X orthonormal.
        context.syrk(Uplo::Upper, 1.0, x.op(Op::Transpose), 0.0, &mut small)?;
        context.potrf(Uplo::Upper, &mut small)?;
        context.trsm(Side::Right, Uplo::Upper, Diag::NonUnit, 1.0, &small, &mut x)?;

        // Y := A X, and the estimates are the diagonal of Xᵀ Y.
        context.gemm(1.0, a, &x, 0.0, &mut y)?;
        context.gemm(1.0, x.op(Op::Transpose), &y, 0.0, &mut small)?;
        let values = context.diagonal(&small)?;
        steps += 1;

        // X := Y − X diag(values). Every rank gets the same bits of its norms, so all stop together.
        context.scale_columns(&values, &mut x)?;
        context.add(1.0, &y, -1.0, &mut x)?;
        if steps == 200 || context.column_norms(&x)?.iter().zip(&values).all(|(norm, value)| *norm < 1e-8 * value) {
            return Ok((values, steps));
        }
        std::mem::swap(&mut x, &mut y);
    }
}

fn main() {
    let mpi = cogemm::mpi::initialize().expect("MPI starts once");
    Context::on_mpi(&mpi.world(), Options::from_env(), |context| -> Result<()> {
        let variables = 100 * SIGNALS;
        let a = correlations(context, variables)?;
        let (values, steps) = largest_eigenvalues(context, &a, 4)?;
        for (which, value) in values.iter().enumerate().filter(|_| context.rank() == 0) {
            println!("eigenvalue {value:.9} after {steps} steps; exact {:.9}", exact_eigenvalue(variables, which));
        }
        Ok(())
    })
}
