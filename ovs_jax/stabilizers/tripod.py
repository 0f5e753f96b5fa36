"""A stabiliser that holds each shot on one view, as a tripod would."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.coordinates import as_warp, vertices
from ovs_jax.stabilizers.common.registration import Registered, bend_at, register
from ovs_jax.types import FrameMotion, Hold, Model, Move

_SETTLING_FRAMES = 300  # The view that is held is the mean of a shot's first frames.
# A camera that strays further than this drags the view along. It limits the shift, as a share of
# the frame's shorter side, and also the log of the zoom and the roll in radians, taken together.
_MOST_CORRECTION = 0.25
_MOST_DRAG = 0.25  # Likewise. A view that has been dragged further starts a new `Hold`.
_RELAXATION = 0.97  # The share of a view's bend that is left after each frame that drags it.


class _HeldView(NamedTuple):
    """Where a view lies in one frame, before that frame's own bend."""

    log_scale_rotation: complex
    offset: complex
    bend: np.ndarray  # (rows, columns), complex: added first, to each vertex of the output.


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame, which undoes the camera's motion since the shot began."""
    for _, shot in itertools.groupby(register(motions, canvas), operator.attrgetter("shot")):
        first_frames = list(itertools.islice(shot, _SETTLING_FRAMES))
        view = _mean_view(first_frames, canvas)
        held = None  # The view as it was before any dragging.
        for frame in itertools.chain(first_frames, shot):
            view, dragged = _limit(_advance(view, frame, canvas), canvas)
            if held is not None:
                held = _advance(held, frame, canvas)
            is_new = held is None or _is_dragged_away(view, held, canvas)
            held = view if held is None or is_new else held
            hold = Hold(_warp(held, frame, canvas), is_new)
            yield Move(_warp(view, frame, canvas), dragged, hold=hold)


def _mean_view(frames: list[Registered], canvas: Canvas) -> _HeldView:
    """Returns the mean of the frames' views, as it lies in the first frame."""
    output = _output_vertices(canvas)
    first_view = _HeldView(0, 0, np.zeros_like(output))
    views = []
    for frame in frames:
        first_view = _advance(first_view, frame, canvas)
        views.append((first_view.log_scale_rotation, first_view.offset))
    # These place the first frame in each of the others, so it is their inverses that are averaged.
    log_scale_rotation, offset = np.array(views).T
    inverse_offset = -offset * np.exp(-log_scale_rotation)
    mean_bend = bend_at(np.mean([frame.bend for frame in frames], axis=0), output, canvas)
    return _HeldView(-log_scale_rotation.mean(), inverse_offset.mean(), -mean_bend)


def _advance(view: _HeldView, frame: Registered, canvas: Canvas) -> _HeldView:
    """Returns where a view lies in `frame`, given where it lay in the frame before."""
    offset = frame.scale_rotation * view.offset + frame.shift
    view = _HeldView(view.log_scale_rotation + np.log(frame.scale_rotation), offset, view.bend)
    if frame.dropped_bend is None:
        return view
    # The view takes over the bend that the frames no longer have, so the picture does not jump.
    dropped = bend_at(frame.dropped_bend, _shown(view, canvas), canvas)
    return view._replace(bend=view.bend + dropped * np.exp(-view.log_scale_rotation))


def _limit(view: _HeldView, canvas: Canvas) -> tuple[_HeldView, bool]:
    """Returns the view drawn back to within `_MOST_CORRECTION`, and whether that changed it."""
    turn_excess = max(abs(view.log_scale_rotation) / _MOST_CORRECTION, 1)
    shift_excess = max(abs(view.offset) / (_MOST_CORRECTION * min(canvas.size)), 1)
    if max(turn_excess, shift_excess) == 1:
        return view, False
    log_scale_rotation = view.log_scale_rotation / turn_excess
    return _HeldView(log_scale_rotation, view.offset / shift_excess, _RELAXATION * view.bend), True


def _is_dragged_away(view: _HeldView, held: _HeldView, canvas: Canvas) -> bool:
    """Tells whether a view has moved more than `_MOST_DRAG` from where it was held."""
    turn = abs(view.log_scale_rotation - held.log_scale_rotation)
    shift = abs(view.offset - held.offset) / min(canvas.size)
    return max(turn, shift) > _MOST_DRAG


def _warp(view: _HeldView, frame: Registered, canvas: Canvas) -> np.ndarray:
    """Returns the warp (rows, columns, 2) that shows a view of a frame, as in `Move.warp`."""
    shown = _shown(view, canvas)
    return as_warp(shown + bend_at(frame.bend, shown, canvas) - _output_vertices(canvas), canvas)


def _shown(view: _HeldView, canvas: Canvas) -> np.ndarray:
    """Returns the complex points (rows, columns) that a view puts the output's vertices at."""
    return np.exp(view.log_scale_rotation) * (_output_vertices(canvas) + view.bend) + view.offset


def _output_vertices(canvas: Canvas) -> np.ndarray:
    """Returns the complex vertices (rows, columns) of a warp's mesh."""
    return vertices(tuple(max(side // canvas.mesh_spacing(), 2) for side in canvas.size), canvas)
