"""The geometry of each frame: the camera's motion into it, its wobble, coverage and doubt.

Wobble is the fast bending, from parallax and rolling shutter, that no similarity explains. Coverage
tells how far past the frame's edge the nearby frames saw. Points are complex, as in coordinates.py.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import scipy
from jax import Array

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.devices import to_host_async
from ovs_jax.runtime.ring_buffer import slide
from ovs_jax.stabilizers.common.coordinates import (
    as_complex,
    as_pairs,
    as_warp,
    frame_center,
    mesh_indices,
    vertices,
)
from ovs_jax.stabilizers.common.doubt import estimate_doubt
from ovs_jax.stabilizers.common.solver import CameraMotion
from ovs_jax.stabilizers.common.trajectories import FrameMeshes, measure_trajectories
from ovs_jax.types import FrameMotion, PairMotion

_INTERVAL_SAMPLES = 16  # The first frames, whose median interval is taken as the clip's.
_DEFAULT_INTERVAL = 1 / 30  # Seconds.
_SHORTEST_INTERVAL = 1e-3  # Seconds.
_WOBBLE_SIGMA = 0.1  # Seconds. Slower bending is taken as parallax, and left.
_USABLE_PAD = 0.9  # The share of the canvas's padding that a correction may show.


class FrameGeometry(NamedTuple):
    """One frame's motion, with two meshes over the padded canvas, in analysis pixels."""

    motion: FrameMotion
    wobble: np.ndarray  # (rows, columns), complex: from a point to its smoothed trajectory.
    coverage: np.ndarray  # (rows, columns): a point's depth inside the frame that sees it best.
    doubt: np.ndarray | None  # (rays, SAMPLES), from doubt.py. None if the motion has no detail.


def measure_frames(
    motions: Iterable[FrameMotion], canvas: Canvas, config: Config, *, with_wobble: bool = True
) -> tuple[Iterator[FrameGeometry], float]:
    """Measures each frame's wobble, coverage and doubt, by following points through nearby frames.

    Args:
        motions: One for each frame. The first few are read at once, and the rest as needed.
        canvas: The canvas that the motions were measured on.
        config: The pipeline's settings.
        with_wobble: If false, the wobble is left at zero, which saves time.

    Returns:
        The geometry of each frame, and the clip's usual interval between frames, in seconds.
    """
    motions = iter(motions)
    first_motions = list(itertools.islice(motions, _INTERVAL_SAMPLES))
    frame_interval = _median_interval(first_motions)
    motions, ring_motions = itertools.tee(itertools.chain(first_motions, motions))

    reach = config.synthesis.reach
    wobble_reach = min(_wobble_reach(frame_interval), reach) if with_wobble else 0
    sigma = np.float32(np.clip(config.stabilizer.smoothing / 2, 1e-6, _WOBBLE_SIGMA))
    spacing = canvas.mesh_spacing(config.stabilizer.cells)
    stiffness = config.stabilizer.stiffness

    def measure(ring: FrameMotion, center: np.int32) -> tuple[FrameMeshes, Array | None]:
        meshes = measure_trajectories(ring, center, sigma, canvas, wobble_reach, spacing, stiffness)
        return meshes, None if ring.detail is None else estimate_doubt(ring, center, canvas)

    on_device = itertools.starmap(measure, slide(ring_motions, reach))
    frames = (
        FrameGeometry(motion, as_complex(meshes.wobble), meshes.coverage, doubt)
        for (meshes, doubt), motion in zip(to_host_async(on_device), motions, strict=True)
    )
    return frames, frame_interval


def split_shots(frames: Iterable[FrameGeometry]) -> Iterator[Iterator[FrameGeometry]]:
    """Splits the frames at every cut. Each shot must be read before the next is asked for."""
    cuts = 0

    def shot_number(frame: FrameGeometry) -> int:
        nonlocal cuts
        if not frame.motion.link.connected:
            cuts += 1
        return cuts

    return (shot for _, shot in itertools.groupby(frames, shot_number))


def camera_motion(links: Iterable[PairMotion], canvas: Canvas) -> CameraMotion:
    """Returns the similarity of each link about the frame's centre, with every interval at 1."""
    links = list(links)
    forward = np.array([link.similarities[0] for link in links], np.float64)
    scale_rotation = as_complex(forward[:, :2, 0])
    shift = as_complex(forward[:, :2, 2]) + (scale_rotation - 1) * frame_center(canvas)
    connected = np.array([link.connected for link in links])
    return CameraMotion(scale_rotation, shift, np.ones(len(links)), connected)


def unseen_depth(points: np.ndarray, coverage: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns how far points lie beyond what any nearby frame saw.

    Args:
        points: (frames, points), complex.
        coverage: (frames, rows, columns), stacked from `FrameGeometry`.
        canvas: The canvas that the coverage lies over.

    Returns:
        (frames, points), in analysis pixels. It is 0 where the border can be filled.
    """
    row, column = mesh_indices(points, coverage.shape[1:], canvas.padded_size)
    frame = np.broadcast_to(np.arange(len(points))[:, None], row.shape)
    depth = scipy.ndimage.map_coordinates(coverage, [frame, row, column], order=1, mode="nearest")
    past_sides = np.abs(points.real) - canvas.width / 2
    past_top_or_bottom = np.abs(points.imag) - canvas.height / 2
    past_padding = np.maximum(past_sides, past_top_or_bottom) - _USABLE_PAD * canvas.pad
    return np.maximum(np.maximum(-depth, past_padding), 0)


def similarity_warp(
    wobble: np.ndarray, log_scale_rotation: complex, offset: complex, canvas: Canvas
) -> np.ndarray:
    """Returns the warp that applies one frame's `Correction` and removes its wobble.

    Args:
        wobble: (rows, columns), complex, from `FrameGeometry`.
        log_scale_rotation: The correction's log zoom, plus i times its roll in radians.
        offset: The correction's shift, in analysis pixels.
        canvas: The canvas that the wobble lies over.

    Returns:
        The `warp` of a `Move`, about as fine a mesh as the wobble's.
    """
    spacing = canvas.padded_size[1] // wobble.shape[1]
    shape = tuple(max(side // spacing, 2) for side in canvas.size)
    output = vertices(shape, canvas)
    shown = np.exp(log_scale_rotation) * output + offset
    row, column = np.array(mesh_indices(shown, wobble.shape, canvas.padded_size), np.float32)
    shown_wobble = cv2.remap(
        as_pairs(wobble), column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return as_warp(shown - as_complex(shown_wobble) - output, canvas)


def _median_interval(motions: list[FrameMotion]) -> float:
    """Returns the median time between these frames, in seconds."""
    intervals = [float(motion.interval) for motion in motions if motion.interval > 0]
    if not intervals:
        return _DEFAULT_INTERVAL
    return max(float(np.median(intervals)), _SHORTEST_INTERVAL)


def _wobble_reach(frame_interval: float) -> int:
    """Returns the frames in 2.5 σ, rounded up to eights so that frame rates share a compilation."""
    return 8 * math.ceil(2.5 * _WOBBLE_SIGMA / frame_interval / 8)
