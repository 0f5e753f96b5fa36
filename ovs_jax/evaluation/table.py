"""A table of text, and its forms for the terminal, Markdown, LaTeX and CSV. Names in it stay plain text in each."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ovs_jax.errors import printable

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


class Table(NamedTuple):
    """The first `labels` columns are names, and the rest are figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    notes: tuple[str, ...] = ()


def figure(value: float | None, digits: int = 3) -> str:
    """A number for a cell, or a dash where there is none."""
    return "-" if value is None else f"{value:.{digits}f}"


def as_text(table: Table) -> str:
    """Aligned columns."""
    lines = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    body = (
        "  ".join(
            cell.ljust(width) if k < table.labels else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in lines
    )
    return "\n".join([table.title, *body, *map(printable, table.notes)]) + "\n"


def as_markdown(table: Table) -> str:
    """A heading, a pipe table and its notes."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(text))

    rule = ["---" if k < table.labels else "---:" for k in range(len(table.header))]
    rows = [list(map(escaped, row)) for row in (table.header, *table.rows)]
    lines = [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]
    return (
        "\n\n".join([f"## {escaped(table.title)}", "\n".join(lines), *map(escaped, table.notes)])
        + "\n"
    )


def as_latex(table: Table) -> str:
    """A `table` environment that needs no package."""

    def escaped(text: str) -> str:
        return re.sub(
            r"[\\~^<>|\[*&%$#_{}]",
            lambda match: _LATEX.get(match[0], "\\" + match[0]),
            printable(text),
        )

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    caption = escaped(" ".join([table.title + ".", *table.notes]))
    tabular = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
    ]
    return (
        "\n".join(
            [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", *tabular, r"\end{table}"]
        )
        + "\n"
    )


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Values at full precision. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return (
            "'" + printable(value)
            if value.lstrip().startswith(("=", "+", "-", "@"))
            else printable(value)
        )

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [header, *([cell(value) for value in row] for row in rows)]
    )
    return text.getvalue()
