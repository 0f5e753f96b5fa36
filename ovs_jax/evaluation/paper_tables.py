"""Lays out records and means as the paper's tables, with the paper's figures quoted below ours."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from ovs_jax.evaluation import methods, quoted
from ovs_jax.evaluation.records import Record, has_failed
from ovs_jax.evaluation.summary import (
    ALL_CLIPS,
    BORDER_MEASURES,
    FIVE_CATEGORY_MEAN,
    PAPER_MEASURES,
    VIEWER_MEASURES,
    Mean,
)
from ovs_jax.evaluation.table import Table, format_number

CropScores = Mapping[str, Mapping[str, float]]  # On validation crops, by method and by measure.

QUOTED_MARK = "(quoted)"
_CLIP_MEASURES = PAPER_MEASURES + VIEWER_MEASURES
_PERCENT_MEASURES = ("holes", "unseen", "unmatched", "untracked")
_TWO_DECIMAL_MEASURES = ("psnr", "sway", "flicker")

_QUOTED_NOTE = (
    f"Rows marked {QUOTED_MARK} are the paper's figures on NUS, from its own metric code; "
    "they were not measured here."
)
_COUNTS_NOTE = (
    "clips: scored/all. A mean covers the scored clips; "
    "where a measure has fewer, their number follows it."
)
_MISSING_CATEGORY_NOTE = (
    "These clips lack one of the five categories, so the measured rows are means over all clips."
)


def overview_tables(
    records: Sequence[Record], means: Sequence[Mean], crop_scores: CropScores
) -> list[Table]:
    """Returns the tables of means and the table of failures, leaving out the empty ones.

    Args:
        records: One for each clip and method.
        means: The `method_means` of the records.
        crop_scores: Table 2's scores on validation crops. It may be empty.
    """
    tables = [
        _all_clips_table(means),
        _five_category_table(means),
        _category_table(records, means),
        _alignment_table(means, crop_scores),
        _iterations_table(means),
        _checkpoints_table(means),
        _true_border_table(means),
        _failures_table(records),
    ]
    return [table for table in tables if table.rows]


def per_clip_tables(records: Sequence[Record]) -> list[Table]:
    """Returns the tables that have a row for each record, leaving out the empty ones."""
    stabilized = [record for record in records if record["table"] != methods.TRUE_BORDER]
    borders = [record for record in records if record["table"] == methods.TRUE_BORDER]
    labels = ["category", "clip", "method"]
    tables = [
        _records_table("Each clip", stabilized, labels, _CLIP_MEASURES),
        _records_table("Each clip's true border", borders, labels, BORDER_MEASURES),
    ]
    return [table for table in tables if table.rows]


def single_clip_table(records: Iterable[Record]) -> Table:
    """Returns an untitled table of one clip's records, without those of the true-border test."""
    stabilized = [record for record in records if record["table"] != methods.TRUE_BORDER]
    return _records_table("", stabilized, ["method"], _CLIP_MEASURES)


def _all_clips_table(means: Sequence[Mean]) -> Table:
    rows = _select(means, methods.MAIN)
    return _means_table("Mean over all clips", rows, _CLIP_MEASURES, notes=[_COUNTS_NOTE])


def _five_category_table(means: Sequence[Mean]) -> Table:
    title = f"Table 1: the paper's five-category mean ({', '.join(quoted.FIVE_CATEGORIES)})"
    rows = _select(means, methods.MAIN, FIVE_CATEGORY_MEAN)
    notes = []
    if not rows:
        rows = _select(means, methods.MAIN)
        notes.append(_MISSING_CATEGORY_NOTE)
    return _means_table(title, rows, PAPER_MEASURES, quoted.TABLE_1, notes)


def _category_table(records: Sequence[Record], means: Sequence[Mean]) -> Table:
    measures = (*PAPER_MEASURES, "jitter", "sway")
    rows = []
    for category in dict.fromkeys(record["category"] for record in records):
        for mean in _select(means, methods.MAIN, category):
            if mean["scored"] or mean["failed"]:
                rows.append([category, *_mean_row(mean, measures)])
        if category in quoted.FIVE_CATEGORIES:
            position = quoted.FIVE_CATEGORIES.index(category)
            for method, by_category in quoted.TABLE_5.items():
                rows.append([category, *_quoted_row(method, by_category[position], measures)])
    header = ["category", "method", "clips", *map(_heading, measures)]
    return Table("Table 5: by category", header, rows, label_columns=2, notes=(_QUOTED_NOTE,))


def _alignment_table(means: Sequence[Mean], crop_scores: CropScores) -> Table:
    title = "Table 2: the stages of alignment, mean over all clips"
    note = "PSNR and SSIM are on the validation crops of --deepstab_dir."
    on_clips = _select(means, methods.ALIGNMENT)
    rows = [{**mean, **crop_scores.get(mean["method"], {})} for mean in on_clips]
    return _means_table(title, rows, (*PAPER_MEASURES, "psnr", "ssim"), quoted.TABLE_2, [note])


def _iterations_table(means: Sequence[Mean]) -> Table:
    title = "Table 3: rounds of the iterative schedule, mean over all clips"
    return _means_table(title, _select(means, methods.ITERATIONS), PAPER_MEASURES, quoted.TABLE_3)


def _checkpoints_table(means: Sequence[Mean]) -> Table:
    title = "Table 6: checkpoints, mean over all clips"
    note = "The quoted rows are on Regular alone."
    rows = _select(means, methods.CHECKPOINTS)
    return _means_table(title, rows, PAPER_MEASURES, quoted.TABLE_6, [note])


def _true_border_table(means: Sequence[Mean]) -> Table:
    title = "The true-border test, mean over all clips"
    return _means_table(title, _select(means, methods.TRUE_BORDER), BORDER_MEASURES)


def _failures_table(records: Sequence[Record]) -> Table:
    failures = filter(has_failed, records)
    rows = [[record[key] for key in ("category", "clip", "method", "error")] for record in failures]
    return Table("Failures", ["category", "clip", "method", "cause"], rows, label_columns=4)


def _select(means: Sequence[Mean], table: str, over: str = ALL_CLIPS) -> list[Mean]:
    return [mean for mean in means if mean["table"] == table and mean["over"] == over]


def _means_table(
    title: str,
    means: Sequence[Mean],
    measures: Sequence[str],
    paper_rows: Mapping[str, Sequence[float]] | None = None,
    notes: Sequence[str] = (),
) -> Table:
    """Returns a row for each mean, followed by the paper's rows unless there are no means."""
    rows = [_mean_row(mean, measures) for mean in means]
    if rows and paper_rows:
        rows += [_quoted_row(method, values, measures) for method, values in paper_rows.items()]
        notes = [*notes, _QUOTED_NOTE]
    header = ["method", "clips", *map(_heading, measures)]
    return Table(title, header, rows, notes=tuple(notes))


def _records_table(
    title: str, records: Iterable[Record], labels: Sequence[str], measures: Sequence[str]
) -> Table:
    """Returns a row for each record: the values of its keys `labels`, and then its measures."""
    rows = []
    for record in records:
        row = [record[label] for label in labels]
        for measure in measures:
            row.append("failed" if has_failed(record) else _cell(record.get(measure), measure))
        rows.append(row)
    return Table(title, [*labels, *map(_heading, measures)], rows, label_columns=len(labels))


def _mean_row(mean: Mean, measures: Sequence[str]) -> list[str]:
    """Returns a mean's method, its count of clips, and its measures."""
    clips = f"{mean['scored']}/{mean['clips']}"
    if mean["failed"]:
        clips += f", {mean['failed']} failed"
    row = [mean["method"], clips]
    for measure in measures:
        cell = _cell(mean.get(measure), measure)
        measured = mean["measured"].get(measure, mean["scored"])
        if measured < mean["scored"]:
            cell += f" ({measured})"
        row.append(cell)
    return row


def _quoted_row(method: str, values: Sequence[float], measures: Sequence[str]) -> list[str]:
    """Returns a row like `_mean_row`'s, from the paper's values of the first few `measures`."""
    cells = [_cell(value, measure) for value, measure in itertools.zip_longest(values, measures)]
    return [f"{method} {QUOTED_MARK}", "-", *cells]


def _heading(measure: str) -> str:
    if measure in ("psnr", "ssim"):
        return measure.upper()
    heading = measure.replace("_", " ")
    return f"{heading} %" if measure in _PERCENT_MEASURES else heading


def _cell(value: float | None, measure: str) -> str:
    if value is not None and measure in _PERCENT_MEASURES:
        value *= 100
    return format_number(value, digits=2 if measure in _TWO_DECIMAL_MEASURES else 3)
