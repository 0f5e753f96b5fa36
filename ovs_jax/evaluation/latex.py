"""Sets a table in LaTeX, with the package booktabs and no other.

A table too wide for the page is stacked in blocks of columns, and a long one continues in further
floats.
"""

from collections.abc import Iterator, Sequence

from ovs_jax.errors import printable
from ovs_jax.evaluation.table import Table

PREAMBLE = r"\usepackage{booktabs}"

# What a page with margins of an inch holds in \scriptsize. Tables may reach into wider margins.
_LINE_CHARACTERS = 120
_PAGE_ROWS = 46
_COLUMN_GAP = 1.5  # Characters.
_MAX_NAME_CHARACTERS = 24  # A column with longer names wraps them.
_EM_PER_CHARACTER = 0.5

_ESCAPES = {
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
    "/": r"/\allowbreak{}",
    "±": r"$\pm$",
}


def as_latex(table: Table) -> str:
    """Formats a table as `table` environments, which LaTeX numbers."""
    blocks = list(_column_blocks(table))
    rows_per_float = max(_PAGE_ROWS // len(blocks) - 2, 1)
    floats = []
    for part, start in enumerate(range(0, len(table.rows), rows_per_float), 1):
        rows = table.rows[start : start + rows_per_float]
        caption = table.title if part == 1 else f"{table.title} (continued)"
        label = table.label if part == 1 else f"{table.label}-{part}"
        lines = [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{_escape(caption)}.}}",
            rf"\label{{tab:{label}}}",
            r"\scriptsize",
            r"\setlength{\tabcolsep}{3pt}",
            *(_tabular(table, rows, columns) for columns in blocks),
            r"\par\medskip\raggedright",
            _escape(" ".join(table.notes)),
            r"\end{table}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\n".join(floats)


def _characters(table: Table, column: int) -> int:
    return max(len(row[column]) for row in (table.header, *table.rows))


def _column_blocks(table: Table) -> Iterator[list[int]]:
    """Yields sets of columns that fit a line. All of them start with the columns of names."""

    def width(column: int) -> float:
        return min(_characters(table, column), _MAX_NAME_CHARACTERS) + _COLUMN_GAP

    names = list(range(table.label_columns))
    figures: list[int] = []
    for column in range(table.label_columns, len(table.header)):
        if figures and sum(map(width, [*names, *figures, column])) > _LINE_CHARACTERS:
            yield names + figures
            figures = []
        figures.append(column)
    yield names + figures


def _tabular(table: Table, rows: Sequence[Sequence[str]], columns: Sequence[int]) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(_escape(cells[column]) for column in columns) + r" \\"

    alignments = table.by_alignment("l", "r")
    for column in range(table.label_columns):
        if _characters(table, column) > _MAX_NAME_CHARACTERS:
            alignments[column] = f"p{{{_MAX_NAME_CHARACTERS * _EM_PER_CHARACTER:g}em}}"
    lines = [
        r"\par\medskip\makebox[\linewidth]{%",
        rf"\begin{{tabular}}{{{''.join(alignments[column] for column in columns)}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def _escape(text: str) -> str:
    return "".join(_ESCAPES.get(char, char) for char in printable(text))
