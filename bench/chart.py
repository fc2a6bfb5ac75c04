#!/usr/bin/env python3
"""Draws docs/speed.svg from the tables of docs/performance.md that have a column named Ratio."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LABEL_WIDTH, ROW_HEIGHT, PIXELS_PER_UNIT = 720, 230, 22, 95


@dataclass(frozen=True)
class Bar:
    section: str
    label: str
    ratio: float


def bars(markdown: str) -> Iterator[Bar]:
    section, header = "", list[str]()
    for line in markdown.splitlines():
        if line.startswith("## "):
            section = line.removeprefix("## ")
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            header = []
        elif not header:
            header = cells
        elif "Ratio" in header and cells[header.index("Ratio")].endswith("x"):
            label = f"{cells[0]}, {header[1].lower()} {cells[1]}"
            yield Bar(section, label, float(cells[header.index("Ratio")].removesuffix("x")))


def draw(rows: list[Bar]) -> str:
    shapes, y, section = [], 0, ""
    for bar in rows:
        if bar.section != section:
            section, y = bar.section, y + ROW_HEIGHT * 3 // 2
            shapes.append(f'<text x="8" y="{y}" font-weight="bold">{html.escape(section)}</text>')
        y += ROW_HEIGHT
        length = round(bar.ratio * PIXELS_PER_UNIT)
        shapes += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{html.escape(bar.label)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y - 13}" width="{length}" height="16" fill="#2a7de1"/>',
            f'<rect x="{LABEL_WIDTH + PIXELS_PER_UNIT}" y="{y - 16}" width="1" height="{ROW_HEIGHT}"/>',
            f'<text x="{LABEL_WIDTH + max(length, PIXELS_PER_UNIT) + 6}" y="{y}">{bar.ratio:g}x</text>',
        ]
    shapes.append(f'<text x="{LABEL_WIDTH}" y="{y + ROW_HEIGHT + 4}">The line is the peer\'s speed.</text>')
    size = f'width="{WIDTH}" height="{y + 2 * ROW_HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(draw(list(bars((DOCS / "performance.md").read_text()))))
