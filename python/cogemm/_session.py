"""The engine and the communicator of a context: their lifetime, and the steps of one call."""

from __future__ import annotations

import functools
import numbers
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, NDArray

from ._agreement import meet
from ._matrix import Matrix
from ._native import Engine
from ._operand import DTYPE, FACTS, Operand, View, common_dtype


class Call(NamedTuple):
    """`Call` in `routines.rs`."""

    routine: str
    dtype: str
    views: list[View]
    factors: tuple[int, int]
    alpha: complex = 1
    beta: complex = 0
    right: bool = False
    upper: bool = False
    unit_diagonal: bool = False
    hermitian: bool = False
    inverse: bool = True


class Outcome(NamedTuple):
    # The last operand, which is the one that was written.
    matrix: Matrix
    dtype: np.dtype[Any]
    numbers: bytes


_WORDS = {"side": ("left", "right"), "uplo": ("lower", "upper")}
# The factors that must be real even for complex matrices.
_REAL = {"herk": ("alpha", "beta"), "her2k": ("beta",)}
_OPEN: weakref.WeakSet[Session] = weakref.WeakSet()


def check_comm(comm: object) -> MPI.Intracomm:
    if MPI.Is_finalized() or not MPI.Is_initialized():
        raise RuntimeError("MPI is not running: " + ("it has ended" if MPI.Is_finalized() else "call MPI.Init first"))
    if comm is None:
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Comm):
        raise TypeError(f"comm is of type {type(comm).__name__}; it must be a communicator of mpi4py")
    if comm == MPI.COMM_NULL or comm.Is_inter():
        raise ValueError("comm must be an intracommunicator, and not COMM_NULL")
    return MPI.Intracomm(comm)


@functools.cache
def _close_all_when_mpi_ends() -> None:
    """MPI.Finalize deletes the attributes of COMM_SELF first, while MPI still works."""

    def close_all(comm: MPI.Comm, key: int, value: object) -> None:
        for session in list(_OPEN):
            session.close()

    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=close_all), True)


def _end(engine: Engine, comm: MPI.Intracomm, process: int) -> None:
    if os.getpid() == process:
        try:
            engine.close()
        finally:
            if not MPI.Is_finalized():
                comm.Free()


def _setting(name: str, value: object) -> str:
    """A number is bytes where a size is meant."""
    return f"{value}B" if name.lower().endswith("max_memory") and isinstance(value, numbers.Real) else str(value)


def _choice(name: str, value: Any) -> object:
    if name in ("alpha", "beta"):
        if not hasattr(value, "__complex__") and not hasattr(value, "__float__"):
            raise TypeError(f"{name} is {value!r}; it must be a number")
        # Adding 0 makes -0.0 equal 0.0 in text too.
        return complex(value) + 0j
    if name not in _WORDS:
        return bool(value)
    for word in _WORDS[name]:
        if str(value).lower() in (word, word[0]):
            return word
    raise ValueError(f"{name} is {value!r}; it must be {' or '.join(map(repr, _WORDS[name]))}")


def _factors(given: ArrayLike, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    factors = np.asarray(given)
    if not np.can_cast(factors.dtype, dtype, "same_kind"):
        raise TypeError(f"factors of dtype {factors.dtype} cannot scale a matrix of {dtype}")
    if factors.shape != (length,):
        raise ValueError(f"factors has the shape {factors.shape}, but each rank must pass all {length}")
    return np.array(factors, dtype)


class Session:
    """It ends at `close`, when it is dropped, at MPI.Finalize or when Python exits: before mpi4py ends MPI."""

    def __init__(self, comm: MPI.Intracomm, settings: dict[str, object]) -> None:
        texts = [(name, _setting(name, value)) for name, value in settings.items() if value is not None]
        self.engine = Engine(comm.py2f(), texts)
        # Unlike Dup, a split does not copy the caller's attributes.
        self.comm = MPI.Intracomm(comm.Split())
        self.rank, self.ranks = comm.rank, comm.size
        self._busy, self._process = threading.Lock(), os.getpid()
        self.end = weakref.finalize(self, _end, self.engine, self.comm, self._process)
        _OPEN.add(self)
        _close_all_when_mpi_ends()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Admits one user at a time. A second would mix up the order of the collective calls."""
        if not self.end.alive:
            raise ValueError("the context is closed")
        if os.getpid() != self._process:
            raise RuntimeError("the context belongs to the process that this one was forked from")
        if not self._busy.acquire(blocking=False):
            raise RuntimeError("another thread is using this context; give each thread a communicator of its own")
        try:
            yield
        finally:
            self._busy.release()

    def close(self) -> None:
        if self.end.alive and os.getpid() == self._process:
            with self.turn():
                self.end()

    def settle(
        self, routine: str, given: dict[str, object], writes: bool, choices: dict[str, Any]
    ) -> tuple[list[Operand], np.dtype[Any]]:
        """Collective: checks the operands and puts `choices` in their plain form, or raises on all ranks."""
        with meet(self.comm, routine) as meeting:
            choices.update({name: _choice(name, value) for name, value in choices.items()})
            meeting.shared |= choices
            operands = [
                Operand(name, value, writes and index == len(given), self.rank, self.ranks)
                for index, (name, value) in enumerate(given.items(), 1)
            ]
            for operand in operands:
                meeting.shared |= operand.shared()
                meeting.numbers += operand.facts()
        facts = meeting.table.T.reshape(-1, len(FACTS), self.ranks)[: len(operands)].tolist()
        for operand, its_facts in zip(operands, facts):
            operand.settle(its_facts, operands[:-1])
        return operands, common_dtype(list(given), [its_facts[DTYPE] for its_facts in facts])

    def run(self, routine: str, given: dict[str, object], writes: bool = True, **choices: Any) -> Outcome:
        """Collective: the whole of a call. If it `writes`, then to the last of the `given` matrices."""
        with self.turn():
            scales, given_factors = "factors" in choices, choices.pop("factors", None)
            operands, dtype = self.settle(routine, given, writes, choices)
            for name in ("alpha", "beta"):
                if choices.get(name, 0).imag and (dtype.kind != "c" or name in _REAL.get(routine, ())):
                    raise TypeError(f"{name} is {choices[name]}, but must be real in {routine} of {dtype}")
            factors = np.empty(0, dtype)
            if scales or any(operand.needs_memory for operand in operands):
                with meet(self.comm, "allocating"):
                    for operand in operands:
                        operand.allocate(dtype, operands[0])
                    if scales:
                        factors = _factors(given_factors, dtype, operands[0].matrix.shape[routine == "scale_columns"])
            choices |= {"right": choices.pop("side", "") == "right", "upper": choices.pop("uplo", "") == "upper"}
            views = [operand.view() for operand in operands]
            try:
                returned = self.engine.run(
                    Call(routine, dtype.char, views, (factors.ctypes.data, factors.size), **choices)
                )
            finally:
                operands[-1].write_back()
            return Outcome(operands[-1].matrix, dtype, returned)
