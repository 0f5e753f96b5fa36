"""Everything that OpenCV measures of a pair of frames, before the jitted alignment takes over."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.motion import banding, cuts, homographies, keypoints
from ovs_jax.motion.dis import Gray, GridFlow, dense_flow, prepare_gray
from ovs_jax.types import Matches, View

_RETRY_BELOW = 0.4  # With a smaller share of inliers, tracking is tried again for a long jump.


class Features(NamedTuple):
    """One picture at the analysis size (H, W), ready to be matched."""

    view: View  # On the canvas's grid; the colours at its edge repeat outward.
    gray: Gray
    normalized: np.ndarray  # (H, W), 8-bit: the grey picture with its contrast normalised.
    points: np.ndarray  # (N, 2): its keypoints, as (x, y) in pixels.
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


class _Tracks(NamedTuple):
    """The keypoints that could be followed, and the similarity fitted to them."""

    points: np.ndarray  # (N, 2), in the reference.
    targets: np.ndarray  # (N, 2), in the neighbour.
    similarity: np.ndarray  # (3, 3)
    inliers: int  # How many of them follow the similarity.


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
        points=keypoints.detect(gray, config.coarse.keypoints, mask),
        band_axis=banding.suspected_axis(gray),
    )


def sparse_motion(reference: Features, neighbor: Features, config: Config) -> SparseMotion:
    """Tracks the reference's keypoints into its neighbour, and fits the camera and the planes."""
    points, targets, similarity, inliers = _track_camera(reference, neighbor)
    connected = cuts.well_tracked(inliers, len(reference.points))
    if not connected:
        connected = cuts.look_alike(reference.normalized, neighbor.normalized, similarity)

    has_coarse_stage = config.coarse.kind != "none"
    used = len(points) if inliers and has_coarse_stage else 0
    start = similarity if has_coarse_stage else np.eye(3)
    planes = 2 if config.coarse.kind == "mesh" else 1
    height, width = reference.normalized.shape
    matches = homographies.fit_planes(
        points[:used], targets[:used], start, (height, width), planes, config.coarse.keypoints
    )
    return SparseMotion(matches, similarity, connected)


def measure(
    reference: Features, neighbor: Features, canvas: Canvas, config: Config
) -> AlignerInput:
    """Measures a pair's sparse motion, and its dense flow if the pipeline takes that from DIS."""
    reference, neighbor = _remove_any_bands(reference, neighbor, config)
    matches, similarity, connected = sparse_motion(reference, neighbor, config)
    flow = None
    if config.fine.enabled and not config.fine.flow_network:
        flow = dense_flow(reference.gray, neighbor.gray, matches.homographies[0], canvas.stride)
    views = (reference.view, neighbor.view)
    similarities = np.stack([similarity, np.linalg.inv(similarity)], dtype=np.float32)
    return AlignerInput(views, PairMeasurements(matches, flow), similarities, np.array(connected))


def _to_grid(image: np.ndarray, canvas: Canvas, border_mode: int) -> np.ndarray:
    """Averages a picture over the canvas's cells and pads it, to float32 (rows, columns, C)."""
    columns = canvas.width // canvas.stride
    rows = canvas.height // canvas.stride
    margin = canvas.pad // canvas.stride
    cells = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    padded = cv2.copyMakeBorder(cells, margin, margin, margin, margin, border_mode)
    return np.atleast_3d(padded).astype(np.float32)


def _track_camera(reference: Features, neighbor: Features) -> _Tracks:
    """Tracks the keypoints from rest and, if too few agree, from the overall shift as well."""
    at_rest = np.zeros(2)
    tracks = _track_from(reference, neighbor, [at_rest])
    if tracks.inliers >= _RETRY_BELOW * len(reference.points):
        return tracks
    shift = keypoints.overall_shift(reference.normalized, neighbor.normalized)
    tracks = _track_from(reference, neighbor, [at_rest, shift])
    if tracks.inliers:
        return tracks
    # A sharp frame beside a blurred one defeats tracking, but not phase correlation.
    return tracks._replace(similarity=homographies.translation(shift))


def _track_from(reference: Features, neighbor: Features, shifts: list[np.ndarray]) -> _Tracks:
    """Tracks the keypoints from these guesses of their motion, and fits a similarity to them."""
    height, width = reference.normalized.shape
    points, targets = keypoints.track(
        reference.normalized, neighbor.normalized, reference.points, shifts
    )
    similarity, inliers = homographies.fit_similarity(points, targets, (height, width))
    return _Tracks(points, targets, similarity, inliers)


def _remove_any_bands(
    reference: Features, neighbor: Features, config: Config
) -> tuple[Features, Features]:
    """Returns a pair's features without a flickering lamp's bands, if it has some."""
    axis = neighbor.band_axis if reference.band_axis is None else reference.band_axis
    if axis is None:
        return reference, neighbor
    clean_reference = _without_bands(reference, axis, config)
    clean_neighbor = _without_bands(neighbor, axis, config)
    _, similarity, connected = sparse_motion(clean_reference, clean_neighbor, config)
    if connected and banding.is_banded(reference.gray.image, neighbor.gray.image, similarity, axis):
        return clean_reference, clean_neighbor
    return reference, neighbor


def _without_bands(features: Features, axis: int, config: Config) -> Features:
    """Recomputes the features that motion is measured on, with the lines' gains cancelled."""
    gray = banding.without_bands(features.gray.image, axis)
    mask = features.gray.mask
    return features._replace(
        gray=prepare_gray(gray, mask),
        normalized=keypoints.normalize_contrast(gray),
        points=keypoints.detect(gray, config.coarse.keypoints, mask),
    )
