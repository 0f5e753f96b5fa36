"""The HTML report: one file, with no scripts and nothing to fetch."""

import html
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovs_jax.errors import printable
from ovs_jax.evaluation import methods
from ovs_jax.evaluation.runner import Record
from ovs_jax.evaluation.summary import PAPER, VIEWER, clip_table
from ovs_jax.evaluation.table import Table

_COLORS = ("#888888", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff }
body { max-width: 1180px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; font-size: 1.15em }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; border-bottom: 1px solid #e3e3e3; text-align: right; white-space: nowrap }
th { border-bottom-color: #555 }
.name { text-align: left }
tr.quoted { color: #777; font-style: italic }
.note, figcaption { color: #555; font-size: .87em }
.row { display: flex; flex-wrap: wrap; gap: 12px; margin: 1em 0 }
figure { margin: 0 }
img { display: block; max-width: 280px; max-height: 280px }
svg { width: 560px; max-width: 100%; font-size: 11px }
summary { cursor: pointer; font-weight: 600; margin-top: 1.2em }
"""


def html_report(
    tables: Sequence[Table], records: Sequence[Record], about: Mapping[str, Any]
) -> str:
    """The tables, then each clip with its camera paths and worst frames, then the versions and settings."""
    parts = [
        "<h1>Stabilisation results</h1>",
        *(f"<h2>{_text(table.title)}</h2>{_table(table)}" for table in tables),
        "<h2>Clips</h2>",
    ]
    for (category, name), group in itertools.groupby(
        records, lambda record: (record["category"], record["clip"])
    ):
        rows = [record for record in group if record["table"] != methods.BORDER]
        shown = [record for record in rows if "view" in record and record["table"] == methods.MAIN]
        table = clip_table("", rows, PAPER + VIEWER)
        table = Table("", table.header[2:], [row[2:] for row in table.rows])
        plots = "".join(_plot(shown, axis) for axis in (0, 1) if shown)
        worst = "".join(
            _frame(record, kind)
            for record in shown
            for kind in record["view"]["worst"]
            if record["method"] != methods.INPUT or kind == "jitter"
        )
        heading = f"<summary>{_text(category)} / {_text(name)}</summary>"
        figures = f'<div class="row">{plots}</div><div class="row">{worst}</div>'
        parts.append(f"<details open>{heading}{_table(table)}{figures}</details>")
    parts.append(
        f"<h2>Versions and settings</h2><pre>{html.escape(json.dumps(about, indent=2))}</pre>"
    )
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Stabilisation results</title><style>{_STYLE}</style>"
    )
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        kind = ' class="quoted"' if any(cell.endswith("(quoted)") for cell in cells) else ""
        opening = (
            f'<{tag} class="name">' if k < table.labels else f"<{tag}>" for k in range(len(cells))
        )
        return (
            f"<tr{kind}>"
            + "".join(
                f"{start}{_text(cell)}</{tag}>" for start, cell in zip(opening, cells, strict=True)
            )
            + "</tr>"
        )

    body = row(table.header, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f'<div class="wide"><table>{body}</table></div>' + "".join(
        f'<p class="note">{_text(note)}</p>' for note in table.notes
    )


def _plot(records: Sequence[Record], axis: int) -> str:
    """Each method's camera path on one axis, centred on its own mean."""
    paths = [np.array(record["view"]["path"])[:, axis] for record in records]
    paths = [path - path.mean() for path in paths]
    reach, frames = (
        max(max(np.abs(path).max() for path in paths), 1),
        max(record["frames"] for record in records),
    )
    lines, legend = [], []
    for record, path, color in zip(records, paths, itertools.cycle(_COLORS), strict=False):
        xs, ys = (
            45 + np.linspace(0, 505 * record["frames"] / frames, len(path)),
            85 - 75 * path / reach,
        )
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        lines.append(
            f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="1.3"/>'
        )
        legend.append(f'<span style="color:{color}">&#9632;</span>&nbsp;{_text(record["method"])}')
    ticks = (
        (40, 14, f"{reach:.0f}"),
        (40, 89, "0"),
        (40, 162, f"{-reach:.0f}"),
        (52, 178, "0"),
        (550, 178, f"frame {frames}"),
    )
    labels = "".join(
        f'<text x="{x}" y="{y}" text-anchor="end" fill="#555">{text}</text>' for x, y, text in ticks
    )
    title = f"{('Horizontal', 'Vertical')[axis]} path, pixels"
    axes = '<path d="M45 5V165H550" fill="none" stroke="#999"/>'
    svg = f'<svg viewBox="0 0 560 184" role="img" aria-label="{title}">{axes}{labels}{"".join(lines)}</svg>'
    return f'<figure style="max-width:560px">{svg}<figcaption>{title}: {" ".join(legend)}</figcaption></figure>'


def _frame(record: Record, kind: str) -> str:
    worst = record["view"]["worst"][kind]
    caption = _text(f"{record['method']}: worst {kind}, frame {worst['frame']}")
    image = f'<img alt="{caption}" src="data:image/jpeg;base64,{html.escape(worst["jpeg"])}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
