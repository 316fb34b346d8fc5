"""Whole programs, each as a job of its own. Run these without mpirun."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
START = """
import atexit, os, sys
import numpy as np
from mpi4py import MPI
import cogemm
comm = MPI.COMM_WORLD
a = np.ones((2, 2 * comm.size))
"""


def job(program, *flags, ranks=2, **variables):
    """Returns the exit status and all output."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    command = [ROOT / "scripts/launch", str(ranks), *settings, sys.executable, *flags, "-c", program]
    environment = os.environ | {"LAUNCH_SECONDS": "60"}
    ran = subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return ran.returncode, ran.stdout


def test_the_programs_of_the_manual():
    programs = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(programs) >= 2
    status, output = job("\n".join(programs), ranks=3)
    assert status == 0, output


@pytest.mark.parametrize("ending", ["", "MPI.Finalize()"])
def test_forgotten_contexts_end_before_mpi(ending):
    program = r"""
def watched(*arguments, end=cogemm._session._end):
    os.write(1, b"late\n" if MPI.Is_finalized() else b"in time\n")
    end(*arguments)
cogemm._session._end = watched
kept = cogemm.Context()
kept.gemm(a, a), cogemm.matmul(a, a), cogemm.matmul(a, a.T, MPI.COMM_SELF)
"""
    assert job(START + program + ending) == (0, "in time\n" * 6)


def test_a_call_after_mpi_has_ended():
    status, output = job(START + "cogemm.matmul(a, a); MPI.Finalize(); cogemm.matmul(a, a)", ranks=1)
    assert status == 1 and "RuntimeError: MPI is not running: it has ended" in output


def test_leaving_a_with_block_waits_for_nobody():
    program = """
with cogemm.Context(summary=True) as context:
    assert comm.rank == 0, "my own fault"
    context.norm(a)
"""
    status, output = job(START + program, "-m", "mpi4py")
    assert status == 1 and "AssertionError: my own fault" in output


def test_a_forked_child_leaves_the_context_alone():
    program = """
cogemm.matmul(a, a)
if not os.fork():
    try:
        cogemm.matmul(a, a)
    except RuntimeError as error:
        print(error, flush=True)
    atexit._run_exitfuncs()
    os._exit(0)
os.wait()
cogemm.matmul(a, a)
"""
    status, output = job(START + program)
    assert status == 0 and output.count("forked from") == 2


def test_another_mpi_is_named(tmp_path):
    if "Open MPI" not in job("import cogemm, mpi4py; print(mpi4py.MPI.get_vendor())", ranks=1)[1]:
        pytest.skip("it needs a build for Open MPI")
    # The wheel of mpi4py serves both families, but does not know Debian's name for MPICH.
    found = subprocess.run(["mpicc.mpich", "-print-file-name=libmpich.so"], text=True, capture_output=True, check=True)
    (tmp_path / "libmpi.so.12").symlink_to(found.stdout.strip())
    environment = os.environ | {"MPI4PY_MPIABI": "mpich", "LD_LIBRARY_PATH": str(tmp_path)}
    command = [sys.executable, "-c", "import cogemm"]
    ran = subprocess.run(command, env=environment, text=True, capture_output=True, timeout=60)
    assert re.search(r"ImportError: mpi4py uses MPICH Version: \d.*, but cogemm was built for Open MPI v\d", ran.stderr)
