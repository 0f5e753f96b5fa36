"""The samples of the coarse and the fine stage: Section 3.4's crops, with their borders hidden."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.align import Alignment, align
from ovs_jax.alignment.extrapolate import extrapolate, pad_to_canvas
from ovs_jax.alignment.iterative import nearest_fill
from ovs_jax.config import Config
from ovs_jax.data.masks import draw_ragged_mask
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements, extract_features, measure
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import Seed, choice_rng
from ovs_jax.types import Variables, View

_LEAST_RAGGED_EDGE = 0.38  # From the centre, in shares. The two masks must overlap well.


class PairSample(NamedTuple):
    """One pair as the pipeline would meet it, and what the pipeline should make of it."""

    truth: np.ndarray  # I^g: the reference with its true border, (H + 2 pad, W + 2 pad, 3), 8-bit.
    neighbor: np.ndarray  # Its centre only, (H, W, 3), 8-bit.
    seen: np.ndarray  # (2, H, W), boolean: the real pixels of the two centres.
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
    rng = choice_rng(seed, number)
    seen = None
    if rng.random() < config.data.ragged:
        seen = np.stack([draw_ragged_mask(canvas.size, rng, _LEAST_RAGGED_EDGE) for _ in pair])
    return make_pair_sample(pair, canvas, config.pipeline, seen)


def make_pair_sample(
    pair: Pair, canvas: Canvas, pipeline: Config, seen: np.ndarray | None = None
) -> PairSample:
    """Hides a pair's borders and what `seen` leaves out, and measures the motion of the rest."""
    if seen is None:
        seen = np.ones((2, *canvas.size), bool)
    center = np.s_[canvas.pad : canvas.pad + canvas.height, canvas.pad : canvas.pad + canvas.width]
    centers, features = [], []
    for image, mask in zip(pair, seen, strict=True):
        centers.append(np.array(image[center]) if mask.all() else nearest_fill(image[center], mask))
        features.append(extract_features(centers[-1], canvas, pipeline, mask.astype(np.uint8)))
    views, measurements, similarities, _ = measure(features[0], features[1], canvas, pipeline)
    return PairSample(pair.reference, centers[1], seen, views, measurements, similarities[0])


def align_samples(
    variables: Variables, samples: PairSample, config: TrainConfig, training: Training | None
) -> Alignment:
    """Runs the aligner that inference runs."""
    canvas = training_canvas(config)
    return align(*samples.views, samples.measurements, variables, canvas, config.pipeline, training)


def padded_neighbor(samples: PairSample, canvas: Canvas) -> View:
    """Returns the neighbours on their padded canvases, in 0..1."""
    image = pad_to_canvas(jnp.asarray(samples.neighbor) / 255, canvas).image
    return View(image, padded_masks(samples, canvas)[..., 1, :, :, :])


def padded_masks(samples: PairSample, canvas: Canvas) -> Array:
    """Returns M_i and M_{i-1} on the padded canvas, as (..., 2, H + 2 pad, W + 2 pad, 1)."""
    seen, inside = pad_to_canvas(jnp.asarray(samples.seen, jnp.float32)[..., None], canvas)
    return seen * inside


def synthesize(variables: Variables, samples: PairSample, config: TrainConfig) -> View:
    """Returns Î^e and M̂^e, for one sample or for a batch."""
    alignment = align_samples(variables, samples, config, training=None)
    return extrapolate(padded_neighbor(samples, training_canvas(config)), alignment)
