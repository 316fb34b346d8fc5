"""Multiplies dense matrices that are spread over MPI ranks, on CPUs and NVIDIA GPUs.

    c = cogemm.matmul(a, b, comm)

Each rank passes its own rows of A and B, and gets its rows of C. A `Context` has other layouts, the rest of level 3,
Cholesky, and what a solver needs between products. Importing the package imports `mpi4py.MPI`, which starts MPI.
"""

from ._load import VERSION as __version__  # First: it checks the MPI.
from ._context import Context, Stats
from ._layout import Layout
from ._matmul import matmul
from ._matrix import Matrix

__all__ = ["Context", "Layout", "Matrix", "Stats", "__version__", "matmul"]
