"""A stabiliser that holds each shot on one view, as a tripod would."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    camera_motion,
    measure_frames,
    similarity_warp,
    split_shots,
)
from ovs_jax.types import FrameMotion, Model, Move

_SETTLING_FRAMES = 300  # The view that is held is the mean of a shot's first frames.
# A camera that strays further than this drags the view along. It limits the shift, as a share of
# the frame's shorter side, and also the log of the zoom and the roll in radians, taken together.
_MOST_CORRECTION = 0.25


class _HeldView(NamedTuple):
    """Where the held view lies in one frame, which is that frame's `Correction`."""

    log_scale_rotation: complex
    offset: complex


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame, which undoes the camera's motion since the shot began."""
    frames, _ = measure_frames(motions, canvas, model.config)
    for shot in split_shots(frames):
        first_frames = list(itertools.islice(shot, _SETTLING_FRAMES))
        view = _mean_view(first_frames, canvas)
        for frame in itertools.chain(first_frames, shot):
            view = _advance(view, frame, canvas)
            view, dragged = _limit(view, canvas)
            warp = similarity_warp(frame.wobble, view.log_scale_rotation, view.offset, canvas)
            yield Move(warp, dragged)


def _mean_view(frames: list[FrameGeometry], canvas: Canvas) -> _HeldView:
    """Returns the mean of the frames' views, as it lies in the first frame."""
    first_view = _HeldView(0, 0)
    views = []
    for frame in frames:
        first_view = _advance(first_view, frame, canvas)
        views.append(first_view)
    # These place the first frame in each of the others, so it is their inverses that are averaged.
    log_scale_rotation, offset = np.array(views).T
    inverse_offset = -offset * np.exp(-log_scale_rotation)
    return _HeldView(-log_scale_rotation.mean(), inverse_offset.mean())


def _advance(view: _HeldView, frame: FrameGeometry, canvas: Canvas) -> _HeldView:
    """Returns where a view lies in `frame`, given where it lay in the frame before."""
    camera = camera_motion([frame.motion.link], canvas)
    scale_rotation = camera.scale_rotation[0]
    offset = scale_rotation * view.offset + camera.shift[0]
    return _HeldView(view.log_scale_rotation + np.log(scale_rotation), offset)


def _limit(view: _HeldView, canvas: Canvas) -> tuple[_HeldView, bool]:
    """Returns the view drawn back to within `_MOST_CORRECTION`, and whether that changed it."""
    turn_excess = max(abs(view.log_scale_rotation) / _MOST_CORRECTION, 1)
    shift_excess = max(abs(view.offset) / (_MOST_CORRECTION * min(canvas.size)), 1)
    limited = _HeldView(view.log_scale_rotation / turn_excess, view.offset / shift_excess)
    return limited, max(turn_excess, shift_excess) > 1
