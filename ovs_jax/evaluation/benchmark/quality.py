"""The quality benchmark: each clip's scores for the baselines and for this pipeline."""

import operator
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ovs_jax.errors import printable
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.evaluation.methods import (
    INPUT,
    OWN_PATH,
    VIDSTAB,
    baselines,
    spoiled_row,
    stabilizer_rows,
    true_border_row,
)
from ovs_jax.evaluation.records import Record, clip_label, has_failed
from ovs_jax.evaluation.runner import run_clips
from ovs_jax.evaluation.scope import Scope, pipeline_name
from ovs_jax.evaluation.table import Table, as_text, format_number
from ovs_jax.evaluation.true_border import MOSAIC, OVS_STAR, REPLICATE
from ovs_jax.evaluation.vidstab import require_vidstab
from ovs_jax.weights.load import load_model


class _Column(NamedTuple):
    """A value for each clip, or None where it has none, and the way to average them."""

    values: list[float | None]
    average: Callable[[list[float]], float] = statistics.mean


def print_quality(folder: Path, preset: str | None, weights: Path | None, max_frames: int) -> int:
    """Prints the baselines' scores and the pipeline's for each clip.

    Args:
        folder: The clips.
        preset: The pipeline's preset, or None for the default.
        weights: A weights file or a workdir, or None for the preset's weights.
        max_frames: How many frames of each clip to score.

    Returns:
        The exit status: 1 if any clip failed, and otherwise 0.
    """
    require_vidstab()
    clips = find_clips(folder)
    model = load_model(preset, weights)
    _, _, full_frame = stabilizer_rows(model, model.config.stabilizer.name)
    methods = [*baselines(vidstab=True), full_frame, true_border_row(model), spoiled_row(model)]
    records = run_clips(clips, methods, max_frames, cache_dir=None)
    scope = Scope(pipeline_name(preset, weights), model.config, max_frames)
    tables = quality_tables(records, full_frame.name)
    titled = [table._replace(title=scope.title(table.title)) for table in tables]
    print("\n".join(map(as_text, titled)), end="")
    failures = [record for record in records if has_failed(record)]
    for record in failures:
        message = f"{clip_label(record)}, {record['method']}: {record['error']}"
        print(printable(message), file=sys.stderr)
    return 1 if failures else 0


def quality_tables(records: Sequence[Record], ours: str) -> list[Table]:
    """Returns a table of the baselines' scores, and one of the method named `ours` beside them."""
    clips = list(dict.fromkeys(clip_label(record) for record in records))
    by_clip_and_method = {(clip_label(record), record["method"]): record for record in records}

    def column(method: str, measure: str) -> _Column:
        found = [by_clip_and_method.get((clip, method), {}) for clip in clips]
        return _Column([record.get(measure) for record in found])

    baseline_columns = {
        "input jitter": column(INPUT, "jitter"),
        "input sway": column(INPUT, "sway"),
        "vid.stab jitter": column(VIDSTAB, "jitter"),
        "vid.stab sway": column(VIDSTAB, "sway"),
        "vid.stab cropping": column(VIDSTAB, "cropping"),
        "replicate dB": column(REPLICATE, "psnr"),
        "mosaic dB": column(MOSAIC, "psnr"),
        "mosaic SSIM": column(MOSAIC, "ssim"),
        "mosaic flicker": column(MOSAIC, "flicker"),
    }
    our_columns = {
        "cropping": column(ours, "cropping"),
        "holes %": _percent(column(ours, "holes")),
        "unseen %": _percent(column(ours, "unseen")),
        "unmatched %": _percent(column(ours, "unmatched")),
        "jitter/vid.stab": _ratio(column(ours, "jitter"), column(VIDSTAB, "jitter")),
        "sway/vid.stab": _ratio(column(ours, "sway"), column(VIDSTAB, "sway")),
        "distortion": column(ours, "distortion"),
        "sharpness": column(ours, "sharpness"),
        "border dB": column(OVS_STAR, "psnr"),
        "over mosaic": _difference(column(OVS_STAR, "psnr"), column(MOSAIC, "psnr")),
        "flicker": column(OVS_STAR, "flicker"),
        "border sharpness": column(OVS_STAR, "border_sharpness"),
        "spoiled %": _percent(column(OWN_PATH, "spoiled")),
    }
    return [
        _table("Baselines", clips, baseline_columns),
        _table(f"{ours} (ratios have geometric means)", clips, our_columns),
    ]


def _percent(shares: _Column) -> _Column:
    return _Column([None if share is None else 100 * share for share in shares.values])


def _ratio(ours: _Column, baseline: _Column) -> _Column:
    return _Column(_compare(operator.truediv, ours, baseline), statistics.geometric_mean)


def _difference(ours: _Column, baseline: _Column) -> _Column:
    return _Column(_compare(operator.sub, ours, baseline))


def _compare(
    operation: Callable[[float, float], float], ours: _Column, baseline: _Column
) -> list[float | None]:
    """Applies `operation` clip by clip, giving None where either value is missing or zero."""
    pairs = zip(ours.values, baseline.values, strict=True)
    return [operation(value, base) if value and base else None for value, base in pairs]


def _table(title: str, clips: Sequence[str], columns: Mapping[str, _Column]) -> Table:
    """Returns a table with a row for each clip, and a last row of means."""
    rows = []
    for index, clip in enumerate(clips):
        cells = [format_number(column.values[index]) for column in columns.values()]
        rows.append([clip, *cells])
    rows.append(["mean", *map(_mean_cell, columns.values())])
    return Table(title, ["clip", *columns], rows)


def _mean_cell(column: _Column) -> str:
    """Formats a column's mean, followed by the number of clips in it if some are missing."""
    known = [value for value in column.values if value is not None]
    cell = format_number(column.average(known) if known else None)
    if len(known) < len(column.values):
        cell += f" ({len(known)} clips)"
    return cell
