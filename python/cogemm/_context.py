"""The context, and its routines."""

from __future__ import annotations

import functools
import operator
from typing import Any, Literal, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._agreement import meet
from ._arrays import DTYPES, describe
from ._layout import Layout, LayoutName
from ._matrix import Matrix
from ._operand import New, Placed
from ._session import Session, check_comm

# A Matrix, or an array with this rank's rows. Arrays of all libraries have no type in common.
Operand = Any
Side = Literal["left", "right", "L", "R"]
Uplo = Literal["lower", "upper", "L", "U"]


class Stats(NamedTuple):
    """One rank's figures since its context was made. What is held is cogemm's workspace."""

    calls: int
    bytes_sent: int
    bytes_received: int
    bytes_held: int
    peak_bytes_held: int
    gpu_bytes_held: int
    peak_gpu_bytes_held: int


@functools.cache
def _key() -> int:
    """The attribute under which a communicator keeps its context."""
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, context: context.close())


def _result(target: Any) -> object:
    return New(target) if isinstance(target, Layout | str) else target  # type: ignore[arg-type]


class Context:
    """One rank's handle on the ranks of `comm` (COMM_WORLD), with its workspace and plans. Use it in a `with` block.

    `settings` are the COGEMM_ variables in lower case, such as `max_memory="2G"`, `threads=4` or `device="cpu"`.

    Making it, and every method that takes or returns a matrix, is collective: all ranks call it in the same order. A
    wrong argument on any rank raises the same exception on all, and the context still works.

    An operand is a `Matrix`, or an array with this rank's rows. `uplo` names the triangle that is stored; the other is
    neither read nor written.
    """

    def __init__(self, comm: MPI.Comm | None = None, **settings: object) -> None:
        self._session = Session(check_comm(comm), settings)

    @staticmethod
    def of(comm: MPI.Comm | None = None) -> Context:
        """The context that `matmul` uses on `comm`. The first call is collective, and it lives as long as `comm`."""
        comm = check_comm(comm)
        context = comm.Get_attr(_key())
        if not isinstance(context, Context) or not context._session.end.alive:
            context = Context(comm)
            comm.Set_attr(_key(), context)
        return context

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees everything. All ranks call it, but none waits for another. Calling it again does nothing."""
        self._session.close()

    def release(self) -> None:
        """Gives the workspace, GPU memory and plans back. The context stays usable. It is not collective."""
        with self._session.turn():
            self._session.engine.release()

    @property
    def rank(self) -> int:
        """This rank's number."""
        return self._session.rank

    @property
    def ranks(self) -> int:
        """The number of ranks."""
        return self._session.ranks

    @property
    def kernel(self) -> str:
        """Names the CPU's local GEMM."""
        with self._session.turn():
            return self._session.engine.kernel()

    @property
    def stats(self) -> Stats:
        """What this rank has done and holds."""
        with self._session.turn():
            return Stats(*self._session.engine.stats())

    def matrix(self, local: Any, layout: Layout | LayoutName = "rows") -> Matrix:
        """Wraps this rank's array, without a copy. Under "rows" and "columns", ranks may have any counts."""
        with self._session.turn():
            operands, _ = self._session.settle("matrix", {"local": Placed(local, layout)}, False, {})
        return operands[0].matrix

    def zeros(self, layout: Layout, dtype: DTypeLike = np.float64, order: Literal["C", "F"] = "C") -> Matrix:
        """A matrix of zeros, in NumPy arrays."""
        with self._session.turn(), meet(self._session.comm, "zeros"):
            if not isinstance(layout, Layout):
                raise TypeError(f"layout is {layout!r}; it must be a Layout, which has the shape")
            if np.dtype(dtype) not in DTYPES:
                raise TypeError(f"dtype is {np.dtype(dtype)}; it must be float32, float64, complex64 or complex128")
            local = layout._local(self.rank, lambda shape: np.zeros(shape, dtype, order))
        return self.matrix(local, layout)

    def _root(self, routine: str, root: int, whole: Any) -> tuple[int, tuple[int, int]]:
        """Checks `root`, and tells all ranks the shape of its array `whole`."""
        with self._session.turn(), meet(self._session.comm, routine) as meeting:
            meeting.shared["root"] = root = operator.index(root)
            if not 0 <= root < self.ranks:
                raise ValueError(f"root is {root}, but there are {self.ranks} ranks")
            if self.rank == root and routine == "scatter":
                meeting.numbers += describe("whole", whole).shape
        return root, (int(meeting.table[root, 0]), int(meeting.table[root, 1]))

    def scatter(self, whole: Any, layout: Layout | LayoutName = "rows", root: int = 0) -> Matrix:
        """Spreads the array that `root` has into new NumPy arrays. The other ranks' `whole` is not used."""
        root, shape = self._root("scatter", root, whole)
        source = Placed(whole if self.rank == root else None, Layout.on_rank(shape, root))
        return self._session.run("redistribute", {"whole": source, "the result": New(layout, True)}).matrix

    def gather(self, a: Operand, root: int = 0) -> NDArray[Any] | None:
        """The whole of `a` as a NumPy array on `root`, and None on the other ranks."""
        root, _ = self._root("gather", root, None)
        a = a if isinstance(a, Matrix) else self.matrix(a)
        whole = self._session.run("redistribute", {"a": a, "the result": New(Layout.on_rank(a.shape, root), True)})
        return whole.matrix.local if self.rank == root else None

    def redistribute(self, a: Operand, c: Operand | Layout | LayoutName) -> Matrix:
        """Copies `a` into `c`, or into a new matrix if `c` is a layout. Returns that matrix."""
        return self._session.run("redistribute", {"a": a, "c": _result(c)}).matrix

    def gemm(
        self,
        a: Operand,
        b: Operand,
        c: Operand | Layout | LayoutName = "rows",
        *,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> Matrix:
        """c = alpha a b + beta c. If `c` is a layout, it stands for a new matrix of zeros. Returns `c` as a Matrix."""
        beta = 0 if isinstance(c, Layout | str) else beta
        return self._session.run("gemm", {"a": a, "b": b, "c": _result(c)}, alpha=alpha, beta=beta).matrix

    def add(self, a: Operand, c: Operand, *, alpha: complex = 1, beta: complex = 1) -> None:
        """c = alpha a + beta c."""
        self._session.run("add", {"a": a, "c": c}, alpha=alpha, beta=beta)

    def symm(
        self,
        a: Operand,
        b: Operand,
        c: Operand,
        *,
        side: Side = "left",
        uplo: Uplo = "lower",
        alpha: complex = 1,
        beta: complex = 0,
    ) -> None:
        """c = alpha a b + beta c for a symmetric `a`; or with b a, on the right side."""
        self._session.run("symm", {"a": a, "b": b, "c": c}, side=side, uplo=uplo, alpha=alpha, beta=beta)

    def hemm(
        self,
        a: Operand,
        b: Operand,
        c: Operand,
        *,
        side: Side = "left",
        uplo: Uplo = "lower",
        alpha: complex = 1,
        beta: complex = 0,
    ) -> None:
        """The same for a Hermitian `a`."""
        self._session.run("hemm", {"a": a, "b": b, "c": c}, side=side, uplo=uplo, alpha=alpha, beta=beta)

    def syrk(self, a: Operand, c: Operand, *, uplo: Uplo = "lower", alpha: complex = 1, beta: complex = 0) -> None:
        """c = alpha a aᵀ + beta c, in one triangle. Pass `a.T` for aᵀ a."""
        self._session.run("syrk", {"a": a, "c": c}, uplo=uplo, alpha=alpha, beta=beta)

    def herk(self, a: Operand, c: Operand, *, uplo: Uplo = "lower", alpha: float = 1, beta: float = 0) -> None:
        """c = alpha a aᴴ + beta c, in one triangle. Pass `a.H` for aᴴ a."""
        self._session.run("herk", {"a": a, "c": c}, uplo=uplo, alpha=alpha, beta=beta)

    def syr2k(
        self, a: Operand, b: Operand, c: Operand, *, uplo: Uplo = "lower", alpha: complex = 1, beta: complex = 0
    ) -> None:
        """c = alpha a bᵀ + alpha b aᵀ + beta c, in one triangle."""
        self._session.run("syr2k", {"a": a, "b": b, "c": c}, uplo=uplo, alpha=alpha, beta=beta)

    def her2k(
        self, a: Operand, b: Operand, c: Operand, *, uplo: Uplo = "lower", alpha: complex = 1, beta: float = 0
    ) -> None:
        """c = alpha a bᴴ + conj(alpha) b aᴴ + beta c, in one triangle."""
        self._session.run("her2k", {"a": a, "b": b, "c": c}, uplo=uplo, alpha=alpha, beta=beta)

    def trmm(
        self,
        a: Operand,
        b: Operand,
        *,
        side: Side = "left",
        uplo: Uplo = "lower",
        unit_diagonal: bool = False,
        alpha: complex = 1,
    ) -> None:
        """b = alpha a b for a triangular `a`; or b a, on the right side. `uplo` is that of `a` before `.T` or `.H`."""
        self._session.run("trmm", {"a": a, "b": b}, side=side, uplo=uplo, unit_diagonal=unit_diagonal, alpha=alpha)

    def trsm(
        self,
        a: Operand,
        b: Operand,
        *,
        side: Side = "left",
        uplo: Uplo = "lower",
        unit_diagonal: bool = False,
        alpha: complex = 1,
    ) -> None:
        """The same with the inverse of `a`. As in the BLAS, a singular `a` is not looked for."""
        self._session.run("trsm", {"a": a, "b": b}, side=side, uplo=uplo, unit_diagonal=unit_diagonal, alpha=alpha)

    def potrf(self, a: Operand, *, uplo: Uplo = "lower") -> None:
        """Replaces a Hermitian `a` by its Cholesky factor: a = l lᴴ, or uᴴ u.

        If it is not positive definite, all ranks raise `numpy.linalg.LinAlgError`, whose `order` is LAPACK's INFO.
        """
        self._session.run("potrf", {"a": a}, uplo=uplo)

    def potri(self, a: Operand, *, uplo: Uplo = "lower") -> None:
        """Replaces the Cholesky factor of a matrix by that matrix's inverse. A singular one raises LinAlgError."""
        self._session.run("potri", {"a": a}, uplo=uplo)

    def trtri(self, a: Operand, *, uplo: Uplo = "lower", unit_diagonal: bool = False) -> None:
        """Replaces a triangular `a` by its inverse. A singular one raises LinAlgError."""
        self._session.run("trtri", {"a": a}, uplo=uplo, unit_diagonal=unit_diagonal)

    def lauum(self, a: Operand, *, uplo: Uplo = "lower") -> None:
        """Replaces a triangular l by lᴴ l, or u by u uᴴ."""
        self._session.run("lauum", {"a": a}, uplo=uplo)

    def hegst(self, a: Operand, b: Operand, *, uplo: Uplo = "lower", inverse: bool = True) -> None:
        """Reduces a generalised eigenproblem to standard form, in `a`. `b` is the factor from `potrf`.

        The result is l⁻¹ a l⁻ᴴ or u⁻ᴴ a u⁻¹ (LAPACK's type 1); without `inverse`, lᴴ a l or u a uᴴ (types 2 and 3).
        """
        self._session.run("hegst", {"b": b, "a": a}, uplo=uplo, inverse=inverse)

    def mirror(self, a: Operand, *, uplo: Uplo = "lower", hermitian: bool = True) -> None:
        """Fills the other triangle from the one that `uplo` names, so that `a` is Hermitian, or else symmetric."""
        self._session.run("mirror", {"a": a}, uplo=uplo, hermitian=hermitian)

    def add_identity(self, a: Operand, alpha: complex = 1) -> None:
        """Adds `alpha` to the diagonal of `a`."""
        self._session.run("add_identity", {"a": a}, alpha=alpha)

    def scale_rows(self, a: Operand, factors: ArrayLike) -> None:
        """Multiplies row i by `factors[i]`. Each rank passes the whole vector, in host memory."""
        self._session.run("scale_rows", {"a": a}, factors=factors)

    def scale_columns(self, a: Operand, factors: ArrayLike) -> None:
        """Multiplies column j by `factors[j]`. Each rank passes the whole vector, in host memory."""
        self._session.run("scale_columns", {"a": a}, factors=factors)

    def _numbers(self, routine: str, dtype: DTypeLike | None, **given: Operand) -> NDArray[Any]:
        outcome = self._session.run(routine, given, writes=False)
        return np.frombuffer(outcome.numbers, dtype or outcome.dtype).copy()

    def column_norms(self, a: Operand) -> NDArray[np.float64]:
        """The 2-norm of each column, with the same bits on every rank. Pass `a.T` for rows."""
        return self._numbers("column_norms", np.float64, a=a)

    def diagonal(self, a: Operand) -> NDArray[Any]:
        """The whole diagonal, on every rank."""
        return self._numbers("diagonal", None, a=a)

    def norm(self, a: Operand) -> float:
        """The Frobenius norm, with the same bits on every rank."""
        return float(self._numbers("norm", np.float64, a=a)[0])

    def trace(self, a: Operand) -> Any:
        """The sum of the diagonal, as a float or a complex, with the same bits on every rank."""
        return self._numbers("trace", None, a=a).item()

    def dot(self, a: Operand, b: Operand) -> Any:
        """The sum of conj(a[i, j]) b[i, j], as a float or a complex, with the same bits on every rank."""
        return self._numbers("dot", None, a=a, b=b).item()
