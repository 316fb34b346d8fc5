//! A first product: `cargo build --release --example first && mpirun -n 4 target/release/examples/first`

use cogemm::{Context, Grid, Layout, Matrix, Options, Result};

fn main() {
    let mpi = cogemm::mpi::initialize().expect("MPI starts once");
    // If one rank returns an error or panics, this prints the cause and ends the job.
    Context::on_mpi(&mpi.world(), Options::from_env(), multiply)
}

fn multiply(context: &mut Context) -> Result<()> {
    let layout = Layout::block_cyclic((1000, 1000), (64, 64), &Grid::squarest(context.ranks()))?;
    let a = Matrix::from_fn(context, &layout, |i, j| (i + j) as f64)?;
    let b = Matrix::from_fn(context, &layout, |i, j| if i == j { 2.0 } else { 0.0 })?;
    let mut c = Matrix::zeros(context, &layout)?;
    context.gemm(1.0, &a, &b, 0.0, &mut c)?;
    assert!(c.entries().all(|(i, j, value)| value == 2.0 * (i + j) as f64));
    Ok(())
}
