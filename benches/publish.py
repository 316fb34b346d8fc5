#!/usr/bin/env python3
"""Writes the results of run.py into a Markdown page, and draws the SVG picture of the same name beside it.

A group's tables replace what stands between the lines `<!-- bench GROUP -->` and `<!-- end -->`.
"""

import argparse
import re
import sys
from pathlib import Path

import plot
import results

PLACE = re.compile(r"^<!-- bench (\S+) -->\n(?:(?!<!-- bench ).*\n)*?<!-- end -->$", re.M)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("page", type=Path)
    args = parser.parse_args()
    tables = {table.name: table for table in results.load(args.results)}
    try:
        page = args.page.read_text(encoding="utf-8")
    except OSError as error:
        sys.exit(f"cannot read the page: {error}")

    def fill(place: re.Match[str]) -> str:
        name = place[1]
        if name not in tables:
            print(f"{name} is left as it was: the results lack it", file=sys.stderr)
            return place[0]
        return f"<!-- bench {name} -->\n{results.grids(tables[name])}\n<!-- end -->"

    places = PLACE.findall(page)
    if not tables.keys() & places:
        sys.exit(f"{args.page} has a place for none of the groups {', '.join(tables)}")
    for name in sorted(tables.keys() - places):
        print(f"{name} is left out: the page has no place for it", file=sys.stderr)
    args.page.write_text(PLACE.sub(fill, page), encoding="utf-8")

    pictured = [name for name in plot.HEADLINE if name in places]
    if pictured and tables.keys() >= set(pictured):
        args.page.with_suffix(".svg").write_text(plot.draw([tables[name] for name in pictured]), encoding="utf-8")
    elif pictured:
        print(f"the picture is left as it was: it needs all of {', '.join(pictured)}", file=sys.stderr)


if __name__ == "__main__":
    main()
