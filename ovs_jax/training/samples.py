"""Samples for the stages that train on one pair of frames."""

from typing import NamedTuple

import numpy as np

from ovs_jax.config import Config
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import Pair
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements, extract_features, measure
from ovs_jax.types import View


class Sample(NamedTuple):
    """One pair, as the pipeline would meet it, and what the pipeline should make of it."""

    truth: np.ndarray  # I^g: the reference with its true border, 8-bit.
    neighbor: np.ndarray  # Only its centre, 8-bit.
    views: tuple[View, View]  # The two centres on the canvas's grid.
    evidence: PairMeasurements
    camera: (
        np.ndarray
    )  # (3, 3): the similarity from reference to neighbour, whichever stages are on.


def training_canvas(data: DataConfig, pipeline: Config) -> Canvas:
    """The canvas whose picture is the centre crop."""
    return Canvas(*data.crop, pipeline.canvas.pad, pipeline.canvas.stride)


def make_sample(pair: Pair, canvas: Canvas, pipeline: Config) -> Sample:
    """Hide the pair's borders, and measure what is left."""
    center = (
        slice(canvas.pad, canvas.pad + canvas.height),
        slice(canvas.pad, canvas.pad + canvas.width),
    )
    reference, neighbor = (
        extract_features(np.ascontiguousarray(image[center]), canvas, pipeline) for image in pair
    )
    views, evidence, similarities, _ = measure(reference, neighbor, canvas, pipeline)
    return Sample(pair.reference, pair.neighbor[center], views, evidence, similarities[0])
