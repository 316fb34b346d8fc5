#!/usr/bin/env python3
"""Times products on pretend hosts, and holds the simulation and the planner's prediction against that. Needs root."""

import argparse
import os
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import page
import schedules
from cluster import Cluster
from schedules import Product
from summa import Summa

TEST_HOSTS = Path(__file__).resolve().parents[2] / "scripts" / "test-hosts"
COPY_RATE, LATENCY = 8e9, 50e-6


class Case(NamedTuple):
    hosts: int
    ranks_per_host: int
    megabits: int
    product: Product


# Ranks that outnumber the cores must be bound by their links. The last two cases have a core for each rank.
CASES = [
    Case(4, 1, 100, Product(1024, 1024, 1024, 128)),
    Case(8, 1, 100, Product(1024, 1024, 1024, 128)),
    Case(2, 4, 100, Product(1024, 1024, 1024, 128)),
    Case(4, 4, 100, Product(1024, 1024, 1024, 128)),
    Case(4, 4, 100, Product(512, 512, 4096, 128)),
    Case(4, 4, 50, Product(2048, 2048, 256, 64)),
    Case(2, 1, 1000, Product(2560, 2560, 2560, 256)),
    Case(2, 1, 4000, Product(2560, 2560, 2560, 256)),
]


class Times(NamedTuple):
    measured: float
    simulated: float
    predicted: float
    scalapack: float
    summa: float


def compare(command: str, case: Case, core_flops: float, folder: Path) -> Times:
    hosts, each, megabits, product = case
    print(f"timing {product} on {hosts} hosts of {each} ranks", file=sys.stderr)
    launch = [str(TEST_HOSTS), str(hosts), str(each), f"{megabits}mbit", f"COGEMM_NETWORK={megabits}Mbit"]
    bench = schedules.report([*launch, command, "bench", *product.options(), "--threads", "1"])
    if not bench["scalapack"]:
        sys.exit(f"ScaLAPACK did not run: {bench['scalapack_skipped']}")
    share = min(1.0, len(os.sched_getaffinity(0)) / (hosts * each))
    copy_rate, file = COPY_RATE * share, folder / "actions"
    cluster = Cluster(hosts, each, 1, core_flops * share, copy_rate, copy_rate, megabits * 1e6 / 8, LATENCY)
    nodes = ["--ranks", str(hosts * each), "--ranks-per-node", str(each), "--network", f"{megabits}Mbit"]
    options = [*product.options(), *nodes, "--plan", bench["recipe"], "--actions", str(file)]
    plan = schedules.report([command, "plan", *options])
    return Times(
        bench["seconds"],
        cluster.replay(schedules.read(file), product.terms(), folder),
        plan["predicted_seconds"],
        bench["scalapack"]["seconds"],
        cluster.replay(Summa(product, hosts * each, on_gpus=False, ahead=0).lines(), product.terms(), folder),
    )


def table(results: list[Times]) -> str:
    errors = [(t.simulated / t.measured - 1, t.predicted / t.measured - 1, t.summa / t.scalapack - 1) for t in results]
    rows = [
        [str(case.product), f"{case.hosts} × {case.ranks_per_host}", str(case.megabits), f"{1e3 * times.measured:.0f}"]
        + [f"{simulated:+.0%}", f"{predicted:+.0%}", f"{1e3 * times.scalapack:.0f}", f"{summa:+.0%}"]
        for case, times, (simulated, predicted, summa) in zip(CASES, results, errors)
    ]
    means = [f"{statistics.mean(map(abs, column)):.0%}" for column in zip(*errors)]
    rows.append(["mean size of the error", "", "", "", means[0], means[1], "", means[2]])
    head = ["product", "hosts × ranks", "Mbit/s", "cogemm, ms", "simulated", "predicted", "ScaLAPACK, ms"]
    return page.table([*head, "simulated SUMMA"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cogemm", help="the command")
    parser.add_argument("folder", type=Path, help="has the simulator, and gets its input")
    parser.add_argument("--page", type=Path, help="also write the table into this page")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    alone = [str(TEST_HOSTS), "1", "1", "unlimited", args.cogemm, "bench", "-m", "2048", "--threads", "1"]
    core = schedules.report(alone)
    results = [compare(args.cogemm, case, core["gflops"] * 1e9, args.folder) for case in CASES]
    text = f"{table(results)}\n\nOne core alone ran at {core['gflops']:.0f} GFLOP/s."
    print(text)
    if args.page:
        page.fill(args.page, "check", text)


if __name__ == "__main__":
    main()
