"""Times cogemm.matmul against the Rust API, and against gathering B on every rank for NumPy. See docs/python.md.

Each way is a job of its own, so that its peak memory is its own. The jobs take turns.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

LAUNCH = Path(__file__).parents[2] / "scripts/launch"
CALLS = 3
BENCH = ["--layout", "rows", "--repeat", str(CALLS), "--no-scalapack", "--json"]


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def one_rank(way: str, size: int) -> None:
    """Rank 0 prints the slowest rank's median time, and the most memory that a rank took beyond A, B and C."""
    # Not at the top: that would start MPI in the process that launches the jobs.
    import numpy as np
    from mpi4py import MPI

    import cogemm

    comm = MPI.COMM_WORLD
    a, b = np.random.default_rng(comm.rank).random((2, size // comm.size, size))

    def gather_b() -> Any:
        whole = np.empty((size, size))
        comm.Allgather(b, whole)
        return a @ whole

    before, times = peak_bytes() + a.nbytes, []
    for _ in range(1 + CALLS):
        c: Any = None
        comm.Barrier()
        start = time.perf_counter()
        c = gather_b() if way == "numpy" else cogemm.matmul(a, b, comm)
        times.append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
    extra = comm.allreduce(peak_bytes() - before, MPI.MAX)
    probe = np.random.default_rng(0).random(size)
    correct = comm.allreduce(np.allclose(c @ probe, a @ np.concatenate(comm.allgather(b @ probe)), 1e-12), MPI.LAND)
    kernel = cogemm.Context.of(comm).kernel
    if comm.rank == 0:
        print(
            json.dumps(
                {
                    "seconds": statistics.median(times[1:]),
                    "workspace_bytes": extra,
                    "correct": correct,
                    "kernel": kernel,
                }
            )
        )


def job(ranks: int, *command: object) -> dict[str, Any]:
    environment = os.environ | {"LAUNCH_SECONDS": "3600", "OPENBLAS_NUM_THREADS": "1", "COGEMM_DEVICE": "cpu"}
    ran = subprocess.run([LAUNCH, str(ranks), *map(str, command)], env=environment, stdout=subprocess.PIPE, check=True)
    result: dict[str, Any] = json.loads(ran.stdout)
    if not result["correct"]:
        sys.exit(f"wrong product from {command}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the cogemm command")
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--way", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if min(args.size, args.ranks, args.rounds) < 1 or args.size % args.ranks:
        parser.error("the counts must be positive, and --size a multiple of --ranks")
    if args.way:
        return one_rank(args.way, args.size)

    python = [sys.executable, "-m", "mpi4py", __file__, args.command, "--ranks", args.ranks, "--size"]
    # The Rust program gets the BLAS that Python has.
    kernel = job(args.ranks, *python, args.ranks, "--way", "cogemm")["kernel"]
    blas = "" if kernel.startswith("built-in") else kernel.partition("(")[2].removesuffix(")")
    ways = {
        "`cogemm.matmul`": [*python, args.size, "--way", "cogemm"],
        "the Rust API": [f"LD_PRELOAD={blas}", args.command, "bench", "-m", args.size, *BENCH],
        "gather B, then `a @ b`": [*python, args.size, "--way", "numpy"],
    }
    rounds = [[job(args.ranks, *command) for command in ways.values()] for _ in range(args.rounds)]
    print(f"kernels: {kernel} in Python; {rounds[0][1]['kernel']} in Rust\n")
    print("| way | seconds | range | MiB a rank beyond A, B and C |\n|---|---|---|---|")
    for name, results in zip(ways, zip(*rounds)):
        times = [result["seconds"] for result in results]
        memory = max(result["workspace_bytes"] for result in results) / 2**20
        print(f"| {name} | {statistics.median(times):.2f} | {min(times):.2f} to {max(times):.2f} | {memory:.0f} |")


if __name__ == "__main__":
    main()
