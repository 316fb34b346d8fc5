"""Who owns what."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._native import Owners

LayoutName = Literal["rows", "columns", "replicated"]
Indices = tuple[NDArray[np.intp], NDArray[np.intp]]


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} takes integers, not {value!r}")
    if not 0 <= value < 1 << 63:
        raise ValueError(f"{name} takes integers from 0 to 2**63 - 1, not {value}")
    return int(value)


def _counts(name: str, values: Iterable[Any]) -> list[int]:
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} takes a sequence of integers, not {values!r}")
    return [_count(name, value) for value in values]


def _pair(name: str, value: Any) -> tuple[int, int]:
    numbers = _counts(name, value)
    if len(numbers) != 2:
        raise ValueError(f"{name} must be two integers, for rows and columns; it is {value!r}")
    return numbers[0], numbers[1]


class Slabs(NamedTuple):
    """Each rank has a run of whole rows (axis 0) or columns (axis 1)."""

    axis: int
    counts: list[int]


@dataclass(frozen=True, repr=False)
class Layout:
    """Says which rank owns each element of a matrix. The static methods make one, without communication.

    A rank stores its share as one local array; only under `Layout.blocks` it has a list of them.
    """

    _owners: Owners
    _slabs: Slabs | None = field(default=None, compare=False)
    _listed: bool = field(default=False, compare=False)

    @staticmethod
    def rows(counts: Iterable[int], columns: int) -> Layout:
        """Rank r has the next `counts[r]` whole rows."""
        counts = _counts("counts", counts)
        return Layout(Owners.row_slabs(counts, _count("columns", columns)), Slabs(0, counts))

    @staticmethod
    def columns(rows: int, counts: Iterable[int]) -> Layout:
        """Rank r has the next `counts[r]` whole columns."""
        counts = _counts("counts", counts)
        return Layout(Owners.column_slabs(_count("rows", rows), counts), Slabs(1, counts))

    @staticmethod
    def replicated(shape: tuple[int, int], ranks: int) -> Layout:
        """Each of `ranks` ranks has the whole matrix."""
        return Layout(Owners.replicated(_pair("shape", shape), _count("ranks", ranks)))

    @staticmethod
    def on_rank(shape: tuple[int, int], rank: int) -> Layout:
        """One rank has the whole matrix."""
        return Layout(Owners.on_rank(_pair("shape", shape), _count("rank", rank)))

    @staticmethod
    def block_cyclic(
        shape: tuple[int, int],
        block: int | tuple[int, int],
        grid: int | tuple[int, int] | Sequence[Sequence[int]] | NDArray[np.integer[Any]],
        source: tuple[int, int] = (0, 0),
    ) -> Layout:
        """ScaLAPACK's layout: blocks are dealt over a grid of ranks, starting at its row and column `source`.

        `grid` is a number of ranks, for their squarest grid; or its rows and columns, which ranks fill row after row;
        or a table of ranks.
        """
        block = _pair("block", (block, block) if np.ndim(block) == 0 else block)
        ranks = _counts("grid", np.ravel(grid).tolist()) if np.ndim(grid) == 2 else None
        if np.ndim(grid) == 0:
            sides = Owners.squarest_grid(_count("grid", grid))
        else:
            sides = _pair("grid", grid if ranks is None else np.shape(grid))
        return Layout(Owners.block_cyclic(_pair("shape", shape), block, _pair("source", source), sides, ranks))

    @staticmethod
    def blocks(row_cuts: Iterable[int], column_cuts: Iterable[int], owners: Iterable[Iterable[int]]) -> Layout:
        """Any cuts, from 0 to the length of each axis, and a table with the rank that owns each block."""
        rows, columns = _counts("row_cuts", row_cuts), _counts("column_cuts", column_cuts)
        table = [_counts("each row of owners", row) for row in owners]
        if any(len(row) != len(columns) - 1 for row in table):
            raise ValueError(f"each row of owners needs {len(columns) - 1} ranks, one for each column of blocks")
        return Layout(Owners.blocks(rows, columns, [rank for row in table for rank in row]), _listed=True)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the whole matrix."""
        return self._owners.shape

    def local_shape(self, rank: int) -> tuple[int, int]:
        """The shape of a rank's one local array."""
        rank = _count("rank", rank)
        if self._slabs and rank < len(self._slabs.counts):
            count = self._slabs.counts[rank]
            return (self.shape[0], count) if self._slabs.axis else (count, self.shape[1])
        shapes = self._owners.local_shapes(rank)
        if len(shapes) > 1:
            raise ValueError(f"rank {rank} has {len(shapes)} local arrays; block_indices describes them")
        return shapes[0] if shapes else self.shape if 0 in self.shape else (0, 0)

    def indices(self, rank: int) -> Indices:
        """The global rows and columns of a rank's one local array, which is `whole[numpy.ix_(rows, columns)]`."""
        rows, columns = self.local_shape(rank)
        return self.block_indices(rank)[0] if rows and columns else (np.arange(rows), np.arange(columns))

    def block_indices(self, rank: int) -> list[Indices]:
        """The same for each of a rank's blocks that is not empty, row after row."""
        return [
            (np.frombuffer(rows, np.intp), np.frombuffer(columns, np.intp))
            for rows, columns in self._owners.local_indices(_count("rank", rank))
        ]

    def _local(self, rank: int, make: Callable[[tuple[int, int]], Any]) -> Any:
        """A rank's array or list of arrays, each made from its shape."""
        return list(map(make, self._owners.local_shapes(rank))) if self._listed else make(self.local_shape(rank))

    def __repr__(self) -> str:
        return f"<Layout of {self.shape[0]} x {self.shape[1]}, {hash(self._owners) % (1 << 64):016x}>"
