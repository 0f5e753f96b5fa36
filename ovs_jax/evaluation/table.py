"""A table of text, and its forms for the terminal, Markdown, LaTeX and CSV.

Cells can hold file names, so every form escapes whatever it would otherwise take as markup.
"""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ovs_jax.errors import printable

_MARKDOWN_SPECIALS = re.compile(r"([\\`*_\[\]<>|&~$])")
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, this and the next would extend the `\\` before it.
    "*": "{*}",
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
}
_FORMULA_STARTS = ("=", "+", "-", "@")  # A spreadsheet runs a cell that starts with one of these.


class Table(NamedTuple):
    """A table whose cells are already text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int = 1  # This many columns are names, aligned left. The rest are figures.
    notes: tuple[str, ...] = ()  # Paragraphs that go below it.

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


def as_latex(table: Table) -> str:
    """Formats a table as a `table` environment that needs no package."""
    caption = _escape_latex(" ".join([f"{table.title}.", *table.notes]))
    alignments = "".join(table.by_alignment("l", "r"))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _latex_row(table.header),
        r"\hline",
        *map(_latex_row, table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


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


def _escape_latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(char, char) for char in printable(text))


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_escape_latex, cells)) + r" \\"


def _escape_csv(value: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + printable(value)
    return printable(value)
