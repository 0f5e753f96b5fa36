"""Everything that OpenCV measures of a pair of frames, before the jitted alignment takes over."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.motion import banding, cuts, homographies, keypoints
from ovs_jax.motion.background import History, find_background, subject_cells
from ovs_jax.motion.dis import Gray, GridFlow, dense_flow, prepare_gray
from ovs_jax.types import Matches, View

_RETRY_BELOW = 0.4  # With a smaller share of inliers, tracking is tried again for a long jump.


class Features(NamedTuple):
    """One picture at the analysis size (H, W), ready to be matched."""

    view: View  # On the canvas's grid; the colours at its edge repeat outward.
    gray: Gray
    normalized: np.ndarray  # (H, W), 8-bit: the grey picture with its contrast normalised.
    corners: keypoints.Corners
    band_axis: int | None  # The axis along which it may have the bands of a flickering lamp.


class SparseMotion(NamedTuple):
    """The motion of a reference frame's keypoints to its neighbour."""

    matches: Matches
    similarity: np.ndarray  # (3, 3): the camera's motion.
    connected: bool  # False across a cut.


class PairMeasurements(NamedTuple):
    """What the aligner is given besides the pictures."""

    matches: Matches
    flow: GridFlow | None  # None where the fine stage is off or has a flow network.


class AlignerInput(NamedTuple):
    """A pair of frames, ready for the aligner."""

    views: tuple[View, View]  # The reference, and its neighbour.
    measurements: PairMeasurements
    similarities: np.ndarray  # (2, 3, 3): the camera's motion to the neighbour, and back.
    connected: np.ndarray  # (): False across a cut.


class TrackedPair(NamedTuple):
    """A pair of frames, the reference's tracked keypoints, and the camera's motion."""

    reference: Features
    neighbor: Features
    tracks: keypoints.Tracks
    similarity: np.ndarray  # (3, 3)
    inliers: int  # How many strong keypoints followed the first fit of it.
    connected: bool  # False across a cut.
    is_banded: bool = False  # If so, both frames' features are without the bands.
    # (N,): which tracks lie on the background, if a large subject misled the first fit.
    background: np.ndarray | None = None
    subject: np.ndarray | None = None  # Then also (H / stride, W / stride): that subject's cells.


def extract_features(
    rgb: np.ndarray,
    canvas: Canvas,
    config: Config,
    mask: np.ndarray | None = None,
    usable: np.ndarray | None = None,
) -> Features:
    """Computes what matching needs of one picture.

    Args:
        rgb: (H, W, 3), 8-bit, of the canvas's size.
        canvas: The canvas that the view is laid on.
        config: The pipeline's settings.
        mask: (H, W), 8-bit: 1 on the real pixels. By default all are.
        usable: (H, W), 8-bit: 1 where motion may be measured. By default, on all real pixels.
    """
    if mask is None:
        mask = np.ones(canvas.size, np.uint8)
    grid_image = _to_grid(rgb, canvas, cv2.BORDER_REPLICATE) / 255
    grid_mask = _to_grid(mask, canvas, cv2.BORDER_CONSTANT)
    if usable is not None:
        mask = mask & usable
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return Features(
        view=View(grid_image, grid_mask),  # type: ignore[arg-type]
        gray=prepare_gray(gray, mask),
        normalized=keypoints.normalize_contrast(gray),
        corners=keypoints.find_corners(gray, config.coarse.keypoints, mask),
        band_axis=banding.suspected_axis(gray),
    )


def sparse_motion(reference: Features, neighbor: Features, config: Config) -> SparseMotion:
    """Tracks the reference's keypoints into its neighbour, and fits the camera and the planes."""
    pair = _track_camera(reference, neighbor)
    return SparseMotion(_fit_planes(pair, config), pair.similarity, pair.connected)


def measure(
    reference: Features, neighbor: Features, canvas: Canvas, config: Config
) -> AlignerInput:
    """Measures a pair on its own. A clip's pairs go through `follow_background` in between."""
    return measure_tracked(track_pair(reference, neighbor, config), canvas, config)


def track_pair(reference: Features, neighbor: Features, config: Config) -> TrackedPair:
    """Tracks a pair and fits the camera, without a flickering lamp's bands if it has some."""
    axis = neighbor.band_axis if reference.band_axis is None else reference.band_axis
    if axis is not None:
        clean_reference = _without_bands(reference, axis, config)
        clean_neighbor = _without_bands(neighbor, axis, config)
        clean = _track_camera(clean_reference, clean_neighbor)
        pictures = (reference.gray.image, neighbor.gray.image)
        if clean.connected and banding.is_banded(*pictures, clean.similarity, axis):
            return clean._replace(is_banded=True)
    return _track_camera(reference, neighbor)


def follow_background(pairs: Iterable[TrackedPair], canvas: Canvas) -> Iterator[TrackedPair]:
    """Yields a clip's pairs, with the camera's motion mended where a large subject misled it."""
    history: History | None = None
    for pair in pairs:
        if pair.connected:
            background, history = find_background(pair.tracks, pair.similarity, history)
        else:
            background = history = None
        if background is None:
            yield pair
            continue
        similarity, inliers = background
        subject = subject_cells(pair.tracks.points, inliers, canvas)
        yield pair._replace(similarity=similarity, background=inliers, subject=subject)


def measure_tracked(pair: TrackedPair, canvas: Canvas, config: Config) -> AlignerInput:
    """Fits a pair's planes, and measures its dense flow if the pipeline takes that from DIS."""
    reference, neighbor = pair.reference, pair.neighbor
    matches = _fit_planes(pair, config)
    flow = None
    if config.fine.enabled and not config.fine.flow_network:
        on_plane = None
        if pair.subject is not None and config.coarse.kind != "none":
            on_plane = ~pair.subject
        dominant = matches.homographies[0]
        flow = dense_flow(reference.gray, neighbor.gray, dominant, canvas.stride, on_plane)
    views = (reference.view, neighbor.view)
    similarities = np.stack([pair.similarity, np.linalg.inv(pair.similarity)], dtype=np.float32)
    connected = np.array(pair.connected)
    return AlignerInput(views, PairMeasurements(matches, flow), similarities, connected)


def _fit_planes(pair: TrackedPair, config: Config) -> Matches:
    """Fits the coarse stage's planes to the strong keypoints, and to any known background."""
    has_coarse_stage = config.coarse.kind != "none"
    used = keypoints.is_strong(pair.tracks) & bool(pair.inliers and has_coarse_stage)
    background = None
    if pair.background is not None and has_coarse_stage:
        used = used | pair.background
        background = pair.background[used]
    points, targets, _ = pair.tracks.where(used)
    start = pair.similarity if has_coarse_stage else np.eye(3)
    planes = 2 if config.coarse.kind == "mesh" else 1
    height, width = pair.reference.normalized.shape
    slots = config.coarse.keypoints
    return homographies.fit_planes(
        points, targets, start, (height, width), planes, slots, background
    )


def _to_grid(image: np.ndarray, canvas: Canvas, border_mode: int) -> np.ndarray:
    """Averages a picture over the canvas's cells and pads it, to float32 (rows, columns, C)."""
    columns = canvas.width // canvas.stride
    rows = canvas.height // canvas.stride
    margin = canvas.pad // canvas.stride
    cells = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(cells, margin, margin, margin, margin, border_mode)
    return np.atleast_3d(padded).astype(np.float32)


def _track_camera(reference: Features, neighbor: Features) -> TrackedPair:
    """Tracks the keypoints from rest and, if too few agree, from the overall shift as well."""
    height, width = reference.normalized.shape
    detected = int(keypoints.is_strong(reference.corners).sum())

    def track_from(*shifts: np.ndarray) -> tuple[keypoints.Tracks, np.ndarray, int]:
        """Tracks from these guesses of the motion, and fits a similarity to the strong corners."""
        tracks = keypoints.track(
            reference.normalized, neighbor.normalized, reference.corners, shifts
        )
        points, targets, _ = tracks.where(keypoints.is_strong(tracks))
        return tracks, *homographies.fit_similarity(points, targets, (height, width))

    at_rest = np.zeros(2)
    tracks, similarity, inliers = track_from(at_rest)
    if inliers < _RETRY_BELOW * detected:
        shift = keypoints.overall_shift(reference.normalized, neighbor.normalized)
        tracks, similarity, inliers = track_from(at_rest, shift)
        if not inliers:
            # A sharp frame beside a blurred one defeats tracking, but not phase correlation.
            similarity = homographies.translation(shift)
    connected = cuts.well_tracked(inliers, detected)
    if not connected:
        connected = cuts.look_alike(reference.normalized, neighbor.normalized, similarity)
    return TrackedPair(reference, neighbor, tracks, similarity, inliers, connected)


def _without_bands(features: Features, axis: int, config: Config) -> Features:
    """Recomputes the features that motion is measured on, with the lines' gains cancelled."""
    gray = banding.without_bands(features.gray.image, axis)
    mask = features.gray.mask
    return features._replace(
        gray=prepare_gray(gray, mask),
        normalized=keypoints.normalize_contrast(gray),
        corners=keypoints.find_corners(gray, config.coarse.keypoints, mask),
    )
