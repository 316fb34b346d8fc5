"""These tests run on every rank of one job: mpirun -n 3 python -m pytest python/tests/ranks"""

import os
import sys
import time

import pytest
from mpi4py import MPI

import cogemm


@pytest.fixture
def context():
    with cogemm.Context() as context:
        yield context


@pytest.fixture(params=["float32", "float64", "complex64", "complex128"])
def dtype(request):
    return request.param


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if MPI.COMM_WORLD.rank:
        config.get_terminal_writer()._file = open(os.devnull, "w")


def pytest_runtest_logreport(report):
    """A failure ends the job, since the other ranks may be waiting for this one."""
    if report.failed and MPI.COMM_WORLD.size > 1:
        print(
            f"\nFAILED on rank {MPI.COMM_WORLD.rank}: {report.nodeid}\n{report.longreprtext}",
            file=sys.stderr,
            flush=True,
        )
        time.sleep(0.2)
        MPI.COMM_WORLD.Abort(1)
