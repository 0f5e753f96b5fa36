"""The fine stage, which trains the affinity model with the paper's loss, Eq. 16-18."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.align import Alignment
from ovs_jax.alignment.extrapolate import aligned_mask, extrapolate
from ovs_jax.ops.filters import edges, erode
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import (
    PairSample,
    align_samples,
    draw_pair_sample,
    padded_masks,
    padded_neighbor,
    training_canvas,
)
from ovs_jax.training.stages.pair_validation import PairOutput, pair_outputs, pair_validation
from ovs_jax.training.stages.stage import Diagnostics, Stage, Terms, with_total
from ovs_jax.types import Variables, View

_EPSILON = 1e-12  # ε of Eq. 16 and 17.
# A pixel counts as covered once this much of a pixel lands on it. A splatted mask is below 1
# wherever the flow stretches, so L_M would otherwise punish true motion.
_COVERED = 0.5


class FinePrediction(NamedTuple):
    """The neighbour on the reference's padded canvas. Arrays are (N, H, W, channels)."""

    image: Array  # Î^e of Eq. 14, RGB in 0..1.
    edges: Array  # Ĝ^e of Eq. 13.
    mask: Array  # M̂^e of Eq. 15.
    aligned_mask: Array  # M̂, before it was extrapolated.
    reference_mask: Array  # M: 1 on the pixels that the reference saw itself.
    alignment: Alignment  # The flows and the affinities, on the canvas's grid.


def predict(
    variables: Variables, samples: PairSample, config: TrainConfig, training: Training | None
) -> tuple[FinePrediction, Variables]:
    """Aligns a batch of pairs, and extrapolates each neighbour."""
    alignment = align_samples(variables, samples, config, training)
    assert alignment.affinities is not None
    canvas = training_canvas(config)
    neighbor = padded_neighbor(samples, canvas)
    prediction = extrapolate_all(neighbor, alignment, padded_masks(samples, canvas)[:, 0])
    return prediction, {"fine": alignment.affinities.state}


def extrapolate_all(neighbor: View, alignment: Alignment, reference_mask: Array) -> FinePrediction:
    """Eq. 13-15: carries the neighbour's edges, its image and its mask to the reference."""
    image_and_edges = jnp.concatenate([neighbor.image, edges(neighbor.image)], -1)
    moved, hits = extrapolate(View(image_and_edges, neighbor.mask), alignment)
    return FinePrediction(
        image=moved[..., :3],
        edges=moved[..., 3:],
        mask=jnp.minimum(hits / _COVERED, 1),
        aligned_mask=aligned_mask(neighbor, alignment),
        reference_mask=reference_mask,
        alignment=alignment,
    )


def fine_loss(prediction: FinePrediction, samples: PairSample, config: TrainConfig) -> Terms:
    """Returns L = L_I + λ1 L_G + λ2 L_M, and its terms as "image", "edges" and "mask"."""
    truth = jnp.asarray(samples.truth) / 255  # I^g
    chex.assert_equal_shape([prediction.image, truth])
    weight, kept_mask = _loss_masks(prediction, config)  # In the paper, M̂^e and M̂.

    image_loss = jnp.mean(jnp.abs(prediction.image - truth + _EPSILON) * weight)  # Eq. 16
    edge_loss = jnp.mean(jnp.abs(prediction.edges - edges(truth) + _EPSILON) * weight)  # Eq. 17
    mask_loss = jnp.mean((kept_mask * prediction.mask - kept_mask) ** 2)  # Eq. 18

    terms = {"image": image_loss, "edges": edge_loss, "mask": mask_loss}
    return with_total(terms, (1, config.loss.edges, config.loss.mask))


def _loss_masks(prediction: FinePrediction, config: TrainConfig) -> tuple[Array, Array]:
    """Applies `loss.interior` and `loss.slack`, which the paper lacks. Both are off by default."""
    settings = config.loss
    weight = prediction.mask * (1 - (1 - settings.interior) * prediction.reference_mask)
    if settings.slack or not settings.mask:
        # Without all of L_M, the network would shrink the mask to hide its errors.
        weight = jax.lax.stop_gradient(weight)
    return weight, erode(prediction.aligned_mask, settings.slack)


def measure_border(prediction: FinePrediction, samples: PairSample, config: TrainConfig) -> Terms:
    """Measures the covered pixels that the reference did not see, which the interior outnumbers.

    Returns:
        "border_pixels", their number in a pair, and "border_sum", their sum of L_I + λ1 L_G.
    """
    truth = jnp.asarray(samples.truth) / 255
    in_border = (prediction.mask * (1 - prediction.reference_mask))[..., 0]
    image_error = jnp.abs(prediction.image - truth).mean(-1)
    edge_error = jnp.abs(prediction.edges - edges(truth)).mean(-1)
    error = image_error + config.loss.edges * edge_error
    pixels = in_border.sum((1, 2))
    sums = (error * in_border).sum((1, 2))
    return {"border_pixels": pixels.mean(), "border_sum": sums.mean()}


def summarize_border(means: dict[str, float]) -> dict[str, float]:
    """Replaces "border_sum" by "border_loss", the mean over all of the border's pixels."""
    figures = dict(means)
    total = figures.pop("border_sum")
    pixels = figures["border_pixels"]
    return {"border_loss": total / pixels if pixels else math.nan, **figures}


def _outputs(
    variables: Variables, samples: PairSample, prediction: FinePrediction, config: TrainConfig
) -> PairOutput:
    return pair_outputs(prediction.alignment, samples, config)


STAGE = Stage(
    networks=("fine",),
    network_setting="fine.network",
    draw_sample=draw_pair_sample,
    predict=predict,
    loss=fine_loss,
    validation=pair_validation(_outputs),
    diagnostics=Diagnostics(measure_border, summarize_border),
)
