"""Scores one video file against another."""

import logging
from pathlib import Path

from ovs_jax.errors import InputError
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.metrics.scores import Scores, score
from ovs_jax.video.source import Source, open_source

_LOG = logging.getLogger(__name__)


def score_videos(original: Path, result: Path) -> Scores:
    """Scores the video `result` against `original`, over the frames that both have."""
    original_source = open_source(original)
    result_source = open_source(result)
    scores = score(original_source.rgb(max_width=WIDTH), result_source.rgb(max_width=WIDTH))
    require_undamaged(original_source)
    require_undamaged(result_source)
    if scores["unpaired"]:
        message = "the videos differ in length by %d frames; the first %d are scored"
        _LOG.warning(message, scores["unpaired"], scores["frames"])
    return scores


def require_undamaged(source: Source) -> None:
    """Refuses a video if reading it met damage, since a lost frame mispairs all later ones."""
    if damage := source.damage():
        raise InputError(f"{source.path}: {damage}")
