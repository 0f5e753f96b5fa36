"""Finds what another stabiliser did to a clip: which frames it kept, and how it warped them."""

import dataclasses
import logging
from collections.abc import Iterator

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.frames import Clip
from ovs_jax.metrics.timing import match_in_time, take_frames
from ovs_jax.pipeline.exchange import upright_gray
from ovs_jax.runtime.streams import prefetch
from ovs_jax.warps import recover

_LOG = logging.getLogger(__name__)
_LEAST_SIDE = 32  # Pixels.
_MAX_UNPAIRED_SHARE = 0.3  # Of the stabilised frames.


def find_shown_frames(clip: Clip, stabilized: Clip) -> np.ndarray:
    """Returns the index in `clip` of each frame of another program's result for it.

    Raises:
        InputError: If much of the result lies before the clip's start or after its end.
    """
    timing = match_in_time(lambda: _grays(clip, like=clip), _grays(stabilized, like=clip))
    unpaired = np.count_nonzero(~timing.paired)
    overhang = f"{unpaired} of the {len(timing.paired)} stabilised frames lie past the original"
    if unpaired > _MAX_UNPAIRED_SHARE * len(timing.paired):
        raise InputError(f"the videos do not correspond: {overhang}")
    if unpaired:
        _LOG.warning("%s; they are drawn from its first or last frame", overhang)
    return timing.indices


def with_frames(clip: Clip, indices: np.ndarray) -> Clip:
    """Returns the clip of the frames at `indices`, which never decrease."""
    return dataclasses.replace(clip, frames=lambda: take_frames(clip.frames(), indices))


def recover_warps(clip: Clip, stabilized: Clip) -> np.ndarray:
    """Returns upright meshes (T, rows, columns, 2) that give `clip` the path of its result.

    The two must have the same frames. The result's zoom is left out.
    """
    return recover.recover(_grays(clip, like=clip), _grays(stabilized, like=clip))


def _grays(video: Clip, like: Clip) -> Iterator[np.ndarray]:
    """Yields a video's frames upright, grey and small, in the shape of those of `like`."""
    height, width = like.shown_size
    scale = min((recover.AREA / (height * width)) ** 0.5, 1)
    height, width = (max(round(side * scale), _LEAST_SIDE) for side in (height, width))
    yield from prefetch(upright_gray(frame, video, (height, width)) for frame in video.frames())
