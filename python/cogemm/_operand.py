"""One matrix of a call, on its way from what the user passed to what the engine takes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ._arrays import DTYPES, Block, describe, empty_like
from ._layout import Layout, LayoutName, Slabs
from ._matrix import Matrix
from ._native import Owners

# The numbers that each rank tells the others about an operand.
FACTS = ROWS, COLUMNS, DTYPE, FLAGS = range(4)
ROW_MAJOR, COLUMN_MAJOR, ON_GPU = 1, 2, 4
NO_DTYPE = -1


class Placed(NamedTuple):
    """A rank's array, in a layout that may be a name."""

    local: Any
    layout: Layout | LayoutName


class New(NamedTuple):
    """A result that the call makes."""

    layout: Layout | LayoutName
    always_numpy: bool = False


class View(NamedTuple):
    """`View` in `routines.rs`."""

    owners: Owners
    row_major: bool
    blocks: list[tuple[int, int | None]]
    stream: int | None
    window: tuple[int, int, int, int]
    op: str


@lru_cache(32)
def _slabs(axis: int, counts: tuple[int, ...], across: int) -> Layout:
    """Making one takes a step of Python for each rank, and programs repeat their shapes."""
    return Layout.columns(across, counts) if axis else Layout.rows(counts, across)


class Operand:
    """It is made by each rank alone, and then settled by all from each other's facts."""

    matrix: Matrix
    row_major = True
    # Whether any rank has to copy its array, or to make one.
    needs_memory = True

    def __init__(self, name: str, value: object, written: bool, rank: int, ranks: int) -> None:
        self.name, self.rank, self.ranks = name, rank, ranks
        self.given = value if isinstance(value, Matrix | Placed | New) else Placed(value, "rows")
        self.written = written
        self.blocks: list[Block] = []
        self._copied: list[tuple[NDArray[Any], NDArray[Any]]] = []
        layout = self.given.layout
        if not isinstance(layout, Layout):
            if not isinstance(layout, str) or layout not in get_args(LayoutName):
                raise ValueError(f'the layout of {name} is {layout!r}, not "rows", "columns", "replicated" or a Layout')
        elif layout._owners.ranks > ranks:
            raise ValueError(f"the layout of {name} uses rank {layout._owners.ranks - 1}, but there are {ranks} ranks")
        if isinstance(value, Matrix) and written and value._op != "N":
            raise ValueError(f"{name} is written, so it cannot be a transposed Matrix")
        if not isinstance(self.given, New):
            self._take(self.given.local, layout)

    def _take(self, local: Any, layout: Layout | str) -> None:
        """Describes this rank's arrays, and finds the faults that it alone can see."""
        name = self.name
        if isinstance(layout, str):
            self.blocks = [describe(name, local)]
        else:
            arrays = local if layout._listed and isinstance(local, list | tuple) else [] if local is None else [local]
            self.blocks = [describe(name, array) for array in arrays]
            found, wanted = [block.shape for block in self._filled()], layout._owners.local_shapes(self.rank)
            if found != wanted:
                have, need = (", ".join(map(str, shapes)) or "nothing" for shapes in (found, wanted))
                raise ValueError(f"{name} holds {have}, but its layout gives this rank {need}")
        if len({block.dtype.char for block in self.blocks}) > 1:
            raise TypeError(f"the blocks of {name} differ in their dtype")
        if len({block.stream for block in self._filled()}) > 1:
            raise ValueError(f"the blocks of {name} differ in their device or stream")
        if self.written and any(block.read_only for block in self._filled()):
            raise ValueError(f"{name} is written, but is read-only")

    def _filled(self) -> list[Block]:
        return [block for block in self.blocks if 0 not in block.shape]

    def _suits(self, row_major: bool) -> bool:
        return all(block.leading_dimension(row_major) for block in self._filled())

    def _on_gpu(self) -> bool:
        return any(block.stream is not None for block in self.blocks)

    def shared(self) -> dict[str, object]:
        """What must be the same on all ranks."""
        op, window = (self.given._op, self.given._window) if isinstance(self.given, Matrix) else ("N", None)
        return {
            f"whether {self.name} is to be made": isinstance(self.given, New),
            f"the layout of {self.name}": self.given.layout,
            f"the transposition of {self.name}": op,
            f"the slice of {self.name}": window,
        }

    def facts(self) -> list[int]:
        flags = ROW_MAJOR * self._suits(True) | COLUMN_MAJOR * self._suits(False) | ON_GPU * self._on_gpu()
        if not self.blocks:
            return [0, 0, NO_DTYPE, flags]
        return [*self.blocks[0].shape, "fdFD".index(self.blocks[0].dtype.char), flags]

    def settle(self, facts: list[list[int]], inputs: list[Operand]) -> None:
        """Fixes the layout and the order, from a list over the ranks of each fact. All ranks raise alike."""
        given = self.given
        if isinstance(given, New):
            self.matrix = Matrix(None, self._layout_of_result(given.layout, inputs))
            return
        if isinstance(given, Matrix):
            self.matrix = given
        else:
            layout = given.layout if isinstance(given.layout, Layout) else self._join(given.layout, facts)
            self.matrix = Matrix(given.local, layout)

        def misfits(order: int) -> tuple[bool, int]:
            others = [flags for flags in set(facts[FLAGS]) if not flags & order]
            return any(flags & ON_GPU for flags in others), sum(map(facts[FLAGS].count, others))

        # The fewest ranks copy, and none on a GPU if that can be. One column suits both orders, but is a column.
        by_rows, by_columns = misfits(ROW_MAJOR), misfits(COLUMN_MAJOR)
        self.row_major = by_rows < by_columns or by_rows == by_columns and self.matrix.layout.shape[1] > 1
        self.needs_memory = min(by_rows, by_columns)[1] > 0

    def _join(self, name: LayoutName, facts: list[list[int]]) -> Layout:
        """The layout that the ranks' arrays make up."""
        for axis in {"rows": [COLUMNS], "columns": [ROWS], "replicated": [ROWS, COLUMNS]}[name]:
            lengths = facts[axis]
            if len(set(lengths)) > 1:
                other = next(length for length in lengths if length != lengths[0])
                raise ValueError(
                    f"{self.name} has {lengths[0]} {['rows', 'columns'][axis]} on rank 0 and {other} on "
                    f"rank {lengths.index(other)}, but the layout {name!r} needs the same number on all"
                )
        if name == "replicated":
            return Layout.replicated((facts[ROWS][0], facts[COLUMNS][0]), self.ranks)
        axis = int(name == "columns")
        return _slabs(axis, tuple(facts[axis]), facts[1 - axis][0])

    def _layout_of_result(self, layout: Layout | LayoutName, inputs: list[Operand]) -> Layout:
        """It has the rows of the first input and the columns of the last, and their slabs if they have such."""
        shape = inputs[0].matrix.shape[0], inputs[-1].matrix.shape[1]
        if isinstance(layout, Layout):
            return layout
        if layout == "replicated":
            return Layout.replicated(shape, self.ranks)
        axis = int(layout == "columns")
        model = inputs[-axis].matrix
        slabs = model.layout._slabs
        if not slabs or slabs.axis != axis ^ (model._op != "N") or sum(slabs.counts) != shape[axis]:
            slabs = Slabs(axis, [(shape[axis] + rank) // self.ranks for rank in reversed(range(self.ranks))])
        return _slabs(axis, tuple(slabs.counts), shape[1 - axis])

    def allocate(self, dtype: np.dtype[Any], model: Operand) -> None:
        """Makes a result like `model`, or copies an array that is not stored in the settled order."""
        if isinstance(self.given, New):
            like = None if self.given.always_numpy or not model.blocks else model.matrix.local
            like = like[0] if isinstance(like, list | tuple) else like
            on_gpu, layout = like is not None and model._on_gpu(), self.matrix.layout
            self.matrix = Matrix(layout._local(self.rank, lambda shape: empty_like(like, on_gpu, shape, dtype)), layout)
            self._take(self.matrix.local, layout)
        for index, block in enumerate(self.blocks):
            if 0 in block.shape or block.leading_dimension(self.row_major):
                continue
            if block.stream is not None:
                raise ValueError(
                    f"{self.name} lies on a GPU with the strides {block.strides}; it must have a unit stride, "
                    "along the same axis on all ranks"
                )
            original = block.on_host()
            copy = np.array(original, dtype, order="C" if self.row_major else "F")
            self.blocks[index] = describe(self.name, copy)
            self._copied.append((original, copy))

    def view(self) -> View:
        blocks, (rows, columns) = self._filled(), self.matrix._ranges()
        return View(
            self.matrix.layout._owners,
            self.row_major,
            [(block.address, block.leading_dimension(self.row_major)) for block in blocks],
            blocks[0].stream if blocks else None,
            (rows.start, rows.stop, columns.start, columns.stop),
            self.matrix._op,
        )

    def write_back(self) -> None:
        for original, copy in self._copied if self.written else []:
            original[...] = copy


def common_dtype(names: list[str], codes: list[list[int]]) -> np.dtype[Any]:
    """The one dtype of all operands on all ranks. All ranks raise alike."""
    first_use: dict[int, str] = {}
    for name, of_ranks in zip(names, codes):
        for code in sorted(set(of_ranks) - {NO_DTYPE} - set(first_use), key=of_ranks.index):
            first_use[code] = f"{name} on rank {of_ranks.index(code)}"
    if len(first_use) > 1:
        found = " and ".join(f"{place} is {DTYPES[code]}" for code, place in first_use.items())
        raise TypeError(f"all matrices of a call must have one dtype, but {found}")
    return DTYPES[next(iter(first_use), 1)]
