"""Vertex profiles, and the smoothing of them in chunks, which MeshFlow, DUT and Yu's method share.

A profile is the flow at a fixed vertex, summed over time. It stands in for a point's trajectory.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    camera_motion,
    measure_frames,
    split_shots,
    unseen_depth,
)
from ovs_jax.stabilizers.common.coordinates import (
    as_complex,
    as_pairs,
    as_warp,
    edge_points,
    mesh_indices,
    vertices,
)
from ovs_jax.types import FrameMotion, Model, Move, PairMotion

MESH_SHAPE = (16, 16)  # (rows, columns)
_MEDIAN_SIZE = 5  # The side of both median filters, in nodes and then in vertices.
_CHUNK_FRAMES = 96  # Not counting the margins, which are smoothed and then dropped.
_MOST_UNSEEN = 0.008  # The depth that no frame saw, as a share of the frame's shorter side.
_MOST_SQUASH = 0.035  # How much more one axis may be scaled than the other.
_EASED_SPAN = 0.1  # The share of the span that is left where the smoothing eases off fully.

# Maps the links into a chunk's frames, and the span in frames, to each vertex's displacement from
# output to input: (frames, rows, columns), complex, in analysis pixels.
ChunkSmoother = Callable[[list[PairMotion], float], np.ndarray]


def smooth_profiles(
    motions: Iterable[FrameMotion], canvas: Canvas, model: Model, smoother: ChunkSmoother
) -> Iterator[Move]:
    """Smooths each shot in overlapping chunks, and eases off where the result cannot be drawn.

    Args:
        motions: One for each frame.
        canvas: The canvas that the motions were measured on.
        model: The pipeline's settings.
        smoother: Smooths one chunk. All have the same length, so a jitted one compiles once.

    Yields:
        A move for each frame.
    """
    frames, frame_interval = measure_frames(motions, canvas, model.config, with_wobble=False)
    span = model.config.stabilizer.smoothing / frame_interval
    for shot in split_shots(frames):
        yield from _smooth_shot(shot, span, canvas, smoother)


def vertex_paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """Returns MeshFlow's vertex profiles: the median-filtered flow, summed over time.

    Args:
        links: The link into each frame.
        canvas: The canvas that the links were measured on.

    Returns:
        (frames, *MESH_SHAPE), complex, in analysis pixels.
    """
    local = np.stack([_median_at_vertices(flow) for flow in local_flows(links, canvas)])
    return np.cumsum(as_complex(local) + _camera_flows(links, MESH_SHAPE, canvas), 0)


def local_flows(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """Returns each link's forward flow, less the part that the camera's similarity explains.

    Args:
        links: The link into each frame.
        canvas: The canvas that the links were measured on.

    Returns:
        (frames, rows, columns, 2), in analysis pixels, on the grid's nodes inside the picture.
    """
    margin = canvas.pad // canvas.stride
    rows = canvas.height // canvas.stride
    columns = canvas.width // canvas.stride
    picture = np.s_[margin : margin + rows, margin : margin + columns]
    flows = np.stack([link.flows[0][picture] for link in links])
    return flows - as_pairs(_camera_flows(links, (rows, columns), canvas))


def _camera_flows(links: list[PairMotion], shape: tuple[int, ...], canvas: Canvas) -> np.ndarray:
    """Returns the complex flow (frames, *shape) of each link's similarity, on a mesh."""
    camera = camera_motion(links, canvas)
    linear = (camera.scale_rotation - 1)[:, None, None] * vertices(shape, canvas)
    return linear + camera.shift[:, None, None]


def _median_at_vertices(flow: np.ndarray) -> np.ndarray:
    """Reduces a flow to (*MESH_SHAPE, 2), with a median around each vertex and one over them."""
    filtered = cv2.medianBlur(flow, _MEDIAN_SIZE)
    mesh = cv2.resize(filtered, MESH_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return cv2.medianBlur(mesh, _MEDIAN_SIZE)


def _smooth_shot(
    shot: Iterator[FrameGeometry], span: float, canvas: Canvas, smoother: ChunkSmoother
) -> Iterator[Move]:
    """Yields a move for each frame of one shot, a chunk at a time."""
    margin = 16 * math.ceil(span / 4 + 1)  # Frames: at least four spans.
    frames: list[FrameGeometry] = []  # The chunk, and as much of its margins as the shot has.
    start = 0  # Where the chunk starts among `frames`.
    while True:
        stop = start + _CHUNK_FRAMES
        frames += itertools.islice(shot, stop + margin - len(frames))
        if len(frames) <= start:
            return
        before = margin - start
        after = stop + margin - len(frames)
        padded = smoother(_reflected_links(frames, before, after), span)
        displacements = padded[before : before + len(frames)]
        displacements, eased = _ease_off(displacements, frames, span, canvas)
        for index in range(start, min(stop, len(frames))):
            warp = as_warp(displacements[index], canvas)
            yield Move(warp, bool(eased[index]), frames[index].doubt)
        frames = frames[max(stop - margin, 0) :]
        start = min(stop, margin)


def _reflected_links(frames: list[FrameGeometry], before: int, after: int) -> list[PairMotion]:
    """Returns the links into the frames, and into `before` earlier and `after` later ones.

    Past the ends, the links repeat in reverse order. That is an odd reflection of the path, which
    keeps a pan going. The first frame's link may cross a cut, so it is used only if it is alone.
    """
    first_usable = min(len(frames) - 1, 1)
    usable = np.arange(first_usable, len(frames))
    order = np.pad(usable, (before + first_usable, after), "symmetric")
    return [frames[index].motion.link for index in order]


def _ease_off(
    displacements: np.ndarray, frames: list[FrameGeometry], span: float, canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """Gives up slow displacement where it would show what no frame saw, or squash the picture.

    Args:
        displacements: (frames, rows, columns), complex, in analysis pixels.
        frames: The geometry of the same frames.
        span: The smoothing, in frames.
        canvas: The canvas that the frames were measured on.

    Returns:
        The reduced displacements, and (frames,) whether over half of the slow part was given up.
    """
    slow_sigma = max(_EASED_SPAN * span, 0.5)
    slow = scipy.ndimage.gaussian_filter1d(displacements, slow_sigma, 0, mode="nearest")
    fillable = _fillable_share(displacements, slow, frames, canvas)
    kept = np.minimum(fillable, _unsquashed_share(slow, canvas))
    # Widen each dip before blurring it, so that it stays nearly as deep.
    sigma = max(span / 4, 1)
    kept = scipy.ndimage.minimum_filter1d(kept, 2 * round(1.5 * sigma) + 1)
    kept = scipy.ndimage.gaussian_filter1d(kept, sigma, mode="nearest")
    return displacements - (1 - kept)[:, None, None] * slow, kept < 0.5


def _fillable_share(
    displacements: np.ndarray, slow: np.ndarray, frames: list[FrameGeometry], canvas: Canvas
) -> np.ndarray:
    """Returns the largest share (frames,) of `slow` that shows little more unseen than any does."""
    edge = edge_points(canvas)
    shown = edge + _sample_meshes(displacements, edge, canvas)
    slow_at_edge = _sample_meshes(slow, edge, canvas)
    coverage = np.array([frame.coverage for frame in frames])
    given_up = np.linspace(0, 1, 11)
    depths = np.array(
        [unseen_depth(shown - share * slow_at_edge, coverage, canvas).max(1) for share in given_up]
    )  # (shares, frames)
    acceptable = depths <= depths.min(0) + _MOST_UNSEEN * min(canvas.size)
    return 1 - given_up[acceptable.argmax(0)]


def _unsquashed_share(slow: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the multiple (frames,) of `slow` that squashes the picture as much as is allowed.

    Profiles that drift apart squash it. In the linear fit a z + b conj(z), a is a similarity, and
    b scales one axis by 2 |b| more than the other.
    """
    points = vertices(slow.shape[1:], canvas).ravel()
    basis = np.stack([points, points.conj()], 1)
    _, anisotropy = np.linalg.pinv(basis) @ slow.reshape(len(slow), -1).T
    return _MOST_SQUASH / (2 * np.abs(anisotropy) + 1e-9)


def _sample_meshes(meshes: np.ndarray, points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Interpolates meshes (frames, rows, columns) at complex points, giving (frames, points)."""
    indices = mesh_indices(points, meshes.shape[1:], canvas.size)
    return np.array(
        [scipy.ndimage.map_coordinates(mesh, indices, order=1, mode="nearest") for mesh in meshes]
    )
