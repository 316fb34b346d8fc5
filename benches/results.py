"""The benchmark's results: their file, and their Markdown tables."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

VERSION = 1
BASELINE = "ScaLAPACK"
LIMIT = "limit"


@dataclass(frozen=True)
class Timing:
    status: str  # ok, wrong or failed
    seconds: float = 0.0
    samples: int = 0
    extra_mib: float = 0.0
    work: float = 0.0


@dataclass(frozen=True)
class Row:
    label: str
    arguments: str
    timings: dict[str, Timing]

    def ratio(self, name: str, to: str) -> float | None:
        """How many times faster `name` was than `to`, if both gave right answers."""
        pair = self.timings.get(name), self.timings.get(to)
        if pair[0] and pair[1] and pair[0].status == pair[1].status == "ok":
            return pair[1].seconds / pair[0].seconds
        return None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    setting: str
    figure: str
    with_memory: bool
    rows: list[Row]

    def libraries(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.timings if name != LIMIT))


def save(path: Path, tables: list[Table]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"version": VERSION, "tables": [asdict(table) for table in tables]}
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def load(path: Path) -> list[Table]:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["version"] != VERSION:
            raise ValueError(f"it has version {document['version']}, not {VERSION}")
        return [Table(**table | {"rows": [_row(**row) for row in table["rows"]]}) for table in document["tables"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"cannot read the results in {path}: {error}") from error


def _row(label: str, arguments: str, timings: dict[str, dict[str, Any]]) -> Row:
    return Row(label, arguments, {name: Timing(**timing) for name, timing in timings.items()})


def _duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1.0, "s")
    return f"{seconds * scale:.3g} {unit}"


def _cell(row: Row, name: str, figure: str) -> str:
    timing = row.timings.get(name)
    if timing is None:
        return "–"
    if timing.status != "ok":
        return timing.status
    if figure == "memory":
        return f"{timing.extra_mib:.0f}"
    if figure != "time":
        return f"{timing.work / timing.seconds / 1e9:.1f} ({row.ratio(name, LIMIT):.2f})"
    speedup = row.ratio(name, BASELINE)
    return _duration(timing.seconds) + (f" ({speedup:.2f}×)" if speedup and name != BASELINE else "")


def _mean_share(table: Table, name: str) -> str:
    shares = [share for row in table.rows if (share := row.ratio(name, LIMIT))]
    return f"{statistics.geometric_mean(shares):.2f}" if len(shares) == len(table.rows) else "–"


def _grid(table: Table, figure: str) -> str:
    names = table.libraries()
    lines = [["case", *names], ["---", *("---:" for _ in names)]]
    lines += [[row.label, *(_cell(row, name, figure) for name in names)] for row in table.rows]
    if figure == "mean share":
        lines.append(["geometric mean of the shares", *(_mean_share(table, name) for name in names)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(table: Table) -> str:
    legend = "GFLOP/s, and in brackets the share of the limit: an even part of the work on the local BLAS."
    if table.figure == "time":
        legend = f"Time of one call, and in brackets how many times faster than {BASELINE} that is."
    text = f"### {table.title}\n\n{table.setting}. {legend}\n\n{_grid(table, table.figure)}"
    if table.with_memory:
        text += f"\nMiB by which a rank's peak resident memory grew in the first call.\n\n{_grid(table, 'memory')}"
    return text
