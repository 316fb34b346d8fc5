"""Prints the compiled modules that a script or a module can import, each followed by a NUL. It runs none of them.

It follows whole packages, since they import their parts in too many ways to trace. It must run on Python 3.8.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)
STANDARD = Path(sysconfig.get_path("stdlib"))


def imported(source: Path) -> set[str]:
    """The top-level names, read from the text, since a parser would take many times as long."""
    text = source.read_text(errors="replace")
    lists = [one or many for one, many in IMPORT.findall(text)]
    return {name for names in lists for name in re.findall(r"(?:^|,)\s*(\w+)", names)}


def entry_points(command: str) -> set[str]:
    """An installed command may load its package by looking itself up, with no import statement."""
    points = (point for package in distributions() for point in package.entry_points)
    return {
        re.split("[.:]", point.value)[0]
        for point in points
        if (point.group, point.name) == ("console_scripts", command)
    }


def files(name: str) -> Iterator[Path]:
    """Those of a top-level module or package, except for its tests. The standard library has no ScaLAPACK."""
    spec = None if name == "__main__" else find_spec(name)
    if spec is None:
        return
    for place in map(Path, spec.submodule_search_locations or [spec.origin or ""]):
        if place.parent in (STANDARD, STANDARD / "lib-dynload"):
            continue
        if place.is_file():
            yield place
        for folder, children, names in os.walk(place if spec.submodule_search_locations else ""):
            children[:] = sorted(set(children) - {"test", "tests", "__pycache__"})
            yield from (Path(folder, name) for name in sorted(names))


def main(target: Path) -> None:
    if target.is_file():
        sys.path.insert(0, str(target.resolve().parent))
        waiting = imported(target) | entry_points(target.name)
    else:
        sys.path.insert(0, os.getcwd())
        waiting = {str(target).split(".")[0]}
        if target.suffix == ".py" or "/" in str(target) or find_spec(min(waiting)) is None:
            sys.exit("there is no such script or module")
    seen: set[str] = set()
    while waiting:
        name = min(waiting)
        seen.add(name)
        for file in files(name):
            if file.suffix == ".py" and os.access(file, os.R_OK):
                waiting |= imported(file)
            elif file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                sys.stdout.buffer.write(os.fsencode(file) + b"\0")
        waiting -= seen


main(Path(sys.argv[1]))
