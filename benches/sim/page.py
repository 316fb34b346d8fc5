"""Markdown tables, and their places in a page: between the lines `<!-- sim NAME -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [head, ["---"] * len(head), *rows])


def fill(page: Path, name: str, text: str) -> None:
    place = re.compile(rf"^<!-- sim {name} -->\n(?:.*\n)*?<!-- end -->$", re.M)
    filled, count = place.subn(lambda _: f"<!-- sim {name} -->\n{text}\n<!-- end -->", page.read_text(encoding="utf-8"))
    if not count:
        sys.exit(f"{page} has no line <!-- sim {name} --> that is followed by <!-- end -->")
    page.write_text(filled, encoding="utf-8")
