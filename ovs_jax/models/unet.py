"""The fine stage's encoder-decoder, Eq. 3-5."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import UNetConfig
from ovs_jax.models.resnet import ConvNorm, ResNet
from ovs_jax.ops.propagate import RADIUS

INPUTS, CONTEXT = 15, 11  # Channels: those of Eq. 3, and those that `context` adds.


class DecoderLevel(nn.Module):
    """Eq. 4: upsample, join the encoder's features, and convolve three times."""

    width: int
    layer: Any

    @nn.compact
    def __call__(self, x: Array, skip: Array) -> Array:
        x = jnp.concatenate(
            [jax.image.resize(x, (*skip.shape[:3], x.shape[3]), "linear"), skip], -1
        )
        for index in range(3):
            x = nn.relu(self.layer(self.width, 3, name=str(index))(x))
        return x


class AffinityUNet(nn.Module):
    """From the 15 inputs (N, H, W, 15) to 81 affinities and 2 channels of flow at the same size."""

    config: UNetConfig
    dtype: Any = jnp.float32
    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> tuple[Array, Array]:
        layer = partial(ConvNorm, train=train, dtype=self.dtype, axis_name=self.axis_name)
        level = nn.remat(DecoderLevel) if self.remat else DecoderLevel
        inputs = inputs.astype(self.dtype)
        config, frozen = self.config, self.config.frozen_encoder is not None
        encoder = ResNet(
            config.width, config.blocks, layer, self.remat, config.stem, frozen, name="encoder"
        )
        *skips, x = inputs, *encoder(inputs)
        for index, (width, skip) in enumerate(
            zip(self.config.decoder, reversed(skips), strict=True)
        ):
            x = level(width, layer, name=f"decoder{index + 1}")(x, skip)
        head = partial(
            nn.Conv, kernel_size=(config.head, config.head), kernel_init=nn.initializers.zeros
        )
        affinity = head((2 * RADIUS + 1) ** 2, dtype=self.dtype, name="affinity")(x)
        return affinity.astype(jnp.float32), head(2, dtype=jnp.float32, name="refined_flow")(x)
