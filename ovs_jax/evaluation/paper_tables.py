"""Lays out records and means as the paper's tables, with the paper's figures quoted below ours."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from ovs_jax.evaluation import methods, quoted, spoiled, true_border
from ovs_jax.evaluation.caveats import caveats
from ovs_jax.evaluation.records import Record, has_failed
from ovs_jax.evaluation.scope import Scope, frame_limit, frames_tested
from ovs_jax.evaluation.summary import (
    ALL_CLIPS,
    BORDER_MEASURES,
    FIVE_CATEGORY_MEAN,
    PAPER_MEASURES,
    SPOILED_MEASURES,
    VIEWER_MEASURES,
    Mean,
)
from ovs_jax.evaluation.table import Table, format_number

CropScores = Mapping[str, Mapping[str, float]]  # On validation crops, by method and by measure.

QUOTED_MARK = "(quoted)"
_CLIP_MEASURES = PAPER_MEASURES + VIEWER_MEASURES
_PERCENT_MEASURES = ("holes", "unseen", "unmatched", "untracked", *SPOILED_MEASURES)
_TWO_DECIMAL_MEASURES = ("psnr", "sway", "flicker")

_QUOTED_NOTE = (
    f"Rows marked {QUOTED_MARK} are the paper's figures on NUS, from its own metric code; "
    "they were not measured here."
)
_COUNTS_NOTE = (
    "clips: scored/all. A mean covers the scored clips, ± their standard deviation; "
    "where a measure has fewer, their number follows it."
)
_SPREAD_NOTE = "± is the standard deviation over clips."
_FIVE_CATEGORY_NOTE = (
    f"The categories are {', '.join(quoted.FIVE_CATEGORIES)}. "
    "± is the standard deviation of their five means."
)
_MISSING_CATEGORY_NOTE = (
    "These clips lack one of the five categories, so the measured rows are means over all clips."
)
_METHOD_HEADER = ("method", "pipeline", "frames")


def overview_tables(
    records: Sequence[Record], means: Sequence[Mean], crop_scores: CropScores, scope: Scope
) -> list[Table]:
    """Returns the tables of means and the table of failures, leaving out the empty ones.

    Args:
        records: One for each clip and method.
        means: The `method_means` of the records.
        crop_scores: Table 2's scores on validation crops. It may be empty.
        scope: What ran, for the titles and the notes.
    """
    tables_of_means = [
        (_all_clips_table(means), methods.MAIN),
        (_five_category_table(means), methods.MAIN),
        (_category_table(records, means), methods.MAIN),
        (_alignment_table(means, crop_scores), methods.ALIGNMENT),
        (_iterations_table(means), methods.ITERATIONS),
        (_checkpoints_table(means), methods.CHECKPOINTS),
    ]
    tables = [_captioned(table, scope, caveats(records, kind)) for table, kind in tables_of_means]
    tables.append(_captioned(_true_border_table(means), _limited(scope, true_border.FRAMES)))
    tables.append(_captioned(_spoiled_table(means), _limited(scope, spoiled.FRAMES)))
    tables.append(_captioned(_failures_table(records), scope))
    return [table for table in tables if table.rows]


def per_clip_tables(records: Sequence[Record], scope: Scope) -> list[Table]:
    """Returns the tables that have a row for each record, leaving out the empty ones."""
    borders = [record for record in records if record["table"] == methods.TRUE_BORDER]
    own_paths = [record for record in records if record["table"] == methods.SPOILED]
    labels = ["category", "clip"]
    clips_table = _records_table("Each clip", _whole_clips(records), labels, _CLIP_MEASURES)
    borders_table = _records_table("Each clip's true border", borders, labels, BORDER_MEASURES)
    spoiled_table = _records_table(
        "Each clip's spoiled frames", own_paths, labels, SPOILED_MEASURES
    )
    tables = [
        _captioned(clips_table, scope, caveats(records, methods.MAIN)),
        _captioned(borders_table, _limited(scope, true_border.FRAMES)),
        _captioned(spoiled_table, _limited(scope, spoiled.FRAMES)),
    ]
    return [table for table in tables if table.rows]


def single_clip_table(records: Sequence[Record]) -> Table:
    """Returns an untitled table of one clip's records, without the tests that hide a rim."""
    table = _records_table("", _whole_clips(records), [], _CLIP_MEASURES)
    return table._replace(notes=tuple(caveats(records, methods.MAIN)))


def _captioned(table: Table, scope: Scope, last_notes: Sequence[str] = ()) -> Table:
    """Returns a table whose title and first note say what ran."""
    notes = (scope.note(), *table.notes, *last_notes)
    return table._replace(title=scope.title(table.title), notes=notes)


def _limited(scope: Scope, most_frames: int) -> Scope:
    return scope._replace(max_frames=frames_tested(scope.max_frames, most_frames))


def _whole_clips(records: Sequence[Record]) -> list[Record]:
    """Leaves out the records of the tests that hide a rim."""
    hides_a_rim = (methods.TRUE_BORDER, methods.SPOILED)
    return [record for record in records if record["table"] not in hides_a_rim]


def _all_clips_table(means: Sequence[Mean]) -> Table:
    rows = _select(means, methods.MAIN)
    return _means_table("Mean over all clips", "all-clips", rows, _CLIP_MEASURES, [_COUNTS_NOTE])


def _five_category_table(means: Sequence[Mean]) -> Table:
    title = "Five-category mean, beside the paper's Table 1"
    rows = _select(means, methods.MAIN, FIVE_CATEGORY_MEAN)
    notes = [_FIVE_CATEGORY_NOTE]
    if not rows:
        rows = _select(means, methods.MAIN)
        notes = [_MISSING_CATEGORY_NOTE, _SPREAD_NOTE]
    return _means_table(title, "five-categories", rows, PAPER_MEASURES, notes, quoted.TABLE_1)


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
    title = "By category, beside the paper's Table 5"
    names = ["category", *_METHOD_HEADER]
    header = [*names, "clips", *map(_heading, measures)]
    return Table(title, header, rows, len(names), (_SPREAD_NOTE, _QUOTED_NOTE), "categories")


def _alignment_table(means: Sequence[Mean], crop_scores: CropScores) -> Table:
    title = "The stages of alignment, beside the paper's Table 2"
    notes = [_SPREAD_NOTE, "PSNR and SSIM are on the validation crops of --deepstab_dir."]
    on_clips = _select(means, methods.ALIGNMENT)
    rows = [{**mean, **crop_scores.get(mean["method"], {})} for mean in on_clips]
    measures = (*PAPER_MEASURES, "psnr", "ssim")
    return _means_table(title, "alignment", rows, measures, notes, quoted.TABLE_2)


def _iterations_table(means: Sequence[Mean]) -> Table:
    title = "Rounds of the iterative schedule, beside the paper's Table 3"
    rows = _select(means, methods.ITERATIONS)
    notes = ["These rows replace the pipeline's schedule by the iterative one.", _SPREAD_NOTE]
    return _means_table(title, "iterations", rows, PAPER_MEASURES, notes, quoted.TABLE_3)


def _checkpoints_table(means: Sequence[Mean]) -> Table:
    title = "Checkpoints, beside the paper's Table 6"
    notes = [_SPREAD_NOTE, "The quoted rows are on Regular alone."]
    rows = _select(means, methods.CHECKPOINTS)
    return _means_table(title, "checkpoints", rows, PAPER_MEASURES, notes, quoted.TABLE_6)


def _true_border_table(means: Sequence[Mean]) -> Table:
    title = "The true-border test"
    rows = _select(means, methods.TRUE_BORDER)
    return _means_table(title, "true-border", rows, BORDER_MEASURES, [_SPREAD_NOTE])


def _spoiled_table(means: Sequence[Mean]) -> Table:
    rows = _select(means, methods.SPOILED)
    return _means_table("Spoiled frames", "spoiled", rows, SPOILED_MEASURES, [_SPREAD_NOTE])


def _failures_table(records: Sequence[Record]) -> Table:
    failures = filter(has_failed, records)
    rows = [[record[key] for key in ("category", "clip", "method", "error")] for record in failures]
    header = ["category", "clip", "method", "cause"]
    return Table("Failures", header, rows, label_columns=4, label="failures")


def _select(means: Sequence[Mean], table: str, over: str = ALL_CLIPS) -> list[Mean]:
    return [mean for mean in means if mean["table"] == table and mean["over"] == over]


def _means_table(
    title: str,
    label: str,
    means: Sequence[Mean],
    measures: Sequence[str],
    notes: Sequence[str],
    paper_rows: Mapping[str, Sequence[float]] | None = None,
) -> Table:
    """Returns a row for each mean, followed by the paper's rows unless there are no means."""
    rows = [_mean_row(mean, measures) for mean in means]
    if rows and paper_rows:
        rows += [_quoted_row(method, values, measures) for method, values in paper_rows.items()]
        notes = [*notes, _QUOTED_NOTE]
    header = [*_METHOD_HEADER, "clips", *map(_heading, measures)]
    return Table(title, header, rows, len(_METHOD_HEADER), tuple(notes), label)


def _records_table(
    title: str, records: Iterable[Record], labels: Sequence[str], measures: Sequence[str]
) -> Table:
    """Returns a row for each record: the values of its keys `labels`, its method, its measures."""
    rows = []
    for record in records:
        row = [record[label] for label in labels] + _method_cells(record)
        for measure in measures:
            row.append("failed" if has_failed(record) else _cell(record.get(measure), measure))
        rows.append(row)
    names = [*labels, *_METHOD_HEADER]
    return Table(title, [*names, *map(_heading, measures)], rows, label_columns=len(names))


def _method_cells(row: Record | Mean) -> list[str]:
    """Returns the cells under `_METHOD_HEADER`."""
    return [row["method"], row["pipeline"], frame_limit(row["max_frames"])]


def _mean_row(mean: Mean, measures: Sequence[str]) -> list[str]:
    """Returns a mean's method, its count of clips, and its measures with their spreads."""
    clips = f"{mean['scored']}/{mean['clips']}"
    if mean["failed"]:
        clips += f", {mean['failed']} failed"
    row = [*_method_cells(mean), clips]
    for measure in measures:
        cell = _cell(mean.get(measure), measure)
        if measure in mean["spread"]:
            cell += f"±{_cell(mean['spread'][measure], measure)}"
        measured = mean["measured"].get(measure, mean["scored"])
        if measured < mean["scored"]:
            cell += f" ({measured})"
        row.append(cell)
    return row


def _quoted_row(method: str, values: Sequence[float], measures: Sequence[str]) -> list[str]:
    """Returns a row like `_mean_row`'s, from the paper's values of the first few `measures`."""
    cells = [_cell(value, measure) for value, measure in itertools.zip_longest(values, measures)]
    return [f"{method} {QUOTED_MARK}", "authors'", frame_limit(None), "-", *cells]


def _heading(measure: str) -> str:
    if measure in ("psnr", "ssim"):
        return measure.upper()
    heading = measure.replace("_", " ")
    return f"{heading} %" if measure in _PERCENT_MEASURES else heading


def _cell(value: float | None, measure: str) -> str:
    if value is not None and measure in _PERCENT_MEASURES:
        value *= 100
    return format_number(value, digits=2 if measure in _TWO_DECIMAL_MEASURES else 3)
