"""Loads the extension module after mpi4py, and refuses one that was built for another MPI."""

import ctypes

from mpi4py import MPI

__all__ = ["VERSION"]

# More than MPI_MAX_LIBRARY_VERSION_STRING of any MPI.
_LONGEST_VERSION = 1 << 16


def _name(version: str) -> str:
    return " ".join(version.strip("\0\n ").partition("\n")[0].partition(",")[0].split())


def _mismatch(ours: str) -> ImportError:
    return ImportError(
        f"mpi4py uses {_name(MPI.Get_library_version())}, but {ours}. Build cogemm for mpi4py's MPI: "
        "MPICC=/path/to/its/mpicc CARGO_TARGET_DIR=$(mktemp -d) pip install --force-reinstall --no-deps ."
    )


try:
    from . import _native
    from ._native import VERSION
except ImportError as error:
    if "libmpi" not in str(error):
        raise
    raise _mismatch(f"cogemm was built for an MPI that cannot be loaded ({error})") from None

# A name that is looked up in a library comes from the MPI that it is linked to, whichever was loaded first.
_version = ctypes.create_string_buffer(_LONGEST_VERSION)
ctypes.CDLL(_native.__file__).PMPI_Get_library_version(_version, ctypes.byref(ctypes.c_int()))
_ours = _name(_version.value.decode(errors="replace"))
if _ours != _name(MPI.Get_library_version()):
    raise _mismatch(f"cogemm was built for {_ours}")
