"""The product in one call."""

from __future__ import annotations

from typing import Any

from mpi4py import MPI

from ._context import Context
from ._layout import Layout, LayoutName
from ._matrix import Matrix
from ._operand import New, Placed


def matmul(
    a: Any,
    b: Any,
    comm: MPI.Comm | None = None,
    *,
    layout: Layout | LayoutName | tuple[Layout | LayoutName, Layout | LayoutName, Layout | LayoutName] = "rows",
    out: Any = None,
) -> Any:
    """Collective: this rank's part of the product of two matrices that are spread over `comm` (COMM_WORLD).

    Each rank passes its own rows of A and of B, in any counts, and gets the rows of C that match its rows of A. The
    result is a new C-ordered array of the library of `a`, or else `out`.

    `layout` is "rows", "columns", "replicated" or a `Layout`, or a tuple of three for A, B and C.
    A wrong argument on any rank raises the same TypeError or ValueError on all.
    """
    layouts: Any = layout if isinstance(layout, tuple | list) and len(layout) == 3 else [layout] * 3
    given: dict[str, object] = {
        name: value if isinstance(value, Matrix) else Placed(value, its_layout)
        for name, value, its_layout in zip(("a", "b", "out"), (a, b, out), layouts)
    }
    if out is None:
        given["out"] = New(layouts[2])
    return Context.of(comm)._session.run("gemm", given).matrix.local
