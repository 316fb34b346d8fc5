"""The benchmark's results: their file, and their Markdown tables."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

VERSION = 2  # adds host_mb and residual to version 1
BASELINE = "ScaLAPACK"
WIDE = "ScaLAPACK-256"  # the race program takes the width of the panels from this name
OURS = "cogemm"
LIMIT = "limit"


@dataclass(frozen=True)
class Timing:
    status: str  # ok, wrong or failed
    seconds: float = 0.0
    samples: int = 0
    extra_mib: float = 0.0
    work: float = 0.0
    host_mb: float | None = None
    residual: float | None = None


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

    def lead(self) -> float | None:
        """How many times faster cogemm was than the faster ScaLAPACK."""
        return min(filter(None, (self.ratio(OURS, name) for name in (BASELINE, WIDE))), default=None)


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


def _measured(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}


def save(path: Path, tables: list[Table]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"version": VERSION, "tables": [asdict(table, dict_factory=_measured) for table in tables]}
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)


def load(path: Path) -> list[Table]:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["version"] not in range(1, VERSION + 1):
            raise ValueError(f"it has version {document['version']}, not 1 to {VERSION}")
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
    if figure == "residual" and timing.residual is not None:
        return f"{timing.residual:.1e}" + ("" if timing.status == "ok" else f" ({timing.status})")
    if timing.status != "ok":
        return timing.status
    if figure == "memory":
        return f"{timing.extra_mib:.0f}"
    if figure == "traffic":
        return f"{timing.host_mb:.1f}"
    if figure != "time":
        return f"{timing.work / timing.seconds / 1e9:.1f} ({row.ratio(name, LIMIT):.2f})"
    speedup = row.ratio(name, BASELINE)
    return _duration(timing.seconds) + (f" ({speedup:.2f}×)" if speedup and name != BASELINE else "")


def _mean(ratios: list[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    return f"{statistics.geometric_mean(known):.2f}" if len(known) == len(ratios) else "–"


def _grid(table: Table, figure: str) -> str:
    columns = {name: [_cell(row, name, figure) for row in table.rows] for name in table.libraries()}
    labels = [row.label for row in table.rows]
    if figure == "mean share":
        labels.append("geometric mean")
        for name, cells in columns.items():
            cells.append(_mean([row.ratio(name, LIMIT) for row in table.rows]))
    if WIDE in columns and figure not in ("memory", "traffic", "residual"):
        leads = [row.lead() for row in table.rows]
        columns["lead"] = [*(_mean([lead]) for lead in leads), _mean(leads)]
    lines = [["case", *columns], ["---", *("---:" for _ in columns)]]
    lines += [[label, *(cells[i] for cells in columns.values())] for i, label in enumerate(labels)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def grids(table: Table) -> str:
    """The figures, each kind under a line that says what they are."""
    legend = {
        "time": f"Time of one call, and in brackets how many times faster than {BASELINE} that is.",
        "residual": "The residual's norm, relative to those of the matrices.",
    }.get(table.figure, "GFLOP/s, and in brackets the share of the limit.")
    if WIDE in table.libraries() and table.figure != "residual":
        legend += " The lead is cogemm's speed over the faster ScaLAPACK's."
    text = f"{table.setting}. {legend}\n\n{_grid(table, table.figure)}"
    if table.with_memory:
        text += f"\nMiB by which a rank's peak resident memory grew in the first call.\n\n{_grid(table, 'memory')}"
    if any(timing.host_mb is not None for row in table.rows for timing in row.timings.values()):
        text += f"\nMB that entered the busiest host in one call, as its kernel counts.\n\n{_grid(table, 'traffic')}"
    return text


def markdown(table: Table) -> str:
    return f"### {table.title}\n\n{grids(table)}"
