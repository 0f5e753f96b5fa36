"""The fusion network: a small perceptron for each source of a point, with pooling over sources."""

from typing import NamedTuple

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import FusionNetConfig

# What `chained.learned_fusion` tells the network about a source. In each sum, the terms come from
# the point's track, the pictures at its anchor, and the pictures at the point itself. The last
# scalar is the formula's source weight.
SCALAR_CUES = 8 + 7 + 7 + 1
DISPLACEMENT_CUES = 8 + 2 + 2
CUES = SCALAR_CUES + 2 * DISPLACEMENT_CUES  # The input's channels; a displacement takes two.

# The output's channels.
_WEIGHT = 0
_FALLOFF = 1
_OFFSET = 2
_EDGE_GAINS = slice(3, 5)
_THUMBNAIL_GAINS = slice(5, 8)
_GATES = slice(8, 8 + DISPLACEMENT_CUES)

_MAX_LOG_WEIGHT_FACTOR = 8
_MAX_LOG_FALLOFF = 4


class FusionCorrection(NamedTuple):
    """The network's changes to the formula. Those of an untrained network change nothing.

    Attributes:
        weight_factor: (sources, ...), multiplies the source weight.
        falloff: (sources, ...), multiplies distances past the source's edge.
        offset_factor: (sources, ...), multiplies the formula's exposure offset.
        edge_gains: (2, sources, ...), from -1 to 1. How much to add of the reference less the
            source at the point's anchor, in each of the two finer thumbnails.
        thumbnail_gains: (3, sources, ...), from -1 to 1. How much to take from each thumbnail in
            place of the sharp frame, which blurs the source.
        displacement_gates: (DISPLACEMENT_CUES, sources, ...), from -1 to 1. How much of each
            displacement among the cues to apply.
    """

    weight_factor: Array
    falloff: Array
    offset_factor: Array
    edge_gains: Array
    thumbnail_gains: Array
    displacement_gates: Array


class FusionNet(nn.Module):
    """A residual perceptron that treats all sources alike, and so takes any number of them."""

    config: FusionNetConfig

    @nn.compact
    def __call__(self, cues: Array, source_weight: Array) -> FusionCorrection:
        """Returns the correction of each source.

        Args:
            cues: (sources, ..., CUES).
            source_weight: (sources, ...), the formula's weights, which sum to 1 over the sources.
        """
        chex.assert_shape(cues, (*source_weight.shape, CUES))
        features = nn.Dense(self.config.width)(cues)
        for _ in range(self.config.depth):
            features += _pooling_block(features, source_weight) / 2
        head = nn.Dense(_GATES.stop, kernel_init=nn.initializers.zeros)
        logits = jnp.moveaxis(head(nn.relu(features)) / 4, -1, 0)
        return FusionCorrection(
            weight_factor=jnp.exp(_MAX_LOG_WEIGHT_FACTOR * jnp.tanh(logits[_WEIGHT] / 4)),
            falloff=jnp.exp(_MAX_LOG_FALLOFF * jnp.tanh(logits[_FALLOFF])),
            offset_factor=1 + logits[_OFFSET],
            edge_gains=jnp.tanh(logits[_EDGE_GAINS]),
            thumbnail_gains=jnp.tanh(logits[_THUMBNAIL_GAINS]),
            displacement_gates=jnp.tanh(logits[_GATES] / 3),
        )


def _pooling_block(features: Array, source_weight: Array) -> Array:
    """Returns a residual for features (sources, ..., width), from them and their means."""
    width = features.shape[-1]
    # Flax numbers the calling module's layers as they are made, so stored weights fix this order.
    output_layer = nn.Dense(width)
    source_layer = nn.Dense(width)
    pooled_layer = nn.Dense(width, use_bias=False)

    activations = nn.relu(features)
    weighted_mean = sum(activations * source_weight[..., None])
    plain_mean = sum(activations) / len(activations)
    pooled = jnp.concatenate([weighted_mean, plain_mean], -1)
    return output_layer(nn.relu(source_layer(activations) + pooled_layer(pooled)))
