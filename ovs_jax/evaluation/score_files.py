"""Scores one video file against another."""

import logging
from functools import partial
from pathlib import Path

from ovs_jax.errors import InputError
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.metrics.scores import Scores, score
from ovs_jax.metrics.timing import match_in_time
from ovs_jax.video.source import Source, open_source

_LOG = logging.getLogger(__name__)


def score_videos(original: Path, result: Path) -> Scores:
    """Scores the video `result` against `original`, over the frames that both have."""
    original_source = open_source(original)
    result_source = open_source(result)
    read_originals = partial(original_source.rgb, max_width=WIDTH)
    read_results = partial(result_source.rgb, max_width=WIDTH)
    timing = match_in_time(read_originals, read_results())
    scores = score(read_originals(), read_results(), timing)
    require_undamaged(original_source)
    require_undamaged(result_source)
    if scores["unpaired"]:
        message = "%d frames are in only one of the videos; the %d that match in time are scored"
        _LOG.warning(message, scores["unpaired"], scores["frames"])
    return scores


def require_undamaged(source: Source) -> None:
    """Refuses a video if reading it met damage, since broken frames would count as its own."""
    if damage := source.damage():
        raise InputError(f"{source.path}: {damage}")
