"""Products and solvers, and cogemm's lists of actions for them. docs/scaling.md describes the lists."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Product(NamedTuple):
    """C = A B in f64, with all three block-cyclic on the squarest grid, which ranks fill row after row."""

    m: int
    n: int
    k: int
    block: int
    is_gram: bool = False
    """A is the transpose of B, and only B is stored."""

    def options(self) -> list[str]:
        sizes = ["-m", str(self.m), "-n", str(self.n), "-k", str(self.k), "--block", str(self.block)]
        return [*sizes, "--op", "TN", "--gram"] if self.is_gram else sizes

    def terms(self) -> int:
        return self.m * self.n * self.k

    def __str__(self) -> str:
        sizes = f"{self.m}³" if self.m == self.n == self.k else f"{self.m} × {self.n} × {self.k}"
        return f"Aᵀ A, {sizes}" if self.is_gram else sizes


class Solver(NamedTuple):
    """potrf, or trsm from the left with as many right-hand sides, on a lower triangle in f64. It is dealt likewise."""

    routine: str
    order: int
    block: int

    def options(self) -> list[str]:
        return ["--routine", self.routine, "-m", str(self.order), "--uplo", "L", "--block", str(self.block)]

    def terms(self) -> int:
        return self.order**3 // (6 if self.routine == "potrf" else 2)

    def __str__(self) -> str:
        return f"{self.routine}, {self.order}"


def report(command: list[str]) -> dict[str, Any]:
    """What a command of cogemm's prints with --json."""
    fields: dict[str, Any] = json.loads(subprocess.check_output([*command, "--json"]))
    return fields


def read(file: Path) -> Iterator[str]:
    """The lines after the heading of a list in either version, as version 2 has them."""
    with file.open() as lines:
        heading = next(lines, "").split()
        if heading not in (["cogemm-actions", "1"], ["cogemm-actions", "2"]):
            raise ValueError(f"{file} is not a list of actions in version 1 or 2")
        yield from lines if heading[1] == "2" else map(upgrade, lines)


def upgrade(line: str) -> str:
    """A rank without a window takes its tasks in order. A group becomes a buffer, which its wait needs for itself."""
    match line.split():
        case [rank, "send" | "receive" as verb, peer, tag, group, size]:
            return f"{rank} {verb} {peer} {tag} {size} q0 r{group}\n"
        case [rank, "wait", group]:
            return f"{rank} fence q0 w{group}\n"
        case [_, "copy", _] | [_, "multiply", _, _, _]:
            return f"{line.strip()} q0\n"
    raise ValueError(f"version 1 has no line like '{line.strip()}'")
