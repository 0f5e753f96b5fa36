"""The HTML report: one file, with no scripts and nothing to fetch."""

import html
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovs_jax.errors import printable
from ovs_jax.evaluation import methods, views
from ovs_jax.evaluation.paper_tables import QUOTED_MARK, single_clip_table
from ovs_jax.evaluation.records import Record, clip_key
from ovs_jax.evaluation.table import Table

# Where a plot's curves lie, in the units of its 560×184 view box.
_PLOT_LEFT = 45
_PLOT_WIDTH = 505
_PLOT_MIDDLE = 85
_PLOT_HALF_HEIGHT = 75
_PLOT_AXES = '<path d="M45 5V165H550" fill="none" stroke="#999"/>'

_COLORS = ("#888888", "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINES = (("none", "&#9632;"), ("6 3", "&#9548;"), ("1 3", "&#8943;"))  # Dashes, and their symbol.
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff }
body { max-width: 1240px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em; font-size: 1.15em }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .5em; border-bottom: 1px solid #e3e3e3; \
text-align: right; white-space: nowrap }
th { border-bottom-color: #555 }
.name { text-align: left }
tr.quoted { color: #777; font-style: italic }
.note, figcaption { color: #555; font-size: .87em }
.row { display: flex; flex-wrap: wrap; gap: 12px; margin: 1em 0 }
figure { margin: 0 }
h3 { margin: 1.2em 0 0; font-size: 1em }
.frame { width: 400px; max-width: 100% }
img { display: block; max-width: 100% }
svg { width: 560px; max-width: 100%; font-size: 11px }
summary { cursor: pointer; font-weight: 600; margin-top: 1.2em }
"""
_HEAD = (
    '<head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    f"<title>Stabilisation results</title><style>{_STYLE}</style></head>"
)


def html_report(
    tables: Sequence[Table], records: Sequence[Record], provenance: Mapping[str, Any]
) -> str:
    """Returns the page: the tables, a section for each clip, and then the versions and settings."""
    lines = ["<!doctype html>", f'<html lang="en">{_HEAD}<body>', "<h1>Stabilisation results</h1>"]
    for table in tables:
        lines.append(f"<h2>{_escape(table.title)}</h2>{_table(table)}")
    lines.append("<h2>Clips</h2>")
    for (category, name), clip_records in itertools.groupby(records, clip_key):
        lines.append(_clip_section(category, name, list(clip_records)))
    settings = html.escape(json.dumps(provenance, indent=2))
    lines.append(f"<h2>Versions and settings</h2><pre>{settings}</pre>")
    lines.append("</body></html>")
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table) -> str:
    cell_attributes = table.by_alignment(' class="name"', "")
    rows = [_table_row(table.header, "th", cell_attributes)]
    rows += [_table_row(cells, "td", cell_attributes) for cells in table.rows]
    notes = [f'<p class="note">{_escape(note)}</p>' for note in table.notes]
    return f'<div class="wide"><table>{"".join(rows)}</table></div>{"".join(notes)}'


def _table_row(cells: Sequence[str], tag: str, cell_attributes: Sequence[str]) -> str:
    is_quoted = any(cell.endswith(QUOTED_MARK) for cell in cells)
    row = '<tr class="quoted">' if is_quoted else "<tr>"
    for cell, attributes in zip(cells, cell_attributes, strict=True):
        row += f"<{tag}{attributes}>{_escape(cell)}</{tag}>"
    return row + "</tr>"


def _clip_section(category: str, name: str, records: Sequence[Record]) -> str:
    """Returns one clip's scores, and the camera paths and worst frames of its main methods."""
    heading = f"<summary>{_escape(category)} / {_escape(name)}</summary>"
    table = _table(single_clip_table(records))
    shown = [record for record in records if "view" in record and record["table"] == methods.MAIN]
    if not shown:
        return f"<details open>{heading}{table}</details>"
    plots = _path_plot(shown, axis=0, title="Horizontal path, pixels")
    plots += _path_plot(shown, axis=1, title="Vertical path, pixels")
    worst = shown[0]["view"]["worst"]
    frames = "".join(_worst_frame(shown, reason, number) for reason, number in worst.items())
    return f'<details open>{heading}{table}<div class="row">{plots}</div>{frames}</details>'


def _path_plot(records: Sequence[Record], axis: int, title: str) -> str:
    """Plots one axis of each record's camera path, centred on its mean."""
    points = [np.array(record["view"]["path"]) for record in records]
    times = [rows[:, 0] for rows in points]
    paths = [rows[:, 1 + axis] - rows[:, 1 + axis].mean() for rows in points]
    amplitude = max(1, *(np.abs(path).max() for path in paths))  # Pixels.
    frames = max(int(numbers[-1]) for numbers in times) + 1

    styles = itertools.cycle(itertools.product(_LINES, _COLORS))
    curves = []
    legend = []
    for record, numbers, path, style in zip(records, times, paths, styles, strict=False):
        (dashes, symbol), color = style
        xs = _PLOT_LEFT + _PLOT_WIDTH * numbers / frames
        ys = _PLOT_MIDDLE - _PLOT_HALF_HEIGHT * path / amplitude
        curves.append(_polyline(xs, ys, color, dashes))
        legend.append(_legend_entry(color, record["method"], symbol))

    drawing = _PLOT_AXES + _tick_labels(amplitude, frames) + "".join(curves)
    svg = f'<svg viewBox="0 0 560 184" role="img" aria-label="{title}">{drawing}</svg>'
    caption = f"<figcaption>{title}: {' '.join(legend)}</figcaption>"
    return f'<figure style="max-width:560px">{svg}{caption}</figure>'


def _legend_entry(color: str, text: str, symbol: str = "&#9632;") -> str:
    swatch = f'<b style="color:{color}">{symbol}</b>'
    return f'<span style="white-space:nowrap">{swatch} {_escape(text)}</span>'


def _polyline(xs: np.ndarray, ys: np.ndarray, color: str, dashes: str) -> str:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    stroke = f'stroke="{color}" stroke-width="1.3" stroke-dasharray="{dashes}"'
    return f'<polyline points="{points}" fill="none" {stroke}/>'


def _tick_labels(amplitude: float, frames: int) -> str:
    """Labels the vertical axis from -`amplitude` to `amplitude`, and the other up to `frames`."""

    def label(text: str, x: int, y: int) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="end" fill="#555">{text}</text>'

    labels = [
        label(f"{amplitude:.0f}", x=40, y=14),
        label("0", x=40, y=89),
        label(f"{-amplitude:.0f}", x=40, y=162),
        label("0", x=52, y=178),
        label(f"frame {frames}", x=550, y=178),
    ]
    return "".join(labels)


def _worst_frame(records: Sequence[Record], reason: str, number: int) -> str:
    """Shows one input frame in every result: the worst, or the next if more results have that."""

    def results_with(candidate: int) -> int:
        return sum(str(candidate) in record["view"]["pictures"] for record in records)

    common = max(number, number + 1, key=results_with)
    where = "The input's frame" if common == number else "Just after the input's frame"
    synthesized = _legend_entry(f"rgb{views.SYNTHESIZED_COLOR}", "synthesised border")
    unseen = _legend_entry(f"rgb{views.UNSEEN_COLOR}", "seen by no frame")
    legend = f'<p class="note">Marked where OVS drew the frame: {synthesized} {unseen}</p>'
    figures = "".join(_picture(record, common) for record in records)
    return f'<h3>{where} {_escape(reason)}</h3>{legend}<div class="row">{figures}</div>'


def _picture(record: Record, wanted: int) -> str:
    """Shows a result's picture of an input frame, or of a near one if it lacks that."""
    pictures = record["view"]["pictures"]
    number = views.nearest(map(int, pictures), wanted)
    caption = _escape(f"{record['method']}: frame {number}")
    image = f'<img alt="{caption}" src="data:image/jpeg;base64,{_escape(pictures[str(number)])}">'
    if abs(number - wanted) > views.MAX_FRAME_DISTANCE:
        caption = _escape(f"{record['method']} lacks frame {wanted}")
        image = ""
    elif number != wanted:
        caption += f", as it lacks {wanted}"
    return f'<figure class="frame">{image}<figcaption>{caption}</figcaption></figure>'
