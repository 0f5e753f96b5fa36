"""What the stabilisers know of each frame: the camera's step, the wobble, and how far the border can be filled."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.devices import to_host_async
from ovs_jax.runtime.ring_buffer import slide
from ovs_jax.stabilizers.common.solver import Motion
from ovs_jax.stabilizers.common.trajectories import survey
from ovs_jax.types import FrameMotion, PairMotion

_WOBBLE_SIGMA = 0.1  # Seconds. Slower bending is taken as parallax, and left.


class FrameGeometry(NamedTuple):
    """One frame, with points as complex numbers about its centre, in analysis pixels."""

    step: FrameMotion
    wobble: np.ndarray
    coverage: np.ndarray


def measure_frames(
    steps: Iterable[FrameMotion], canvas: Canvas, config: Config
) -> tuple[Iterator[FrameGeometry], float]:
    """Each frame's survey, and the clip's typical interval in seconds."""
    steps = iter(steps)
    first = list(itertools.islice(steps, 16))
    typical = max(
        float(np.median([float(step.interval) for step in first if step.interval > 0] or [1 / 30])),
        1e-3,
    )
    steps, own = itertools.tee(itertools.chain(first, steps))
    reach, sigma = (
        config.synthesis.reach,
        np.float32(max(min(config.stabilizer.smoothing / 2, _WOBBLE_SIGMA), 1e-6)),
    )
    near = min(
        8 * math.ceil(2.5 * _WOBBLE_SIGMA / typical / 8), reach
    )  # In eights, so that few rates compile anew.
    cell, stiffness = canvas.mesh_spacing(config.stabilizer.cells), config.stabilizer.stiffness
    surveys = to_host_async(
        survey(ring, slot, sigma, canvas, near, cell, stiffness)
        for ring, slot in slide(steps, reach)
    )
    frames = (
        FrameGeometry(step, as_complex(each.wobble), each.coverage)
        for each, step in zip(surveys, own, strict=True)
    )
    return frames, typical


def shots(frames: Iterable[FrameGeometry]) -> Iterator[Iterator[FrameGeometry]]:
    """The frames between one cut and the next."""
    cuts = 0

    def number(frame: FrameGeometry) -> int:
        nonlocal cuts
        cuts += not frame.step.link.connected
        return cuts

    return (shot for _, shot in itertools.groupby(frames, number))


def camera_motion(links: Iterable[PairMotion], canvas: Canvas) -> Motion:
    """The camera's step into each frame, as if they were evenly spaced."""
    matrices, connected = map(
        np.array, zip(*((link.similarities[0], link.connected) for link in links), strict=True)
    )
    a, b = (matrices[:, :2, column] @ (1, 1j) for column in (0, 2))
    return Motion(
        a,
        b + (a - 1) * complex(canvas.width - 1, canvas.height - 1) / 2,
        np.ones(len(a)),
        connected,
    )


def vertices(shape: tuple[int, ...], canvas: Canvas) -> np.ndarray:
    """Where a mesh's vertices lie."""
    ys, xs = (
        ((np.arange(count) + 0.5) / count - 0.5) * side
        for count, side in zip(shape, canvas.size, strict=False)
    )
    return xs + 1j * ys[:, None]


def rim(canvas: Canvas) -> np.ndarray:
    """Points around the frame's edge."""
    around = np.interp(
        np.arange(64) / 16, np.arange(5), np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
    )
    return (around.real * canvas.width + 1j * around.imag * canvas.height) / 2


def missing(shown: np.ndarray, coverage: np.ndarray, canvas: Canvas) -> np.ndarray:
    """How far each of the points `shown` (frames, points) lies beyond what any frame saw."""
    row, column = _cells(shown, coverage.shape[1:], canvas)
    frame = np.broadcast_to(np.arange(len(shown))[:, None], row.shape)
    depth = scipy.ndimage.map_coordinates(coverage, [frame, row, column], order=1, mode="nearest")
    outside = np.maximum(
        np.abs(shown.real) - canvas.width / 2, np.abs(shown.imag) - canvas.height / 2
    )
    return np.maximum(np.maximum(-depth, outside - 0.9 * canvas.pad), 0)


def similarity_warp(
    wobble: np.ndarray, log_scale_rotation: complex, e: complex, canvas: Canvas
) -> np.ndarray:
    """The warp of the correction (g, e), with the frame's wobble taken out."""
    cell = canvas.padded_size[1] // wobble.shape[1]
    output = vertices(tuple(max(side // cell, 2) for side in canvas.size), canvas)
    shown = np.exp(log_scale_rotation) * output + e
    row, column = (each.astype(np.float32) for each in _cells(shown, wobble.shape, canvas))
    wobble = as_complex(
        cv2.remap(as_pairs(wobble), column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    )
    return as_warp(shown - wobble - output, canvas)


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Complex numbers as (..., 2)."""
    return np.stack([points.real, points.imag], -1, dtype=np.float32)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    """The inverse of `as_pairs`."""
    return pairs[..., 0] + 1j * pairs[..., 1]


def as_warp(moves: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Complex moves as a warp."""
    return np.stack([moves.real / canvas.width, moves.imag / canvas.height], -1, dtype=np.float32)


def _cells(
    points: np.ndarray, shape: tuple[int, ...], canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """The (row, column) of points in a mesh of `shape` over the padded canvas."""
    height, width = canvas.padded_size
    return (points.imag / height + 0.5) * shape[0] - 0.5, (points.real / width + 0.5) * shape[
        1
    ] - 0.5
