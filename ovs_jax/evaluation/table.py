"""A table of text, and its forms for the terminal, Markdown and CSV.

Cells can hold file names, so every form escapes whatever it would otherwise take as markup.
"""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ovs_jax.errors import printable

_MARKDOWN_SPECIALS = re.compile(r"([\\`*_\[\]<>|&~$])")
_FORMULA_STARTS = ("=", "+", "-", "@")  # A spreadsheet runs a cell that starts with one of these.


class Table(NamedTuple):
    """A table whose cells are already text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int = 1  # This many columns are names, aligned left. The rest are figures.
    notes: tuple[str, ...] = ()  # Paragraphs that go below it.
    label: str = "results"  # What LaTeX refers to it by, after "tab:".

    def by_alignment(self, left: str, right: str) -> list[str]:
        """Returns `left` for each column of names, and `right` for each column of figures."""
        columns = range(len(self.header))
        return [left if column < self.label_columns else right for column in columns]


def format_number(value: float | None, digits: int = 3) -> str:
    """Formats a number for a cell, with a dash where there is none."""
    return "-" if value is None else f"{value:.{digits}f}"


def as_text(table: Table) -> str:
    """Formats a table as aligned columns."""
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = table.by_alignment("<", ">")
    lines = [table.title]
    for row in rows:
        columns = zip(row, alignments, widths, strict=True)
        cells = [f"{cell:{alignment}{width}}" for cell, alignment, width in columns]
        lines.append("  ".join(cells).rstrip())
    lines += map(printable, table.notes)
    return "\n".join(lines) + "\n"


def as_markdown(table: Table) -> str:
    """Formats a table as a heading, a pipe table and its notes."""
    header, *body = [list(map(_escape_markdown, row)) for row in (table.header, *table.rows)]
    rule = table.by_alignment("---", "---:")
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
    heading = f"## {_escape_markdown(table.title)}"
    paragraphs = [heading, "\n".join(lines), *map(_escape_markdown, table.notes)]
    return "\n\n".join(paragraphs) + "\n"


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Formats rows of raw values as CSV, with numbers at full precision."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(map(_escape_csv, row))
    return text.getvalue()


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\1", printable(text))


def _escape_csv(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + printable(value)
    return printable(value)
