#!/usr/bin/env python3
"""Simulates cogemm's schedules and 2D methods on growing clusters, prints tables, and draws the scaling plot."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import page
import schedules
from cluster import Cluster
from plot import Picture
from schedules import Product, Solver
from summa import Summa
from sweep import Sweep

NODES = (4, 16, 64, 256)
METHODS = ("cogemm", "SUMMA", "SUMMA, ahead")
# The SUMMA that looks ahead gets the best of these counts of panels.
AHEAD = (1, 3, 6)
LATENCY = 2e-6


class Machine(NamedTuple):
    """All else is what the planner assumes."""

    name: str
    ranks_per_node: int
    threads: int
    options: str
    products: dict[Product, int]
    """Each with the most nodes that it can be simulated on in a few minutes."""


CUBE, RPA = Product(65536, 65536, 65536, 512), Product(17408, 17408, 3473408, 32, is_gram=True)
MACHINES = [
    Machine(
        "CPU",
        4,
        32,
        "--network 100Gbit --max-memory 4G",
        {Product(32768, 32768, 32768, 128): 256, Product(16384, 16384, 131072, 128): 256},
    ),
    Machine(
        "GPU",
        2,
        16,
        "--network 200Gbit --max-memory 16G --gpus-per-node 2 --gpu-memory 32G",
        {CUBE: 256, Product(32768, 32768, 262144, 512): 64, RPA: 64},
    ),
    Machine(
        "shared GPU",
        8,
        4,
        "--network 200Gbit --max-memory 4G --gpus-per-node 2 --gpu-memory 8G",
        {CUBE: 64, RPA: 16},
    ),
    Machine(
        "roomy shared GPU",
        8,
        4,
        "--network 200Gbit --max-memory 16G --gpus-per-node 2 --gpu-memory 8G",
        {RPA: 16},
    ),
]
# They run on the first machine, whose ranks must make a square.
SOLVERS = [Solver(routine, 32768, block) for routine in ("potrf", "trsm") for block in (128, 512)]
SOLVER_NODES = (4, 16, 64)
# Their counts of multiply-adds leave out terms of lower order.
SOLVER_LEEWAY = 1e-3


class Times(NamedTuple):
    simulated: list[float]
    """The seconds of each method."""
    predicted: float
    """cogemm's, by the planner's model."""
    least: float
    """Those of a full product's arithmetic alone, spread evenly."""


class Curves(NamedTuple):
    """One product on one machine. Its times are listed by the count of nodes."""

    machine: Machine
    product: Product
    times: dict[int, Times]

    def shares(self, nodes: int) -> list[float]:
        """Each method's share of the peak."""
        return [self.times[nodes].least / seconds for seconds in self.times[nodes].simulated]


def replay(args: argparse.Namespace, machine: Machine, work: Product | Solver, nodes: int) -> tuple[Cluster, float, float]:
    """The cluster, and cogemm's seconds on it: simulated and predicted."""
    print(f"simulating {work} on {nodes} {machine.name} nodes", file=sys.stderr)
    ranks, file = nodes * machine.ranks_per_node, args.folder / "actions"
    options = f"--ranks {ranks} --ranks-per-node {machine.ranks_per_node} --threads {machine.threads} {machine.options}"
    plan = schedules.report([args.cogemm, "plan", *work.options(), *options.split(), "--actions", str(file)])
    cluster = Cluster.assumed_by(plan, machine.threads, LATENCY)
    if args.message_rate:
        cluster = replace(cluster, message_rate=args.message_rate * 1e9)
    leeway = SOLVER_LEEWAY if isinstance(work, Solver) else 1e-12
    return cluster, cluster.replay(schedules.read(file), work.terms(), args.folder, True, leeway), plan["predicted_seconds"]


def simulate(args: argparse.Namespace, machine: Machine, product: Product, nodes: int) -> Times:
    (cluster, own, predicted), folder = replay(args, machine, product, nodes), args.folder
    ranks = nodes * machine.ranks_per_node

    def summa(ahead: int) -> float:
        lines = Summa(product, ranks, cluster.gpus_per_node > 0, ahead).lines()
        return cluster.replay(lines, product.terms(), folder, remember=True)

    simulated = [own, summa(0), min(map(summa, AHEAD))]
    return Times(simulated, predicted, 2 * product.terms() / cluster.peak())


def solver_table(args: argparse.Namespace) -> str:
    def row(solver: Solver, nodes: int) -> list[str]:
        cluster, own, _ = replay(args, MACHINES[0], solver, nodes)
        lines = Sweep(solver, nodes * cluster.ranks_per_node).lines()
        other = cluster.replay(lines, solver.terms(), args.folder, True, SOLVER_LEEWAY)
        figures = [f"{1e3 * own:.0f}", f"{1e3 * other:.0f}", f"{other / own:.2f}"]
        return [str(solver), str(solver.block), str(nodes), *figures, f"{2 * solver.terms() / cluster.peak() / own:.0%}"]

    rows = [row(solver, nodes) for solver in SOLVERS for nodes in SOLVER_NODES if nodes in args.nodes]
    return page.table(["simulated ms", "block", "nodes", "cogemm", "2D, ahead", "2D ÷ cogemm", "cogemm, of peak"], rows)


def table(results: list[Curves]) -> str:
    rows = [
        [f"{curves.machine.name}, {curves.product}" if index == 0 else "", str(nodes)]
        + [f"{1e3 * time:.0f}" for time in seconds]
        + [f"{time / seconds[0]:.2f}" for time in seconds[1:]]
        + [f"{least / seconds[0]:.0%}", f"{predicted / seconds[0] - 1:+.0%}"]
        for curves in results
        for index, (nodes, (seconds, predicted, least)) in enumerate(curves.times.items())
    ]
    ratios = ["SUMMA ÷ cogemm", "ahead ÷ cogemm", "cogemm, of peak", "predicted"]
    return page.table(["simulated ms", "nodes", *METHODS, *ratios], rows)


def draw(results: list[Curves]) -> str:
    picture, width, height = Picture(list(METHODS)), 330, 170
    first = picture.heading("Simulated: share of the cluster's peak speed, against the number of nodes")
    for index, curves in enumerate(results):
        left, top = 70 + 420 * (index % 2), first + 28 + (height + 66) * (index // 2)
        picture.text(left - 40, top - 12, f"{curves.machine.name}, {curves.product}", 'font-weight="bold"')
        # A Gram product takes half the arithmetic of the full one that it is counted as.
        most = 2 if curves.product.is_gram else 1
        for tick in (0, 0.25, 0.5, 0.75, 1):
            picture.line([(left, top + height * (1 - tick)), (left + width, top + height * (1 - tick))])
            picture.text(left - 10, top + height * (1 - tick) + 4, f"{tick * most:g}", 'text-anchor="end"')
        places = {nodes: left + width * i / max(1, len(curves.times) - 1) for i, nodes in enumerate(curves.times)}
        for nodes, x in places.items():
            picture.text(x, top + height + 18, str(nodes), 'text-anchor="middle"')
        for method, name in reversed(list(enumerate(METHODS))):
            points = [(x, top + height * (1 - curves.shares(nodes)[method] / most)) for nodes, x in places.items()]
            picture.line(points, picture.colour[name], 2.5)
            for x, y in points:
                picture.box(x - 3, y - 3, 6, 6, name)
        picture.bottom = top + height + 52
    picture.text(20, picture.bottom - 4, "Transfers between nodes advance by themselves. Aᵀ A counts as a full product.")
    return picture.svg()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cogemm", help="the command")
    parser.add_argument("folder", type=Path, help="has the simulator, and gets its input and scaling.svg")
    parser.add_argument("--nodes", type=int, nargs="+", default=NODES, help="powers of two, up to 256")
    parser.add_argument("--only", choices=["products", "solvers"], help="leave the others out")
    parser.add_argument("--message-rate", type=float, help="GB/s within a node; the planner is not told")
    parser.add_argument("--page", type=Path, help="also write the table into this page, and the plot beside it")
    args = parser.parse_args()
    if odd := [nodes for nodes in args.nodes if nodes not in [2**power for power in range(9)]]:
        parser.error(f"--nodes takes powers of two up to 256, not {odd[0]}")
    if args.message_rate is not None and not args.message_rate > 0:
        parser.error(f"--message-rate must be above 0, not {args.message_rate}")
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.only != "products":
        print(solvers := solver_table(args), end="\n\n")
        if args.page:
            page.fill(args.page, "solvers", solvers)
    if args.only == "solvers":
        return
    results = [
        Curves(machine, product, {n: simulate(args, machine, product, n) for n in sizes})
        for machine in MACHINES
        for product, most in machine.products.items()
        if (sizes := sorted({n for n in args.nodes if n <= most}))
    ]
    print(table(results))
    (args.folder / "scaling.svg").write_text(draw(results), encoding="utf-8")
    if args.page:
        page.fill(args.page, "scaling", table(results))
        args.page.with_suffix(".svg").write_text(draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
