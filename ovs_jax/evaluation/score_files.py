"""Scores one video file against another."""

import logging
from pathlib import Path

from ovs_jax.errors import InputError
from ovs_jax.metrics.scores import WIDTH, Scores, score
from ovs_jax.video.source import Source, open_source

_LOG = logging.getLogger(__name__)


def score_videos(original: Path, result: Path) -> Scores:
    """The measures of `result`, over the frames that both files have."""
    sources = open_source(original), open_source(result)
    scores = score(*(source.rgb(max_width=WIDTH) for source in sources))
    for source in sources:
        require_whole(source)
    if scores["unpaired"]:
        _LOG.warning(
            "the videos differ in length by %d frames; the first %d are scored",
            scores["unpaired"],
            scores["frames"],
        )
    return scores


def require_whole(source: Source) -> None:
    """Refuse a file in which reading met damage: frames after a lost one would be held against the wrong ones."""
    if damage := source.damage():
        raise InputError(f"{source.path}: {damage}")
