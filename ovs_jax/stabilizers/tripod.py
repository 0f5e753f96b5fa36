"""Holds each shot on one view, as a tripod would."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    camera_motion,
    measure_frames,
    shots,
    similarity_warp,
)
from ovs_jax.types import FrameMotion, Model, Move

_SETTLING = 300  # Frames, whose mean view is the one held.
_MOST = 0.25  # Of the frame's shorter side, of its size, and in radians. A camera that strays further drags the view.


def tripod(steps: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step, which undoes all of the camera's motion since the shot began."""
    for shot in shots(measure_frames(steps, canvas, model.config)[0]):
        first = list(itertools.islice(shot, _SETTLING))
        views = np.array(
            [
                (log_scale_rotation, e)
                for _, log_scale_rotation, e, _ in _follow(first, 0, 0, np.inf, canvas)
            ]
        )
        start = (-views[:, 0].mean(), -(views[:, 1] * np.exp(-views[:, 0])).mean())
        for frame, log_scale_rotation, e, dragged in _follow(
            itertools.chain(first, shot), *start, _MOST, canvas
        ):
            yield Move(similarity_warp(frame.wobble, log_scale_rotation, e, canvas), dragged)


def _follow(
    frames: Iterable[FrameGeometry],
    log_scale_rotation: complex,
    e: complex,
    most: float,
    canvas: Canvas,
) -> Iterator[tuple[FrameGeometry, complex, complex, bool]]:
    """The correction that keeps showing what (g, e) shows of the first frame, and whether `most` held it back."""
    for frame in frames:
        (a,), (b,), *_ = camera_motion([frame.step.link], canvas)
        log_scale_rotation, e = log_scale_rotation + np.log(a), a * e + b
        turned, strayed = (
            max(abs(log_scale_rotation) / most, 1),
            max(abs(e) / (most * min(canvas.size)), 1),
        )
        log_scale_rotation, e = log_scale_rotation / turned, e / strayed
        yield frame, log_scale_rotation, e, max(turned, strayed) > 1
