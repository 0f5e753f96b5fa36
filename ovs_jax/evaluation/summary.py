"""Averages the clips' records: by category, over all clips, and as the paper does."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from ovs_jax.evaluation.quoted import FIVE_CATEGORIES
from ovs_jax.evaluation.records import Record, clip_key, has_failed

PAPER_MEASURES = ("cropping", "distortion", "stability")
VIEWER_MEASURES = ("jitter", "sway", "sharpness", "holes", "unseen", "unmatched", "untracked")
BORDER_MEASURES = ("psnr", "ssim", "flicker", "border_sharpness")
SPOILED_MEASURES = ("spoiled", "doubtful", "unlisted")
_AVERAGED_MEASURES = (
    *PAPER_MEASURES,
    "stability_mean",
    *VIEWER_MEASURES,
    *BORDER_MEASURES,
    *SPOILED_MEASURES,
)

# What a mean can be over, besides one category.
ALL_CLIPS = "all clips"
FIVE_CATEGORY_MEAN = "five-category mean"

# A JSON object: "table", "method", "pipeline", "max_frames" and what it is "over"; how many "clips"
# there are, and how many were "scored" and "failed"; each measure's mean; in "measured", how many
# clips had each; and in "spread", the sample standard deviation of each that has several values.
Mean = dict[str, Any]


def method_means(records: Sequence[Record]) -> list[Mean]:
    """Returns each method's mean in every category, over all clips, and over five categories.

    The last is the paper's mean of five category means. It is left out unless the method has a
    scored clip in all five.
    """
    clips = dict.fromkeys(map(clip_key, records))
    clip_counts = collections.Counter(category for category, _ in clips)
    records_by_method = collections.defaultdict(list)
    for record in records:
        records_by_method[record["table"], record["method"]].append(record)

    means = []
    for (table, method), method_records in records_by_method.items():
        labels = {"table": table, "method": method}
        labels |= {key: method_records[0].get(key) for key in ("pipeline", "max_frames")}
        for over, mean in _means_of_one_method(method_records, clip_counts):
            means.append({**labels, "over": over, **mean})
    return means


def _means_of_one_method(
    records: Sequence[Record], clip_counts: Mapping[str, int]
) -> list[tuple[str, Mean]]:
    """Returns one method's means, each with what it is over. `clip_counts` is by category."""
    by_category = {}
    for category, clip_count in clip_counts.items():
        in_category = [record for record in records if record["category"] == category]
        by_category[category] = _average(in_category, clip_count)
    means = list(by_category.items())
    means.append((ALL_CLIPS, _average(records, sum(clip_counts.values()))))
    if all(name in by_category and by_category[name]["scored"] for name in FIVE_CATEGORIES):
        five_means = [by_category[name] for name in FIVE_CATEGORIES]
        means.append((FIVE_CATEGORY_MEAN, _average_of_means(five_means)))
    return means


def _average(records: Sequence[Record], clip_count: int) -> Mean:
    """Averages the records that were scored, out of `clip_count` clips."""
    scored = [record for record in records if not has_failed(record)]
    values = _known_values(scored)
    counts = {"clips": clip_count, "scored": len(scored), "failed": len(records) - len(scored)}
    averages = {measure: statistics.fmean(known) for measure, known in values.items()}
    measured = {measure: len(known) for measure, known in values.items()}
    return {**counts, **averages, "measured": measured, "spread": _spreads(values)}


def _average_of_means(means: Sequence[Mean]) -> Mean:
    """Averages means with equal weights, however many clips each covers."""
    values = _known_values(means)
    counts = {key: sum(mean[key] for mean in means) for key in ("clips", "scored", "failed")}
    averages = {measure: statistics.fmean(known) for measure, known in values.items()}
    return {**counts, **averages, "measured": {}, "spread": _spreads(values)}


def _spreads(values: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Returns the sample standard deviation of each measure that has at least two values."""
    return {measure: statistics.stdev(known) for measure, known in values.items() if len(known) > 1}


def _known_values(rows: Sequence[Record | Mean]) -> dict[str, list[float]]:
    """Returns the values of each measure that any of the rows has."""
    values = {}
    for measure in _AVERAGED_MEASURES:
        known = [row[measure] for row in rows if row.get(measure) is not None]
        if known:
            values[measure] = known
    return values
