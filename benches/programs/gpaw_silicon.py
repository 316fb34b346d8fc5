"""64 silicon atoms in GPAW's LCAO mode, with matrices of order 832 spread over the ranks by ScaLAPACK."""

from ase.build import bulk
from ase.parallel import parprint
from gpaw import GPAW
from gpaw.mpi import world

atoms = bulk("Si", cubic=True).repeat(2)
# The perfect crystal has clusters of equal eigenvalues, with which ScaLAPACK's own energy moves by more than 1e-10
# when only the block size changes.
atoms.rattle(stdev=0.05, seed=1)
atoms.calc = GPAW(
    mode="lcao",
    basis="dzp",
    gpts=(32, 32, 32),
    symmetry="off",
    convergence={"energy": 0.05, "density": 0.05},
    parallel={"sl_default": (world.size, 1, 64)},
)
parprint(f"final energy {atoms.get_potential_energy()!r}")
