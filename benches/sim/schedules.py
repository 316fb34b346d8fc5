"""What each rank does in a product: cogemm's real schedule, and 2D SUMMA written in the same actions."""

import json
import math
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ELEMENT = 8
A, B = 0, 1
# SUMMA cuts k into this many panels. More would only take longer to simulate.
PANELS = 64


class Action(NamedTuple):
    """A line of `cogemm plan --actions`; docs/scaling.md describes them."""

    rank: int
    verb: str
    numbers: tuple[int, ...]


class Product(NamedTuple):
    """C = A B in f64, with all three block-cyclic on the squarest grid, which ranks fill row after row."""

    m: int
    n: int
    k: int
    block: int

    def options(self) -> list[str]:
        return ["-m", str(self.m), "-n", str(self.n), "-k", str(self.k), "--block", str(self.block)]

    def terms(self) -> int:
        return self.m * self.n * self.k

    def __str__(self) -> str:
        return f"{self.m}³" if self.m == self.n == self.k else f"{self.m} × {self.n} × {self.k}"


def report(command: list[str]) -> dict[str, Any]:
    """What a command of cogemm's prints with --json."""
    fields: dict[str, Any] = json.loads(subprocess.check_output([*command, "--json"]))
    return fields


def read(file: Path) -> Iterator[Action]:
    with file.open() as lines:
        if next(lines, "").split() != ["cogemm-actions", "1"]:
            raise ValueError(f"{file} is not a list of actions in version 1")
        for rank, verb, *numbers in map(str.split, lines):
            yield Action(int(rank), verb, tuple(map(int, numbers)))


def squarest(ranks: int) -> tuple[int, int]:
    rows = max(rows for rows in range(1, math.isqrt(ranks) + 1) if ranks % rows == 0)
    return rows, ranks // rows


def summa(product: Product, ranks: int, ahead: bool) -> Iterator[Action]:
    """2D SUMMA. Each panel goes round a ring from its owner. With `ahead`, it travels while the last is multiplied.

    A rank passes a panel on while that still comes in. This is the limit of cutting it into ever smaller messages,
    and the best that a ring can do.
    """
    (m, n, k, block), (rows, cols) = product, squarest(ranks)
    if m % (block * rows) or n % (block * cols) or k % (block * cols) or k % PANELS or PANELS % cols:
        raise ValueError(f"blocks of {block} do not deal {product} evenly over {rows} x {cols} ranks")
    height, width, depth = m // rows, n // cols, k // PANELS
    for rank in range(ranks):
        rings = [
            Ring(rank, A, [rank // cols * cols + col for col in range(cols)], height * depth * ELEMENT),
            Ring(rank, B, [row * cols + rank % cols for row in range(rows)], depth * width * ELEMENT),
        ]
        for panel in range(PANELS + 1):
            work = [Action(rank, "multiply", (height, width, depth))] if panel > 0 else []
            transfers = [action for ring in rings for action in ring.broadcast(panel)] if panel < PANELS else []
            yield from (transfers + work if ahead else work + transfers)
            yield Action(rank, "wait", (0,))


class Ring(NamedTuple):
    """One rank's part in the broadcasts of one matrix. All messages are in group 0."""

    rank: int
    matrix: int
    members: list[int]
    panel_bytes: int

    def broadcast(self, panel: int) -> Iterator[Action]:
        place, count = self.members.index(self.rank), len(self.members)
        owner, before, after = (self.members[index % count] for index in (panel, place - 1, place + 1))
        if self.rank != owner:
            yield Action(self.rank, "receive", (before, self.matrix, 0, self.panel_bytes))
        elif self.matrix == B and count > 1:
            # Whole columns of A can be sent as they lie, but rows of B must be packed.
            yield Action(self.rank, "copy", (self.panel_bytes,))
        if after != owner:
            yield Action(self.rank, "send", (after, self.matrix, 0, self.panel_bytes))
