"""The border stage's samples: a sequence of frames, as the chained schedule meets it."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.chained.layout import PlaneLayout, plane_layouts
from ovs_jax.chained.window import Thumbnails, make_thumbnails
from ovs_jax.data.sequences import draw_sequence
from ovs_jax.frames import RGB_LEVELS
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements, extract_features, measure
from ovs_jax.ops.planes import store_planes
from ovs_jax.runtime import trees
from ovs_jax.stabilizers.common.camera import camera_motion
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.border.teacher import TeacherFlow, draw_teacher_flows
from ovs_jax.training.stages.border.true_tiles import TrueTiles, draw_true_tiles
from ovs_jax.training.stages.stage import Seed, choice_rng
from ovs_jax.types import PairMotion, View


class Window(NamedTuple):
    """One sample. Arrays have a first axis of frames, and a link goes with its later frame."""

    planes: tuple[np.ndarray, ...]  # The centres, from `ops.planes.store_planes`.
    thumbnails: Thumbnails
    views: View | None
    measurements: PairMeasurements | None  # The first frame has none.
    similarities: np.ndarray  # As in `PairMotion`. The first link is a cut.
    connected: np.ndarray
    teacher: TeacherFlow  # This and the next have first axes of their own.
    tiles: TrueTiles
    flows: np.ndarray | None = (
        None  # If the aligner is fixed, these replace views and measurements.
    )


def window_geometry(config: TrainConfig) -> tuple[Canvas, PlaneLayout]:
    """Returns the canvas and the tiles that the pipeline gives a frame of the centre's size."""
    crop, pipeline = config.data.crop, config.pipeline
    canvas = Canvas.fit(*crop, pipeline.canvas)
    (layout,) = plane_layouts([crop] * 3, RGB_LEVELS.peak, canvas, 0, pipeline.fusion.tiles)
    return canvas, layout


def draw_window(examples: Sequence[Any], number: int, seed: Seed, config: TrainConfig) -> Window:
    """Draws a sequence, hides its rims, and measures the motion of what is left."""
    rim, pipeline = config.data.rim, config.pipeline
    canvas, layout = window_geometry(config)
    sequence = draw_sequence(examples, number, seed, config.data, rim)
    centers = [cv2.split(frame[rim:-rim, rim:-rim]) for frame in sequence.frames]
    thumbnails = [make_thumbnails(center, RGB_LEVELS, canvas, pipeline) for center in centers]
    features = [extract_features(small.planes[0], canvas, pipeline) for small in thumbnails]
    pairs = trees.stack([measure(*ends, canvas, pipeline) for ends in itertools.pairwise(features)])

    similarities = np.insert(pairs.similarities, 0, np.eye(3), axis=0)
    connected = np.insert(pairs.connected, 0, False)
    no_flows = np.zeros(0)
    links = [PairMotion(no_flows, *link) for link in zip(similarities, connected, strict=True)]

    rng = choice_rng(seed, number)
    dominant_homographies = pairs.measurements.matches.homographies[:, 0]
    teacher = draw_teacher_flows(sequence, dominant_homographies, connected, rng, canvas, rim)
    tiles = draw_true_tiles(
        sequence, camera_motion(links, canvas), rng, canvas, layout, config.data
    )
    return Window(
        planes=trees.stack([store_planes(center) for center in centers]),
        thumbnails=trees.stack(thumbnails),
        views=trees.stack([frame.view for frame in features]),
        measurements=pairs.measurements,
        similarities=similarities,
        connected=connected,
        teacher=teacher,
        tiles=tiles,
    )
