"""Matrices that every rank knows whole. Their entries are small integers, so products are exact."""

import numpy as np
import pytest
from mpi4py import MPI

comm = MPI.COMM_WORLD
rank, ranks = comm.rank, comm.size
last = ranks - 1
several_ranks = pytest.mark.skipif(ranks == 1, reason="needs several ranks")


def whole(rows, columns, dtype="float64", seed=0):
    parts = np.random.default_rng([rows, columns, seed]).integers(-4, 5, (2, rows, columns))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def definite(order, dtype="float64"):
    root = whole(order, order, dtype)
    return root @ root.conj().T + 40 * order * np.eye(order, dtype=dtype)


def mine(length, seed=0):
    """This rank's part of an axis that is cut at random."""
    cuts = [0, *sorted(np.random.default_rng([length, seed]).integers(0, length + 1, last)), length]
    return slice(cuts[rank], cuts[rank + 1])


def rows_of(matrix, order="C"):
    return np.array(matrix[mine(len(matrix))], order=order)


def part_of(matrix, layout):
    return matrix[np.ix_(*layout.indices(rank))]


def same(found, wanted):
    assert found.shape == wanted.shape and found.dtype == wanted.dtype
    np.testing.assert_array_equal(found, wanted)


def close(found, wanted):
    assert found.shape == wanted.shape
    error, size = (np.abs(x).max(initial=0) for x in (found - wanted, wanted))
    assert error <= 200 * np.finfo(found.dtype).eps * size


def everywhere(context, matrix):
    return context.redistribute(matrix, "replicated").local


class OnlyDLPack:
    """Hides all of an array but that protocol. With `old`, it is a library from before version 1."""

    def __init__(self, array, old=False):
        self.array, self.old = array, old

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **newer):
        if self.old and newer:
            raise TypeError("unexpected keyword argument")
        return self.array.__dlpack__(stream=stream, **newer)


class OnlyCudaInterface:
    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__
