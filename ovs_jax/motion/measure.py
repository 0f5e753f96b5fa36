"""Everything that OpenCV measures of a pair of frames, before the jitted alignment takes over."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.motion import banding, cuts, homographies, keypoints
from ovs_jax.motion.dis import Gray, GridFlow, dense_flow, prepare_gray
from ovs_jax.types import Matches, View


class Features(NamedTuple):
    """One picture at the analysis size, ready to be matched."""

    view: View  # On the canvas's grid; the colours at its edge repeat outward.
    gray: Gray
    flattened: np.ndarray
    points: np.ndarray
    band_axis: int | None  # Along which it may have the bands of a flickering lamp.


class Observation(NamedTuple):
    """The sparse motion from a reference frame to its neighbour."""

    matches: Matches
    similarity: np.ndarray  # (3, 3)
    connected: bool  # False across a cut.


class PairMeasurements(NamedTuple):
    """What the aligner is given besides the pictures."""

    matches: Matches
    flow: GridFlow | None  # None where the fine stage is off or has a flow network.


class AlignerInput(NamedTuple):
    """A pair, ready for the aligner."""

    views: tuple[View, View]  # The reference, and its neighbour.
    evidence: PairMeasurements
    similarities: np.ndarray  # (2, 3, 3): the camera's motion to the neighbour, and back.
    connected: np.ndarray


def extract_features(
    rgb: np.ndarray,
    canvas: Canvas,
    config: Config,
    mask: np.ndarray | None = None,
    usable: np.ndarray | None = None,
) -> Features:
    """The features of an 8-bit RGB picture, of which only the pixels where the 8-bit `mask` is 1 are real.
    Motion is measured only where `usable` is 1 as well."""
    mask = np.ones(canvas.size, np.uint8) if mask is None else mask
    gray, margin = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), canvas.pad // canvas.stride

    def on_grid(image: np.ndarray, border: int) -> np.ndarray:
        cells = cv2.resize(
            image,
            (canvas.width // canvas.stride, canvas.height // canvas.stride),
            interpolation=cv2.INTER_AREA,
        )
        return np.atleast_3d(
            cv2.copyMakeBorder(cells, margin, margin, margin, margin, border)
        ).astype(np.float32)

    view = View(on_grid(rgb, cv2.BORDER_REPLICATE) / 255, on_grid(mask, cv2.BORDER_CONSTANT))  # type: ignore[arg-type]
    mask = mask if usable is None else mask & usable
    points = keypoints.detect(gray, config.coarse.keypoints, mask)
    return Features(
        view,
        prepare_gray(gray, mask),
        keypoints.normalize_contrast(gray),
        points,
        banding.suspected_axis(gray),
    )


def observe(reference: Features, neighbor: Features, config: Config) -> Observation:
    """Track the reference's keypoints into its neighbour, and fit the camera and the planes to them."""
    size = (reference.flattened.shape[0], reference.flattened.shape[1])

    def attempt(*shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        points, targets = keypoints.track(
            reference.flattened, neighbor.flattened, reference.points, list(shifts)
        )
        return points, targets, *homographies.fit_similarity(points, targets, size)

    points, targets, similarity, agreeing = attempt(np.zeros(2))
    if agreeing < 0.4 * len(reference.points):
        shift = keypoints.overall_shift(reference.flattened, neighbor.flattened)
        points, targets, similarity, agreeing = attempt(np.zeros(2), shift)
        if (
            not agreeing
        ):  # A sharp frame beside a blurred one defeats tracking, but not phase correlation.
            similarity = np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]])
    connected = cuts.well_tracked(agreeing, len(reference.points)) or cuts.look_alike(
        reference.flattened, neighbor.flattened, similarity
    )
    used = len(points) if agreeing and config.coarse.kind != "none" else 0
    start, count = (
        (np.eye(3) if config.coarse.kind == "none" else similarity),
        1 + (config.coarse.kind == "mesh"),
    )
    matches = homographies.fit_planes(
        points[:used], targets[:used], start, size, count, config.coarse.keypoints
    )
    return Observation(matches, similarity, connected)


def measure(
    reference: Features, neighbor: Features, canvas: Canvas, config: Config
) -> AlignerInput:
    """The sparse motion, and the dense flow if the pipeline takes it from DIS."""
    reference, neighbor = _hide_any_bands(reference, neighbor, config)
    matches, similarity, connected = observe(reference, neighbor, config)
    is_by_dis = config.fine.enabled and not config.fine.flow_network
    flow = (
        dense_flow(reference.gray, neighbor.gray, matches.homographies[0], canvas.stride)
        if is_by_dis
        else None
    )
    similarities = np.stack([similarity, np.linalg.inv(similarity)], dtype=np.float32)
    return AlignerInput(
        (reference.view, neighbor.view),
        PairMeasurements(matches, flow),
        similarities,
        np.array(connected),
    )


def _hide_any_bands(
    reference: Features, neighbor: Features, config: Config
) -> tuple[Features, Features]:
    """Returns a pair's features without a flickering lamp's bands, if it has some."""
    axis = neighbor.band_axis if reference.band_axis is None else reference.band_axis
    if axis is None:
        return reference, neighbor

    def hidden(features: Features) -> Features:
        gray, mask = banding.without_bands(features.gray.image, axis), features.gray.mask
        points = keypoints.detect(gray, config.coarse.keypoints, mask)
        return features._replace(
            gray=prepare_gray(gray, mask),
            flattened=keypoints.normalize_contrast(gray),
            points=points,
        )

    pair = hidden(reference), hidden(neighbor)
    _, similarity, connected = observe(*pair, config)
    is_banded = connected and banding.is_banded(
        reference.gray.image, neighbor.gray.image, similarity, axis
    )
    return pair if is_banded else (reference, neighbor)
