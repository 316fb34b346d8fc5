"""Lets ranks check their own arguments, and then go on or fail together."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

# Every meeting has the same size, so that ranks which call different routines still meet.
_NUMBERS = 12
_PASSED_ON = (TypeError, ValueError, MemoryError)


@dataclass
class Meeting:
    """What a rank brings, and what it learns."""

    # Values that must be equal on all ranks, each under the words that name it.
    shared: dict[str, object]
    # This rank's own numbers.
    numbers: list[int] = field(default_factory=list)
    # Afterwards, a row with the numbers of each rank.
    table: NDArray[np.int64] = field(init=False)


@contextmanager
def meet(comm: MPI.Intracomm, purpose: str) -> Iterator[Meeting]:
    """Collective. If the block raises on any rank, or the shared values differ, all ranks raise the same exception."""
    meeting, fault = Meeting({"the routine": purpose}), None
    try:
        yield meeting
    except Exception as error:
        fault = error
    digest = hashlib.blake2b(repr(meeting.shared).encode(), digest_size=7).digest()
    mine = np.zeros(1 + _NUMBERS, np.int64)
    mine[: 1 + len(meeting.numbers)] = [-1 if fault else int.from_bytes(digest, "big"), *meeting.numbers]
    table = np.empty((comm.size, len(mine)), np.int64)
    comm.Allgather(mine, table)
    if fault or (table[:, 0] != mine[0]).any():
        _fail(comm, table[:, 0], meeting, fault)
    meeting.table = table[:, 1:]


def _fail(comm: MPI.Intracomm, digests: NDArray[np.int64], meeting: Meeting, fault: Exception | None) -> NoReturn:
    if digests.min() < 0:
        rank = int(digests.argmin())
        kind = next((kind for kind in _PASSED_ON if isinstance(fault, kind)), RuntimeError)
        kind, message = comm.bcast((kind, str(fault) or type(fault).__name__), rank)
        raise kind(f"on rank {rank}, {message}") from fault
    rank = int((digests != digests[0]).argmax())
    shared = {name: repr(value) for name, value in meeting.shared.items()}
    first, other = comm.bcast(shared, 0), comm.bcast(shared, rank)
    name = next(name for name in first | other if first.get(name) != other.get(name))
    raise ValueError(
        f"{name} must be the same on all ranks, but is {first.get(name)} on rank 0 and {other.get(name)} on rank {rank}"
    )
