"""Holds each shot on one view, as a tripod would."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from ovs_jax.stabilizers.surveyed import Surveyed, camera_motion, shots, similarity_warp, survey_all
from ovs_jax.types import Canvas, Model, Move, Step

_SETTLING = 300  # Frames, whose mean view is the one held.
_MOST = 0.25  # Of the frame's shorter side, of its size, and in radians. A camera that strays further drags the view.


def tripod(steps: Iterable[Step], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step, which undoes all of the camera's motion since the shot began."""
    for shot in shots(survey_all(steps, canvas, model.config)[0]):
        first = list(itertools.islice(shot, _SETTLING))
        views = np.array([(log_g, e) for _, log_g, e, _ in _follow(first, 0, 0, np.inf, canvas)])
        start = (-views[:, 0].mean(), -(views[:, 1] * np.exp(-views[:, 0])).mean())
        for frame, log_g, e, dragged in _follow(itertools.chain(first, shot), *start, _MOST, canvas):
            yield Move(similarity_warp(frame.wobble, log_g, e, canvas), dragged)


def _follow(
    frames: Iterable[Surveyed], log_g: complex, e: complex, most: float, canvas: Canvas
) -> Iterator[tuple[Surveyed, complex, complex, bool]]:
    """The correction that keeps showing what (g, e) shows of the first frame, and whether `most` held it back."""
    for frame in frames:
        (a,), (b,), *_ = camera_motion([frame.step.link], canvas)
        log_g, e = log_g + np.log(a), a * e + b
        turned, strayed = max(abs(log_g) / most, 1), max(abs(e) / (most * min(canvas.size)), 1)
        log_g, e = log_g / turned, e / strayed
        yield frame, log_g, e, max(turned, strayed) > 1
