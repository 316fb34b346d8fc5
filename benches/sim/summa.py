"""2D SUMMA as a list of actions, so that it runs on the same executor as cogemm and pays for the same things."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from schedules import Product

ELEMENT = 8
A, B = 0, 1
# SUMMA cuts k into this many panels. More would only take longer to simulate.
PANELS = 64
# One that looks ahead on a GPU multiplies its last panels in this many slabs, and brings each back when it is done.
SLABS = 8
# A matrix's number is added to the first two queues, and to the numbers of buffers.
MESSAGES, UPLOADS, DOWNLOADS, PRODUCTS = 0, 9, 11, 12
PANEL_BUFFERS, SENT, SLOTS, FREE_SLOTS, SLAB_BUFFERS = 100, 200, 300, 400, 500


def squarest(ranks: int) -> tuple[int, int]:
    rows = max(rows for rows in range(1, math.isqrt(ranks) + 1) if ranks % rows == 0)
    return rows, ranks // rows


class Ring(NamedTuple):
    """One rank's part in the broadcasts of one matrix. Each panel goes round a ring from its owner."""

    rank: int
    matrix: int
    members: list[int]
    panel_bytes: int
    buffers: int

    def is_in_place(self, panel: int) -> bool:
        """Whole columns of A can be sent as they lie, but rows of B must be packed."""
        count = len(self.members)
        return self.rank == self.members[panel % count] and (self.matrix == A or count == 1)

    def buffer(self, first: int, panel: int) -> int:
        return first + 2 * (panel % self.buffers) + self.matrix

    def broadcast(self, panel: int) -> Iterator[str]:
        """A rank passes a panel on while that still comes in, so its send does not wait for its receive.

        This is the limit of cutting a panel into ever smaller messages, and the best that a ring can do.
        """
        place, count = self.members.index(self.rank), len(self.members)
        owner, before, after = (self.members[index % count] for index in (panel, place - 1, place + 1))
        buffer, message = self.buffer(PANEL_BUFFERS, panel), f"{self.matrix} {self.panel_bytes}"
        queue = f"q{MESSAGES + self.matrix}"
        if self.rank != owner:
            yield f"receive {before} {message} {queue} w{buffer}"
        elif not self.is_in_place(panel):
            yield f"copy {self.panel_bytes} {queue} w{buffer}"
        if after != owner:
            source = self.reading(panel) if self.rank == owner else ""
            yield f"send {after} {message} {queue}{source} w{self.buffer(SENT, panel)}"

    def reading(self, panel: int) -> str:
        return "" if self.is_in_place(panel) else f" r{self.buffer(PANEL_BUFFERS, panel)}"

    def upload(self, panel: int) -> str:
        """The matrices are pageable, and the buffers pinned."""
        verb = "staged-upload" if self.is_in_place(panel) else "upload"
        return f"{verb} {self.panel_bytes} q{UPLOADS + self.matrix}{self.reading(panel)} W{self.buffer(SLOTS, panel)}"


class Summa(NamedTuple):
    """C stays in place, and with GPUs on the card. A Gram product is given its transpose for nothing, and is done whole."""

    product: Product
    ranks: int
    on_gpus: bool
    ahead: int
    """The panels that travel while one is multiplied."""

    def lines(self) -> Iterator[str]:
        (m, n, k, block, _), (rows, cols) = self.product, squarest(self.ranks)
        if m % (block * rows) or n % (block * cols) or k % (block * cols) or k % PANELS or PANELS % cols:
            raise ValueError(f"blocks of {block} do not deal {self.product} evenly over {rows} x {cols} ranks")
        height, width, depth = m // rows, n // cols, k // PANELS
        for rank in range(self.ranks):
            row, col = divmod(rank, cols)
            rings = [
                Ring(rank, A, [row * cols + it for it in range(cols)], height * depth * ELEMENT, self.ahead + 1),
                Ring(rank, B, [it * cols + col for it in range(rows)], depth * width * ELEMENT, self.ahead + 1),
            ]
            yield from (f"{rank} {line}\n" for line in self.schedule(rings, height, width, depth))

    def schedule(self, rings: list[Ring], height: int, width: int, depth: int) -> Iterator[str]:
        yield f"window {PANELS * 32}"
        for panel in range(-self.ahead, PANELS):
            if panel + self.ahead < PANELS:
                yield from (line for ring in rings for line in ring.broadcast(panel + self.ahead))
            if panel < 0:
                continue
            if not self.ahead:
                # ScaLAPACK's broadcasts return only when their sends have ended.
                yield f"fence q{PRODUCTS} " + " ".join(f"r{ring.buffer(SENT, panel)}" for ring in rings)
            if self.on_gpus:
                yield from self.offload(rings, panel, height, width, depth)
            else:
                yield f"multiply {height} {width} {depth} q{PRODUCTS}{''.join(ring.reading(panel) for ring in rings)}"
            yield f"pause {self.ahead}" if self.ahead else "flush"

    def offload(self, rings: list[Ring], panel: int, height: int, width: int, depth: int) -> Iterator[str]:
        # An upload is queued only when its slot is free, since it would hold up the stream for the other matrix.
        free = rings[A].buffer(FREE_SLOTS, panel)
        for ring in rings:
            yield from (f"fence q{UPLOADS + ring.matrix} p{free}", ring.upload(panel))
        slots = " ".join(f"R{ring.buffer(SLOTS, panel)}" for ring in rings)
        if panel < PANELS - 1:
            yield f"gpu-multiply {height} {width} {depth} q{PRODUCTS} {slots} r{free}"
            if not self.ahead:
                # Like a call of the BLAS, the product is over before anything else begins.
                yield f"fence q{PRODUCTS} w{free}"
            return
        slabs = math.gcd(SLABS, width) if self.ahead else 1
        for slab in range(SLAB_BUFFERS, SLAB_BUFFERS + slabs):
            yield f"gpu-multiply {height} {width // slabs} {depth} q{PRODUCTS} {slots} W{slab}"
            yield f"staged-download {height * width // slabs * ELEMENT} q{DOWNLOADS} R{slab}"
