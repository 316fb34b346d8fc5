"""Right-looking 2D potrf and trsm with one panel of look-ahead, as lists of actions. SLATE's go this way.

A panel is a block, and goes along binomial trees. Nothing is packed or unpacked, which favours this method.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from schedules import Solver

ELEMENT = 8
# The broadcasts of a diagonal block, along a row of the grid and down a column. Each has its queue, tag and buffers.
DIAGONAL, ALONG, DOWN = 0, 1, 2
URGENT, LATER = 24, 25
TRAILING = 100
# The trailing matrix is updated in this many tasks, between which a rank turns to the next panel.
SLICES = 40


def buffer(way: int, panel: int) -> int:
    return 1 + 2 * way + panel % 2


def tree(way: int, panel: int, members: list[int], place: int, root: int, size: int, source: int) -> Iterator[str]:
    """One member's part in a broadcast of `size` elements, which the root has in the buffer `source`."""
    count, own = len(members), buffer(way, panel)
    distance, message = (place - root) % count, f"{way} {size * ELEMENT} q{way}"
    if size == 0:
        return
    if distance:
        yield f"receive {members[(place - (distance & -distance)) % count]} {message} w{own}"
    steps = (2**power for power in reversed(range(count.bit_length())))
    for step in (step for step in steps if step < (distance & -distance or count) and distance + step < count):
        yield f"send {members[(place + step) % count]} {message} r{own if distance else source}"


class Sweep(NamedTuple):
    solver: Solver
    ranks: int

    def lines(self) -> Iterator[str]:
        side, (_, order, block) = math.isqrt(self.ranks), self.solver
        if side * side != self.ranks or order % (block * side):
            raise ValueError(f"blocks of {block} do not deal {self.solver} evenly over a square of {self.ranks} ranks")
        for rank in range(self.ranks):
            yield f"{rank} program {order // block * (SLICES + 32)}\n"
            for panel in range(order // block):
                turn = self.turn(*divmod(rank, side), panel)
                yield from (f"{rank} {line}\n" for line in turn)

    def turn(self, row: int, col: int, panel: int) -> Iterator[str]:
        """Prepares a panel, lets the last one update all that it has not, and updates the next."""
        yield from self.prepare(row, col, panel)
        if panel and (terms := self.update(row, col, panel - 1)[1] // SLICES):
            yield from [f"multiply {terms} 1 1 q{LATER} {self.inputs(row, col, panel - 1)} r{TRAILING}"] * SLICES
        if terms := self.update(row, col, panel)[0]:
            yield f"multiply {terms} 1 1 q{URGENT} {self.inputs(row, col, panel)} w{TRAILING}"

    def blocks(self, place: int, first: int) -> range:
        """The blocks from `first` on that a row or a column of the grid has."""
        side = math.isqrt(self.ranks)
        return range(first + (place - first) % side, self.solver.order // self.solver.block, side)

    def prepare(self, row: int, col: int, panel: int) -> Iterator[str]:
        side, block = math.isqrt(self.ranks), self.solver.block
        across, down = [row * side + it for it in range(side)], [it * side + col for it in range(side)]
        owner, area = panel % side, block * block
        diagonal, along, own = (buffer(way, panel) for way in (DIAGONAL, ALONG, DOWN))
        if self.solver.routine == "trsm":
            width = len(self.blocks(col, 0)) * area
            yield from tree(ALONG, panel, across, col, owner, len(self.blocks(row, panel)) * area, along)
            if row == owner:
                yield f"multiply {width * block // 2} 1 1 q{URGENT} r{along} w{own}"
            yield from tree(DOWN, panel, down, row, owner, width, own)
            return
        height = len(self.blocks(row, panel + 1)) * area
        if row == col == owner:
            yield f"multiply {area * block // 6} 1 1 q{URGENT} w{diagonal}"
        if col == owner:
            yield from tree(DIAGONAL, panel, down, row, owner, area, diagonal)
            yield f"multiply {height * block // 2} 1 1 q{URGENT} r{diagonal} w{along}"
        yield from tree(ALONG, panel, across, col, owner, height, along)
        # The rank on the grid's diagonal has the rows that its column needs.
        yield from tree(DOWN, panel, down, row, col, len(self.blocks(col, panel + 1)) * area, along)

    def inputs(self, row: int, col: int, panel: int) -> str:
        ways = [ALONG] if self.solver.routine == "potrf" and row == col else [ALONG, DOWN]
        return " ".join(f"r{buffer(way, panel)}" for way in ways)

    def update(self, row: int, col: int, panel: int) -> tuple[int, int]:
        """The multiply-adds with which a panel updates the next, and the others."""
        rows, half = self.blocks(row, panel + 1), self.solver.block**3 // 2
        if self.solver.routine == "trsm":
            halves = {i: 2 * len(self.blocks(col, 0)) for i in rows}
        else:
            halves = {j: 2 * len(self.blocks(row, j + 1)) + (j in rows) for j in self.blocks(col, panel + 1)}
        first = halves.pop(panel + 1, 0)
        return first * half, sum(halves.values()) * half
