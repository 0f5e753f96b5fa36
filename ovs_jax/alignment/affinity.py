"""Eq. 3-5: a network predicts the affinities κ, and corrects the reversed flow to B⁰."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.alignment.flow import FineInputs
from ovs_jax.config import Config, UNetConfig
from ovs_jax.types import Variables

# An encoder that starts from ImageNet expects pictures that are standardised by these.
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_MOST_LOG_FACTOR = 10  # By which a network may scale an affinity.


class Training(NamedTuple):
    """How the affinity model runs while it is being trained."""

    axis_name: str | None = None  # The `pmap` axis that batch statistics are averaged over.
    remat: bool = False  # Whether its blocks are recomputed in the backward pass.


class Affinities(NamedTuple):
    """What propagation starts from. Each array is (..., rows, columns, channels)."""

    affinity: Array  # κ, with a channel for each tap.
    initial: Array  # B⁰, in cells of the canvas's grid.
    shared: Array  # M̃
    state: Variables  # While training, the model's new batch statistics.


class Heads(NamedTuple):
    """The affinity model's outputs."""

    affinity: Array  # (..., rows, columns, taps)
    flow: Array  # (..., rows, columns, 2), in cells.
    state: Variables


def predict_affinities(
    inputs: FineInputs, variables: Variables, config: Config, training: Training | None
) -> Affinities:
    """Runs Eq. 3-5 on one pair, or on a batch."""
    heads = run_affinity_model(network_input(inputs), variables, config, training)
    return apply_heads(heads, inputs, config)


def network_input(inputs: FineInputs) -> Array:
    """Stacks Eq. 3's inputs as (..., rows, columns, 15), with zeros where a picture is empty.

    Each picture has three channels, each flow two, in cells, and each mask and edge map one.
    """
    channels = [
        (inputs.reference - _IMAGENET_MEAN) / _IMAGENET_STD * inputs.reference_mask,
        (inputs.aligned - _IMAGENET_MEAN) / _IMAGENET_STD * inputs.aligned_mask,
        inputs.reference_mask,
        inputs.aligned_mask,
        inputs.shared,
        inputs.aligned_to_ref,
        inputs.ref_to_aligned,
        inputs.reference_edges * inputs.reference_mask,
        inputs.aligned_edges * inputs.aligned_mask,
    ]
    return jnp.concatenate(channels, -1)


def run_affinity_model(
    stacked: Array, variables: Variables, config: Config, training: Training | None
) -> Heads:
    """Runs `models.AffinityUNet`, or a plugin, on inputs (..., rows, columns, channels)."""
    is_training = training is not None
    model = models.affinity_model(config, *(training or Training()))
    batch = stacked.reshape(-1, *stacked.shape[-3:])
    mutable = ["batch_stats"] if is_training else []
    (affinity, flow), state = model.apply(variables["fine"], batch, is_training, mutable=mutable)
    chex.assert_shape([affinity, flow], (*batch.shape[:-1], None))
    grid = stacked.shape[:-1]
    # The head predicts pixels, so that a step of Adam moves it little on a grid of any stride.
    flow_in_cells = flow.reshape(*grid, 2) / config.canvas.stride
    return Heads(affinity.reshape(*grid, -1), flow_in_cells, dict(state))


def apply_heads(heads: Heads, inputs: FineInputs, config: Config) -> Affinities:
    """Corrects uniform affinities and the reversed flow by the heads, which start at 0."""
    network = config.fine.network
    uniform = 1 / heads.affinity.shape[-1]
    if isinstance(network, UNetConfig) and network.base == "positive":
        affinity = uniform * positive_factor(heads.affinity)
    else:
        affinity = uniform + heads.affinity
    return Affinities(affinity, inputs.aligned_to_ref + heads.flow, inputs.shared, heads.state)


def positive_factor(head: Array) -> Array:
    """Returns the exponential of the affinity head's output, within bounds."""
    return jnp.exp(jnp.clip(head, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR))
