//! The density matrix of a chain of atoms, by purification instead of diagonalisation.
//!
//! `mpirun -n 4 cargo run --release --example purify`

use std::f64::consts::PI;

use cogemm::{Context, Grid, Layout, Matrix, Options, Result};

/// The atoms form a ring, with strong and weak bonds in turn. That opens a gap at half filling.
const BONDS: [f64; 2] = [-1.0, -0.5];

fn hamiltonian(atoms: usize, i: usize, j: usize) -> f64 {
    match () {
        () if (i + 1) % atoms == j => BONDS[i % 2],
        () if (j + 1) % atoms == i => BONDS[j % 2],
        () => 0.0,
    }
}

/// The sum of the lower half of the eigenvalues, from Bloch's theorem.
pub fn exact_energy(atoms: usize) -> f64 {
    let ([s, w], cells) = (BONDS, atoms / 2);
    let band = |k: usize| -(s * s + w * w + 2.0 * s * w * (2.0 * PI * k as f64 / cells as f64).cos()).sqrt();
    (0..cells).map(band).sum()
}

/// The same energy as the trace of P H, where P projects on the occupied states. Returns it with the steps taken.
pub fn purified_energy(context: &mut Context, atoms: usize) -> Result<(f64, usize)> {
    let layout = Layout::block_cyclic((atoms, atoms), (32, 32), &Grid::squarest(context.ranks()))?;
    let h = Matrix::from_fn(context, &layout, |i, j| hamiltonian(atoms, i, j))?;
    // P := 1/2 - H/4, whose eigenvalues lie between 0 and 1, with the occupied states at the top.
    let mut p = Matrix::from_fn(context, &layout, |i, j| if i == j { 0.5 } else { 0.0 })?;
    context.add(-0.25, &h, 1.0, &mut p)?;
    let (mut square, occupied) = (Matrix::zeros(context, &layout)?, (atoms / 2) as f64);

    // Every rank gets the same bits from trace and norm, so all take the same branches.
    let mut steps = 0;
    while steps < 100 && context.trace(&p)? - context.norm(&p)?.powi(2) > 1e-12 * occupied {
        context.gemm(1.0, &p, &p, 0.0, &mut square)?;
        if context.trace(&p)? > occupied {
            // P := P², which lowers the trace.
            std::mem::swap(&mut p, &mut square);
        } else {
            // P := 2P - P², which raises it.
            context.add(-1.0, &square, 2.0, &mut p)?;
        }
        steps += 1;
    }
    Ok((context.dot(&p, &h)?, steps))
}

fn main() {
    let mpi = cogemm::mpi::initialize().expect("MPI starts once");
    Context::on_mpi(&mpi.world(), Options::from_env(), |context| -> Result<()> {
        let atoms = 1000;
        let (energy, steps) = purified_energy(context, atoms)?;
        if context.rank() == 0 {
            println!("energy {energy:.9} after {steps} steps; exact {:.9}\n{}", exact_energy(atoms), context.stats());
        }
        Ok(())
    })
}
