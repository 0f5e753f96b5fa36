"""PWC-Net (Sun, Yang, Liu and Kautz, 2018). Layers carry the names of the official checkpoint."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import PWCConfig
from ovs_jax.ops.correlation import cost_volume
from ovs_jax.ops.sample import pixel_grid, warp

FLOW_SCALE = 20  # Every level predicts the full-size flow divided by this.
LEVELS = (6, 5, 4, 3, 2)  # Level L is 1 / 2^L of the picture's size.
_DILATIONS = (1, 2, 4, 8, 16, 1)
_HE = nn.initializers.variance_scaling(2, "fan_in", "normal")


class PWCNet(nn.Module):
    """Flow from `first` to `second`: RGB in 0..1, (N, H, W, 3), of any size."""

    config: PWCConfig
    dtype: Any = jnp.float32

    def __call__(self, first: Array, second: Array) -> Array:
        """The flow (N, H, W, 2) in pixels."""
        count, height, width, _ = first.shape
        quarter = self.pyramid(first, second)[-1]
        flow = jax.image.resize(
            quarter, (count, 4 * quarter.shape[1], 4 * quarter.shape[2], 2), "linear"
        )
        return FLOW_SCALE * flow[:, :height, :width]

    @nn.compact
    def pyramid(self, first: Array, second: Array) -> list[Array]:
        """The estimate at each of `LEVELS`, for the pictures padded to a multiple of 64 below and to the right."""
        config = self.config

        def conv(
            x: Array, width: int, name: str, stride: int = 1, dilation: int = 1, start: Any = _HE
        ) -> Array:
            shape: Any = {"strides": stride, "padding": dilation, "kernel_dilation": dilation}
            return nn.Conv(width, (3, 3), **shape, kernel_init=start, dtype=self.dtype, name=name)(
                x
            )

        def predict(x: Array, name: str, start: Any = nn.initializers.zeros) -> Array:
            return conv(x, 2, name, start=start).astype(jnp.float32)

        def upsample(x: Array, name: str, dtype: Any, start: Any) -> Array:
            shape: Any = {"strides": (2, 2), "padding": ((2, 2), (2, 2)), "transpose_kernel": True}
            return nn.ConvTranspose(2, (4, 4), **shape, kernel_init=start, dtype=dtype, name=name)(
                x
            )

        x, features = (
            pad_to_pyramid(jnp.concatenate([first, second])[..., ::-1]),
            {},
        )  # The weights expect BGR.
        for level, width in enumerate(config.pyramid, 1):
            for index, suffix in enumerate(("aa", "a", "b") if level == 6 else ("a", "aa", "b")):
                x = _activate(conv(x, width, f"conv{level}{suffix}", stride=1 if index else 2))
            features[level] = jnp.split(x, 2)

        flows: list[Array] = []
        for level in LEVELS:
            own, other = features[level]
            context, matched = [], own
            if config.normalize:
                matched, other = _standardize(own, other)
            if flows:
                flow = upsample(flows[-1], f"deconv{level + 1}", jnp.float32, _bilinear)
                context = [
                    own,
                    flow,
                    upsample(x, f"upfeat{level + 1}", self.dtype, nn.initializers.zeros),
                ]
                other = _warp_or_zero(other, flow * (FLOW_SCALE / 2**level))
            x = jnp.concatenate(
                [_activate(cost_volume(matched, other, config.search)), *context], -1, self.dtype
            )
            for index, width in enumerate(config.decoder):
                x = jnp.concatenate([_activate(conv(x, width, f"conv{level}_{index}")), x], -1)
            flows.append(
                predict(x, f"predict_flow{level}", _pass_on if flows else nn.initializers.zeros)
            )

        for index, (width, dilation) in enumerate(zip(config.context, _DILATIONS, strict=True), 1):
            x = _activate(conv(x, width, f"dc_conv{index}", dilation=dilation))
        return [*flows[:-1], flows[-1] + predict(x, "dc_conv7")]


def pad_to_pyramid(images: Array) -> Array:
    """Images (N, H, W, C) with zeros below and to the right, up to sides that halve six times."""
    height, width = (math.ceil(side / 64) * 64 - side for side in images.shape[1:3])
    return jnp.pad(images, [(0, 0), (0, height), (0, width), (0, 0)])


def _bilinear(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """With `_pass_on`, a new network's levels hand the coarser level's flow down, and only learn to correct it."""
    taps = jnp.array([1, 3, 3, 1], dtype) / 4
    return jnp.outer(taps, taps)[..., None, None] * jnp.eye(2, dtype=dtype)


def _pass_on(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return jnp.zeros(shape, dtype).at[1, 1, -4:-2].set(jnp.eye(2, dtype=dtype))


def _activate(x: Array) -> Array:
    return nn.leaky_relu(x, 0.1)


def _standardize(own: Array, other: Array) -> tuple[Array, Array]:
    """Features less the pair's mean, each pixel's scaled to unit spread: their cost is then a cosine."""
    both = jnp.stack([own, other], dtype=jnp.float32)
    both -= both.mean((0, 2, 3), keepdims=True)
    both = (both * jax.lax.rsqrt((both**2).mean(-1, keepdims=True) + 1e-6)).astype(own.dtype)
    return both[0], both[1]


def _warp_or_zero(features: Array, flow: Array) -> Array:
    height, width = flow.shape[1:3]
    target = pixel_grid(height, width) + flow
    inside = ((target > -1e-4) & (target < jnp.array([width, height]) - 1 + 1e-4)).all(
        -1, keepdims=True
    )
    return (warp(features, flow) * inside).astype(features.dtype)
