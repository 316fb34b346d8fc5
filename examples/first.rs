//! A first product: `cargo build --release --example first && mpirun -n 4 target/release/examples/first`

use cogemm::{Context, Grid, Layout, Matrix, Result};

fn main() -> Result<()> {
    let mpi = cogemm::mpi::initialize().expect("MPI starts once");
    let mut context = Context::new(&mpi.world())?;
    let layout = Layout::block_cyclic((1000, 1000), (64, 64), &Grid::squarest(context.ranks()))?;
    let a = Matrix::from_fn(&context, &layout, |i, j| (i + j) as f64)?;
    let b = Matrix::from_fn(&context, &layout, |i, j| if i == j { 2.0 } else { 0.0 })?;
    let mut c = Matrix::zeros(&context, &layout)?;
    context.gemm(1.0, &a, &b, 0.0, &mut c)?;
    assert!(c.entries().all(|(i, j, value)| value == 2.0 * (i + j) as f64));
    context.finalize()
}
