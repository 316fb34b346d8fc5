#!/usr/bin/env python3
"""Simulates cogemm's schedules and SUMMA on growing clusters, prints a table, and draws the scaling plot."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import page
import schedules
from cluster import Cluster
from plot import Picture
from schedules import Product

NODES = (4, 16, 64, 256)
METHODS = ("cogemm", "SUMMA", "SUMMA, ahead")


class Machine(NamedTuple):
    name: str
    cluster: Cluster
    options: list[str]
    """What `cogemm plan` is told about a rank."""
    products: list[Product]


MACHINES = [
    Machine(
        "CPU",
        Cluster(4, flops=32 * 40e9, copy_rate=40e9, link_rate=100e9 / 8, latency=2e-6),
        ["--threads", "32", "--max-memory", "4G"],
        [Product(32768, 32768, 32768, 128), Product(16384, 16384, 131072, 128)],
    ),
    Machine(
        "GPU",
        Cluster(2, flops=30e12, copy_rate=40e9, link_rate=200e9 / 8, latency=2e-6),
        ["--threads", "16", "--max-memory", "16G", "--gpu-memory", "32G"],
        [Product(65536, 65536, 65536, 512), Product(32768, 32768, 262144, 512)],
    ),
]


class Times(NamedTuple):
    simulated: list[float]
    """The seconds of each method."""
    predicted: float
    """cogemm's, by the planner's model."""


class Curves(NamedTuple):
    """One product on one machine. Its times are listed by the count of nodes."""

    machine: Machine
    product: Product
    times: dict[int, Times]

    def shares(self, nodes: int) -> list[float]:
        """The time of the arithmetic alone, spread evenly, over each method's."""
        cluster = self.machine.cluster
        least = 2 * self.product.terms() / (nodes * cluster.ranks_per_node * cluster.flops)
        return [least / seconds for seconds in self.times[nodes].simulated]


def simulate(command: str, machine: Machine, product: Product, nodes: int, folder: Path) -> Times:
    print(f"simulating {product} on {nodes} {machine.name} nodes", file=sys.stderr)
    cluster, file = machine.cluster, folder / "actions"
    ranks = nodes * cluster.ranks_per_node
    plan = [command, "plan", *product.options(), *cluster.options(nodes), *machine.options]
    predicted = schedules.report([*plan, "--actions", str(file)])["predicted_seconds"]
    methods = [schedules.read(file), *(schedules.summa(product, ranks, ahead) for ahead in (False, True))]
    return Times([cluster.replay(nodes, product, actions, folder) for actions in methods], predicted)


def table(results: list[Curves]) -> str:
    rows = [
        [f"{curves.machine.name}, {curves.product}" if index == 0 else "", str(nodes)]
        + [f"{1e3 * time:.0f}" for time in seconds]
        + [f"{time / seconds[0]:.2f}" for time in seconds[1:]]
        + [f"{1e3 * predicted:.0f}"]
        for curves in results
        for index, (nodes, (seconds, predicted)) in enumerate(curves.times.items())
    ]
    return page.table(["simulated ms", "nodes", *METHODS, "SUMMA ÷ cogemm", "ahead ÷ cogemm", "predicted"], rows)


def draw(results: list[Curves]) -> str:
    picture, width, height = Picture(list(METHODS)), 330, 170
    first = picture.heading("Simulated: share of the cluster's peak speed, against the number of nodes")
    for index, curves in enumerate(results):
        left, top = 70 + 420 * (index % 2), first + 28 + (height + 66) * (index // 2)
        picture.text(left, top - 12, f"{curves.machine.name} cluster, {curves.product}", 'font-weight="bold"')
        for tick in (0, 0.25, 0.5, 0.75, 1):
            picture.line([(left, top + height * (1 - tick)), (left + width, top + height * (1 - tick))])
            picture.text(left - 10, top + height * (1 - tick) + 4, f"{tick:g}", 'text-anchor="end"')
        places = {nodes: left + width * i / max(1, len(curves.times) - 1) for i, nodes in enumerate(curves.times)}
        for nodes, x in places.items():
            picture.text(x, top + height + 18, str(nodes), 'text-anchor="middle"')
        for method, name in reversed(list(enumerate(METHODS))):
            points = [(x, top + height * (1 - curves.shares(nodes)[method])) for nodes, x in places.items()]
            picture.line(points, picture.colour[name], 2.5)
            for x, y in points:
                picture.box(x - 3, y - 3, 6, 6, name)
        picture.bottom = top + height + 52
    picture.text(20, picture.bottom - 4, "SimGrid lets transfers advance by themselves, which flatters overlap.")
    return picture.svg()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cogemm", help="the command")
    parser.add_argument("folder", type=Path, help="for SimGrid's input, and for scaling.svg")
    parser.add_argument("--nodes", type=int, nargs="+", default=NODES, help="powers of two, up to 256")
    parser.add_argument("--page", type=Path, help="also write the table into this page, and the plot beside it")
    args = parser.parse_args()
    if odd := [nodes for nodes in args.nodes if nodes not in [2**power for power in range(9)]]:
        parser.error(f"--nodes takes powers of two up to 256, not {odd[0]}")
    args.folder.mkdir(parents=True, exist_ok=True)
    results = [
        Curves(machine, product, {n: simulate(args.cogemm, machine, product, n, args.folder) for n in args.nodes})
        for machine in MACHINES
        for product in machine.products
    ]
    print(table(results))
    (args.folder / "scaling.svg").write_text(draw(results), encoding="utf-8")
    if args.page:
        page.fill(args.page, "scaling", table(results))
        args.page.with_suffix(".svg").write_text(draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
