"""Draws the table of models in docs/performance.md as docs/speed.svg."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, UNIT, ROW = 220, 150, 24
LONGEST = 2.5
"""A larger ratio gets a bar of this length, or it would dwarf the others."""


def chart():
    table = (DOCS / "performance.md").read_text("utf-8").split("## Models")[1].split("\n##")[0]
    rows = re.findall(r"(?m)^\| (\S+) \|.*\*\*([0-9.]+)\*\*", table)
    width = LEFT + round(UNIT * min(max(float(ratio) for _, ratio in rows), LONGEST)) + 60
    height = ROW * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="16">Speed on two threads. The line is the fastest peer.</text>',
    ]
    for number, (name, ratio) in enumerate(rows, 1):
        y, length = ROW * number + 6, round(UNIT * min(float(ratio), LONGEST))
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="#4c86b8"/>',
            f'<text x="{LEFT + max(length, UNIT) + 6}" y="{y + 13}">{ratio}x</text>',
        ]
    line = f'<path d="M{LEFT + UNIT} {ROW} V{height - 12}" stroke="black"/>'
    return "\n".join([*parts, line, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(chart(), "utf-8")
