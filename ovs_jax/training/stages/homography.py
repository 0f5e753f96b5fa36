"""The homography stage, which trains Table 2's baseline on its triplet loss. It needs no labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.deep_homography import move_points, network_input
from ovs_jax.config import Config
from ovs_jax.data.pairs import draw_pair
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.models.homography import DeepHomography, window_weights
from ovs_jax.motion.measure import extract_features, sparse_motion
from ovs_jax.ops.mesh import project
from ovs_jax.ops.sample import bilinear
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import SampleScore, Seed, Stage, Terms, Validation
from ovs_jax.types import Variables

_TRIPLET_MARGIN = 1


class HomographySample(NamedTuple):
    """Two nearby frames."""

    frames: np.ndarray  # (2, H, W, 3), 8-bit RGB: the reference, and its neighbour.
    # (): whether the masks weigh the loss yet. `select` sets it; in validation they always do.
    use_masks: Any = None


class HomographyPrediction(NamedTuple):
    """A batch's homographies, and its windows' features, each (N, height, width, 1)."""

    homography: Array  # (N, 3, 3), on the network's pixels.
    reference: Array  # F(b)
    neighbor: Array  # F(a)
    aligned: Array  # F(a′), of the neighbour after it is warped.
    weight: Array  # The reference's mask times the neighbour's warped one.


def draw_sample(
    examples: Sequence[Any], number: int, seed: Seed, config: TrainConfig
) -> HomographySample:
    """Draws the sample of that number, at the crop's size."""
    return HomographySample(np.stack(draw_pair(examples, number, seed, config.data, pad=0)))


def select(samples: HomographySample, step: Array, config: TrainConfig) -> HomographySample:
    """Switches the masks on after `loss.unweighted_epochs`."""
    unweighted_steps = config.loss.unweighted_epochs * config.pairs_per_epoch // config.batch
    return samples._replace(use_masks=step >= unweighted_steps)


def predict(
    variables: Variables, samples: HomographySample, config: TrainConfig, training: Training | None
) -> tuple[HomographyPrediction, Variables]:
    """Estimates a batch's homographies, and warps each neighbour by its own."""
    pipeline = config.pipeline
    frames = network_input(jnp.moveaxis(samples.frames, 1, 0) / 255, pipeline)

    def run(network: DeepHomography) -> HomographyPrediction:
        homography, (reference, neighbor), masks = network(frames)
        points = project(homography[:, None, None], pixel_grid(*frames.shape[2:4]))
        aligned = network.features(bilinear(frames[1], points))
        weight = window_weights(masks[0]) * window_weights(bilinear(masks[1], points))
        return HomographyPrediction(homography, reference, neighbor, aligned, weight)

    axis_name = training.axis_name if training else None
    is_training = training is not None
    network = DeepHomography(pipeline.coarse.homography, pipeline.precision, axis_name, is_training)
    mutable = ["batch_stats"] if is_training else []
    prediction, state = network.apply(variables["homography"], method=run, mutable=mutable)
    return prediction, {"homography": dict(state)}


def triplet_loss(
    prediction: HomographyPrediction, samples: HomographySample, config: TrainConfig
) -> Terms:
    """Asks that warping bring the features nearer. The unaligned term keeps F from collapsing."""
    aligned = jnp.abs(prediction.aligned - prediction.reference)
    unaligned = jnp.abs(prediction.neighbor - prediction.reference)
    cost = jnp.maximum(_TRIPLET_MARGIN + aligned - unaligned, 0)
    use_masks = True if samples.use_masks is None else samples.use_masks
    weight = jnp.where(use_masks, prediction.weight, 1)
    loss = (weight * cost).sum() / weight.sum()
    return {"loss": loss, "aligned": aligned.mean(), "unaligned": unaligned.mean()}


def _homographies(
    variables: Variables,
    samples: HomographySample,
    prediction: HomographyPrediction,
    config: TrainConfig,
) -> Array:
    return prediction.homography


def score(sample: HomographySample, homography: Any, config: TrainConfig) -> SampleScore:
    """Scores a homography on the keypoints that Lucas-Kanade tracks, in the sample's pixels.

    The row holds 1 if there are any, their mean error, and their mean error with no alignment.
    """
    _, height, width, _ = sample.frames.shape
    canvas = Canvas(height, width, pad=0, stride=1)
    reference, neighbor = (extract_features(frame, canvas, Config()) for frame in sample.frames)
    matches = sparse_motion(reference, neighbor, Config()).matches
    on_main_plane = matches.membership[:, 0] > 0
    if not on_main_plane.any():
        return SampleScore(np.zeros(3))
    moved = np.asarray(move_points(homography, matches.points, canvas.size, config.pipeline))
    errors = np.linalg.norm(np.stack([moved, matches.points]) - matches.targets, axis=-1)
    return SampleScore(np.array([1, *errors[:, on_main_plane].mean(1)]))


def summarize(rows: np.ndarray) -> dict[str, float]:
    """Averages the pairs' point errors."""
    pairs, error, unaligned_error = rows.sum(0, dtype=float).tolist()
    pairs = max(pairs, 1)
    return {"endpoint": error / pairs, "endpoint_of_no_alignment": unaligned_error / pairs}


STAGE = Stage(
    networks=("homography",),
    network_setting="coarse.kind=deep_homography",
    draw_sample=draw_sample,
    predict=predict,
    loss=triplet_loss,
    validation=Validation(_homographies, score, summarize),
    select=select,
)
