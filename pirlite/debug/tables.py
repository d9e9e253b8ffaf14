"""These helpers format tables and reports, as text for a terminal and as HTML for a notebook.

Every string that goes in is treated as plain text, since names and labels come from files.
"""

import html
import itertools
from collections.abc import Iterable, Sequence

import attrs

from pirlite.ir.location import printable

MOST_ROWS = 30
"""How many rows or lines a notebook shows."""
_WIDEST_PADDING = 40


@attrs.frozen
class Table:
    """A table of `count` rows, which renders as text or as HTML."""

    header: Sequence[str]
    rows: Iterable[Sequence[str]]
    """The rows. They are iterated once, and only as far as they are shown."""
    count: int
    numeric: int = 0
    """How many of the first columns hold numbers."""

    def text(self) -> str:
        rows = [self.header, *self.rows]
        widths = [min(max(map(len, x)), _WIDEST_PADDING) for x in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(
                cell.rjust(width) if index < self.numeric else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )

    def html(self) -> str:
        """Returns the first `MOST_ROWS` rows as HTML, or an empty string if there are no rows."""
        if not self.count:
            return ""
        head = self._row("th", self.header)
        body = "".join(self._row("td", row) for row in itertools.islice(self.rows, MOST_ROWS))
        if self.count > MOST_ROWS:
            body += self._row("td", [f"and {self.count - MOST_ROWS:,} more"], len(self.header))
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _row(self, tag: str, cells: Sequence[str], span: int = 1) -> str:
        def cell(index: int, text: str) -> str:
            side = "right" if index < self.numeric and span == 1 else "left"
            wide = f' colspan="{span}"' * (span > 1)
            return f'<{tag}{wide} style="text-align:{side}">{_code(text)}</{tag}>'

        return f"<tr>{''.join(itertools.starmap(cell, enumerate(cells)))}</tr>"


def page(title: str, *parts: str) -> str:
    """Returns HTML with a bold title above the parts, which must be HTML already."""
    return f"<div><p><b>{_code(title)}</b></p>{''.join(parts)}</div>"


def preformatted(lines: Sequence[str]) -> str:
    """Returns the first `MOST_ROWS` lines, escaped, as a `pre` element."""
    shown = [html.escape(printable(line, 500)) for line in lines[:MOST_ROWS]]
    shown += [f"and {len(lines) - MOST_ROWS:,} more lines"] * (len(lines) > MOST_ROWS)
    return "<pre>" + "\n".join(shown) + "</pre>" if shown else ""


def counted(count: int, noun: str) -> str:
    """Formats a count with its noun, as in "1 op" or "1,200 ops"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _code(text: str) -> str:
    """Escapes text into a `code` element, where a notebook does not typeset $...$ as maths."""
    style = "white-space:pre-wrap;background:none"
    return f'<code style="{style}">{html.escape(printable(text))}</code>' if text else ""
