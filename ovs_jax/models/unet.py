"""The fine stage's encoder-decoder, Eq. 3-5."""

from collections.abc import Callable
from functools import partial
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import UNetConfig
from ovs_jax.models.resnet import ConvNorm, ResNet
from ovs_jax.ops.propagate import TAPS

INPUT_CHANNELS = 15  # Eq. 3's.


class AffinityUNet(nn.Module):
    """A U-Net on a ResNet, with one head for the affinities and one for the flow.

    Attributes:
        config: Its size. The default is the paper's.
        dtype: The type that it computes in.
        axis_name: The `pmap` axis that batch statistics are averaged over while training.
        remat: Whether blocks are recomputed in the backward pass, to save memory.
    """

    config: UNetConfig = UNetConfig()
    dtype: Any = jnp.float32
    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, inputs: Array, train: bool = False) -> tuple[Array, Array]:
        """Runs the network. Both of its outputs are 0 until it is trained.

        Args:
            inputs: (N, H, W, 15), of any size, from `alignment.affinity.network_input`.
            train: Whether batch norm takes, and updates, the batch's statistics.

        Returns:
            The affinities (N, H, W, 81), and a correction of the flow (N, H, W, 2) in pixels.
        """
        chex.assert_rank(inputs, 4)
        config = self.config
        inputs = inputs.astype(self.dtype)
        conv_norm = partial(ConvNorm, train=train, dtype=self.dtype, axis_name=self.axis_name)

        # Eq. 3.
        is_frozen = config.frozen_encoder is not None
        sizes = (config.width, config.blocks)
        encoder = ResNet(*sizes, conv_norm, self.remat, config.stem, is_frozen, name="encoder")
        *skips, features = inputs, *encoder(inputs)

        # Eq. 4.
        decoder_level = nn.remat(DecoderLevel) if self.remat else DecoderLevel
        for level, (width, skip) in enumerate(zip(config.decoder, skips[::-1], strict=True), 1):
            features = decoder_level(width, conv_norm, name=f"decoder{level}")(features, skip)

        # Eq. 5.
        kernel_size = (config.head, config.head)
        head = partial(nn.Conv, kernel_size=kernel_size, kernel_init=nn.initializers.zeros)
        affinity = head(TAPS, dtype=self.dtype, name="affinity")(features)
        flow = head(2, dtype=jnp.float32, name="refined_flow")(features)
        return affinity.astype(jnp.float32), flow


class DecoderLevel(nn.Module):
    """Eq. 4: upsamples, joins the encoder's features, and convolves three times."""

    width: int
    conv_norm: Callable[..., nn.Module]  # `ConvNorm`, with the settings that all layers share.

    @nn.compact
    def __call__(self, features: Array, skip: Array) -> Array:
        """Maps coarse features and finer ones (N, H, W, C) to (N, H, W, width)."""
        upsampled = jax.image.resize(features, (*skip.shape[:3], features.shape[3]), "linear")
        features = jnp.concatenate([upsampled, skip], -1)
        for index in range(3):
            features = nn.relu(self.conv_norm(self.width, 3, name=str(index))(features))
        return features
