"""The samples of the coarse and the fine stage: Section 3.4's crops, with their borders hidden."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.align import Alignment, align
from ovs_jax.alignment.extrapolate import pad_to_canvas, warp_neighbor
from ovs_jax.config import Config
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements, extract_features, measure
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import Seed
from ovs_jax.types import Variables, View


class PairSample(NamedTuple):
    """One pair as the pipeline would meet it, and what the pipeline should make of it."""

    truth: np.ndarray  # I^g: the reference with its true border, (H + 2 pad, W + 2 pad, 3), 8-bit.
    neighbor: np.ndarray  # Its centre only, (H, W, 3), 8-bit.
    views: tuple[View, View]  # The two centres on the canvas's grid.
    measurements: PairMeasurements
    camera: np.ndarray  # (3, 3): the similarity from the reference to the neighbour.


def training_canvas(config: TrainConfig) -> Canvas:
    """Returns the canvas whose picture is the centre crop."""
    return Canvas(*config.data.crop, config.pipeline.canvas.pad, config.pipeline.canvas.stride)


def draw_pair_sample(
    examples: Sequence[Any], number: int, seed: Seed, config: TrainConfig
) -> PairSample:
    """Draws the sample of that number."""
    canvas = training_canvas(config)
    pair = draw_pair(examples, number, seed, config.data, canvas.pad)
    return make_pair_sample(pair, canvas, config.pipeline)


def make_pair_sample(pair: Pair, canvas: Canvas, pipeline: Config) -> PairSample:
    """Hides a pair's borders, and measures the motion of what is left."""
    center = np.s_[canvas.pad : canvas.pad + canvas.height, canvas.pad : canvas.pad + canvas.width]
    centers = [np.ascontiguousarray(image[center]) for image in pair]
    reference, neighbor = (extract_features(image, canvas, pipeline) for image in centers)
    measured = measure(reference, neighbor, canvas, pipeline)
    camera = measured.similarities[0]
    return PairSample(pair.reference, centers[1], measured.views, measured.measurements, camera)


def align_samples(
    variables: Variables, samples: PairSample, config: TrainConfig, training: Training | None
) -> Alignment:
    """Runs the aligner that inference runs."""
    canvas = training_canvas(config)
    return align(*samples.views, samples.measurements, variables, canvas, config.pipeline, training)


def padded_neighbor(samples: PairSample, canvas: Canvas) -> View:
    """Returns the neighbours on their padded canvases, in 0..1."""
    return pad_to_canvas(jnp.asarray(samples.neighbor) / 255, canvas)


def synthesize(variables: Variables, samples: PairSample, config: TrainConfig) -> View:
    """Returns Î^e and M̂^e, for one sample or for a batch."""
    alignment = align_samples(variables, samples, config, training=None)
    return warp_neighbor(padded_neighbor(samples, training_canvas(config)), alignment)
