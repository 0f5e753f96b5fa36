"""What MeshFlow, DUT and Yu's method share: each vertex's motion summed over time, smoothed a stretch at a time."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    as_complex,
    as_pairs,
    as_warp,
    camera_motion,
    measure_frames,
    missing,
    rim,
    shots,
    vertices,
)
from ovs_jax.types import FrameMotion, Model, Move, PairMotion

MESH = (16, 16)
_KEEP = 96  # Frames of each stretch, besides its margins.
_UNSEEN = (
    0.008  # How deep the part that no frame saw may be, as a share of the frame's shorter side.
)
_SQUASH = 0.035  # How much more one axis may be scaled than the other.
_GENTLE = 0.1  # Of the smoothing: what is left of it where the border could not be filled.

# From the links into a stretch of frames and the smoothing in frames, to each vertex's move from output to input:
# (frames, rows, columns), complex, in analysis pixels.
Smoother = Callable[[list[PairMotion], float], np.ndarray]


def smooth_profiles(
    steps: Iterable[FrameMotion], canvas: Canvas, model: Model, smoother: Smoother
) -> Iterator[Move]:
    """A warp for each step. Every stretch has one length, so a jitted smoother compiles once."""
    frames, typical = measure_frames(steps, canvas, model.config)
    span = model.config.stabilizer.smoothing / typical
    margin = 16 * math.ceil(span / 4 + 1)
    for shot in shots(frames):
        held: list[FrameGeometry] = []
        start = 0
        while (held := held + list(itertools.islice(shot, start + _KEEP + margin - len(held))))[
            start:
        ]:
            # Past a shot's ends its steps are repeated backwards: an odd reflection of the path, which keeps a pan.
            lacking = (margin - start + 1, start + _KEEP + margin - len(held))
            order = np.pad(np.arange(min(len(held) - 1, 1), len(held)), lacking, "symmetric")[
                : _KEEP + 2 * margin
            ]
            moves = smoother([held[index].step.link for index in order], span)[margin - start :][
                : len(held)
            ]
            moves, eased = _ease(moves, held, span, canvas)
            for t in range(start, min(start + _KEEP, len(held))):
                yield Move(as_warp(moves[t], canvas), bool(eased[t]))
            held, start = held[max(start + _KEEP - margin, 0) :], min(start + _KEEP, margin)


def camera_steps(links: list[PairMotion], shape: tuple[int, ...], canvas: Canvas) -> np.ndarray:
    """How the camera's similarity moves each vertex into each frame."""
    a, b, *_ = camera_motion(links, canvas)
    return (a - 1)[:, None, None] * vertices(shape, canvas) + b[:, None, None]


def local_flows(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """What the similarity leaves of each link's flow, on the nodes inside the picture: (frames, rows, columns, 2)."""
    margin, (rows, columns) = (
        canvas.pad // canvas.stride,
        (side // canvas.stride for side in canvas.size),
    )
    flows = np.stack([link.flows[0, margin:, margin:][:rows, :columns] for link in links])
    return flows - as_pairs(camera_steps(links, (rows, columns), canvas))


def vertex_paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """MeshFlow's vertex profiles: the flow's median around each vertex, then over vertices, summed over time."""
    local = [
        cv2.medianBlur(
            cv2.resize(cv2.medianBlur(flow, 5), MESH[::-1], interpolation=cv2.INTER_AREA), 5
        )
        for flow in local_flows(links, canvas)
    ]
    return np.cumsum(as_complex(np.stack(local)) + camera_steps(links, MESH, canvas), 0)


def _ease(
    moves: np.ndarray, frames: list[FrameGeometry], span: float, canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """Give up the slow part of the moves, as far as is needed to stay within what some frame saw, and in shape."""
    slow, edge = (
        scipy.ndimage.gaussian_filter1d(moves, max(_GENTLE * span, 0.5), 0, mode="nearest"),
        rim(canvas),
    )
    rows, columns = moves.shape[1:]
    at = (
        (edge.imag / canvas.height + 0.5) * rows - 0.5,
        (edge.real / canvas.width + 0.5) * columns - 0.5,
    )
    whole, part = (
        np.array(
            [scipy.ndimage.map_coordinates(each, at, order=1, mode="nearest") for each in field]
        )
        for field in (moves, slow)
    )
    coverage, levels = np.array([frame.coverage for frame in frames]), np.linspace(0, 1, 11)
    depth = np.array(
        [missing(edge + whole - given * part, coverage, canvas).max(1) for given in levels]
    )
    kept = 1 - levels[np.argmax(depth <= depth.min(0) + _UNSEEN * min(canvas.size), 0)]
    # The part of a linear fit that no similarity has: paths that drift apart squash the picture.
    points = vertices(moves.shape[1:], canvas).ravel()
    fit = np.linalg.pinv(np.stack([points, points.conj()], 1)) @ slow.reshape(len(slow), -1).T
    kept = np.minimum(kept, _SQUASH / (2 * np.abs(fit[1]) + 1e-9))
    width = max(span / 4, 1)
    kept = scipy.ndimage.gaussian_filter1d(
        scipy.ndimage.minimum_filter1d(kept, 2 * round(1.5 * width) + 1), width, mode="nearest"
    )
    return moves - (1 - kept)[:, None, None] * slow, kept < 0.5
