"""A local array together with its layout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ._layout import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """One rank's share of a distributed matrix. A `Context` makes one with `matrix`, `zeros` or `scatter`.

    `m.T`, `m.H` and `m[rows, columns]` are views: they share the `local` and the `layout` of `m`.
    """

    local: Any
    """This rank's array, which is not a copy; a list of them under `Layout.blocks`."""
    layout: Layout
    """Who owns what."""
    _op: str = "N"
    _window: tuple[range, range] | None = None

    def _ranges(self) -> tuple[range, range]:
        """The rows and columns in view, before any transposition."""
        return self._window or (range(self.layout.shape[0]), range(self.layout.shape[1]))

    def _turn(self, op: str) -> Matrix:
        if self._op not in ("N", op):
            raise ValueError(".T and .H do not combine; conjugate the local array instead")
        return replace(self, _op=op if self._op == "N" else "N")

    @property
    def shape(self) -> tuple[int, int]:
        """The global rows and columns."""
        rows, columns = map(len, self._ranges())
        return (rows, columns) if self._op == "N" else (columns, rows)

    @property
    def T(self) -> Matrix:
        """The transpose, as an input."""
        return self._turn("T")

    @property
    def H(self) -> Matrix:
        """The conjugate transpose, as an input."""
        return self._turn("C")

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Matrix:
        """A submatrix, by slices of the global rows and columns."""
        parts = key if isinstance(key, tuple) else (key, slice(None))
        if len(parts) != 2 or not all(isinstance(part, slice) and part.step in (None, 1) for part in parts):
            raise TypeError(f"a Matrix takes one or two slices without steps, not {key!r}; its elements are in .local")
        rows, columns = (whole[part] for whole, part in zip(self._ranges(), parts if self._op == "N" else parts[::-1]))
        return replace(self, _window=(rows or range(0), columns or range(0)))

    def __repr__(self) -> str:
        return f"<Matrix of {self.shape[0]} x {self.shape[1]} in {self.layout!r}>"
