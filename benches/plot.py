#!/usr/bin/env python3
"""Draws the results of run.py as an SVG picture: bars for shares of the limit, lines for the sweep of sizes."""

import argparse
import math
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import results
from results import BASELINE, LIMIT, Table

HEADLINE = ("shapes", "level3", "cholesky", "hosts", "sweep")
WIDTH, LEFT, RIGHT = 860, 300, 810
# Okabe and Ito's colours, which stay apart for colour-blind readers, with greys for the baselines.
COLOURS = ["#0072b2", "#999999", "#555555", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]


class Picture:
    def __init__(self, libraries: list[str]) -> None:
        self.colour = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(libraries)}
        self.parts: list[str] = []
        self.bottom = 36.0
        for i, name in enumerate(libraries):
            self.box(20 + 135 * i, 14, 14, 14, name)
            self.text(40 + 135 * i, 26, name)

    def text(self, x: float, y: float, words: str, style: str = "") -> None:
        self.parts.append(f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>')

    def box(self, x: float, y: float, width: float, height: float, library: str) -> None:
        place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}"'
        self.parts.append(f'<rect {place} fill="{self.colour[library]}"/>')

    def line(self, points: list[tuple[float, float]], colour: str = "#dddddd", width: float = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>')

    def heading(self, words: str) -> float:
        self.text(20, self.bottom + 26, words, 'font-weight="bold" font-size="15"')
        return self.bottom + 42

    def svg(self) -> str:
        size = f'viewBox="0 0 {WIDTH} {self.bottom + 10:.0f}" width="{WIDTH}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
        return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *self.parts, "</svg>\n"])


def draw_bars(picture: Picture, table: Table) -> None:
    against = LIMIT if "share" in table.figure else BASELINE
    meaning = "share of the no-communication limit" if against == LIMIT else f"speed over {BASELINE}'s"
    top = picture.heading(f"{table.title}: {meaning}")
    names = table.libraries()
    most = max(1.0, *(row.ratio(name, against) or 0 for row in table.rows for name in names))
    step, scale = 10 * len(names) + 10, (RIGHT - LEFT) / most
    end = top + step * len(table.rows)
    for tick in (0, 0.25, 0.5, 0.75, 1) if most < 2 else (0, 1):
        picture.line([(LEFT + tick * scale, top - 4), (LEFT + tick * scale, end - 4)])
        picture.text(LEFT + tick * scale, end + 10, f"{tick:g}", 'text-anchor="middle"')
    for i, row in enumerate(table.rows):
        picture.text(LEFT - 10, top + step * (i + 0.5), row.label, 'text-anchor="end"')
        for j, name in enumerate(names):
            y, ratio = top + step * i + 10 * j, row.ratio(name, against)
            picture.box(LEFT, y, (ratio or 0) * scale, 9, name)
            words = f"{ratio:.2f}" if ratio else row.timings[name].status if name in row.timings else ""
            picture.text(LEFT + (ratio or 0) * scale + 4, y + 8, words, 'font-size="10"')
    picture.bottom = end + 14


def draw_lines(picture: Picture, table: Table) -> None:
    top, height, left = picture.heading(f"{table.title}: speed over {BASELINE}'s"), 200, 80
    xs = [left + (RIGHT - left) * i / max(1, len(table.rows) - 1) for i in range(len(table.rows))]
    curves = {
        name: [(x, math.log2(ratio)) for x, row in zip(xs, table.rows) if (ratio := row.ratio(name, BASELINE))]
        for name in table.libraries()
    }
    powers = [0.0, *(power for curve in curves.values() for _, power in curve)]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def y_of(power: float) -> float:
        return top + height * (high - power) / (high - low)

    for tick in range(low, high + 1):
        picture.line([(left, y_of(tick)), (RIGHT, y_of(tick))])
        label = f"{2**tick}×" if tick >= 0 else f"1/{2**-tick}×"
        picture.text(left - 10, y_of(tick) + 4, label, 'text-anchor="end"')
    for x, row in zip(xs, table.rows):
        picture.text(x, top + height + 18, row.label, 'text-anchor="middle"')
    for name, curve in reversed(curves.items()):
        picture.line([(x, y_of(power)) for x, power in curve], picture.colour[name], 2.5)
        for x, power in curve:
            picture.box(x - 3, y_of(power) - 3, 6, 6, name)
    picture.bottom = top + height + 22


def draw(tables: list[Table]) -> str:
    picture = Picture(list(dict.fromkeys(library for table in tables for library in table.libraries())))
    for table in tables:
        (draw_lines if table.name == "sweep" else draw_bars)(picture, table)
    return picture.svg()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"by default {', '.join(HEADLINE)}, else all")
    args = parser.parse_args()
    tables = {table.name: table for table in results.load(args.results)}
    names = args.groups or [name for name in HEADLINE if name in tables] or list(tables)
    if missing := [name for name in names if name not in tables]:
        sys.exit(f"{args.results} has no group {missing[0]}; it has {', '.join(tables)}")
    args.picture.write_text(draw([tables[name] for name in names]), encoding="utf-8")


if __name__ == "__main__":
    main()
