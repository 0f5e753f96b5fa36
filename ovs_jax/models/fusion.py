"""The fusion network: a small perceptron for each source of a point, which hears from the point's other sources."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import FusionNetConfig

CUES, MOVES = 47, 12  # What `synthesis/cues.py` gives: numbers in all, and the moves among them.


class FusionCorrection(NamedTuple):
    """What to do with each source. An untrained network changes nothing."""

    weight: Array  # A factor.
    falloff: Array  # A factor on how fast the weight falls past the source's edge.
    exposure: Array  # A factor on the formula's offset.
    match: Array  # (2, ...): how much to add of its difference from the reference's edge, in the finer thumbnails.
    soften: Array  # (3, ...): how much to take from each thumbnail, in place of the sharp frame.
    moves: Array  # (MOVES, ...): how much to make of each.


class FusionNet(nn.Module):
    """It treats all sources alike, so it takes any number of them."""

    config: FusionNetConfig

    @nn.compact
    def __call__(self, cues: Array, share: Array) -> FusionCorrection:
        """From `cues` (sources, ..., CUES) and each source's `share` of the formula's mix."""
        width = self.config.width
        x = nn.Dense(width)(cues)
        for _ in range(self.config.depth):
            own = nn.relu(x)
            heard = jnp.concatenate([sum(own * share[..., None]), sum(own) / len(own)], -1)
            x += (
                nn.Dense(width)(
                    nn.relu(nn.Dense(width)(own) + nn.Dense(width, use_bias=False)(heard))
                )
                / 2
            )
        y = jnp.moveaxis(
            nn.Dense(8 + MOVES, kernel_init=nn.initializers.zeros)(nn.relu(x)) / 4, -1, 0
        )
        weight, falloff = jnp.exp(8 * jnp.tanh(y[0] / 4)), jnp.exp(4 * jnp.tanh(y[1]))
        return FusionCorrection(
            weight, falloff, 1 + y[2], jnp.tanh(y[3:5]), jnp.tanh(y[5:8]), jnp.tanh(y[8:] / 3)
        )
