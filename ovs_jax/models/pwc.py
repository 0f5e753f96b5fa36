"""PWC-Net (Sun, Yang, Liu and Kautz, 2018). Its layers are named as in the official checkpoint."""

import math
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import PWCConfig
from ovs_jax.ops.correlation import cost_volume
from ovs_jax.ops.sample import flow_targets, warp

FLOW_SCALE = 20  # Every level predicts the full-size flow divided by this.
LEVELS = (6, 5, 4, 3, 2)  # Those that predict a flow. Level L has 1 / 2^L of the picture's size.
_CONTEXT_DILATIONS = (1, 2, 4, 8, 16, 1)
_HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")
_ZEROS = nn.initializers.zeros


class PWCNet(nn.Module):
    """Estimates optical flow from coarse to fine, by warping features and correlating them.

    Attributes:
        config: Its size. The default is that of its paper.
        dtype: The type that it computes in. Flows are always float32.
    """

    config: PWCConfig = PWCConfig()
    dtype: Any = jnp.float32

    def __call__(self, first: Array, second: Array) -> Array:
        """Estimates the flow from one picture to another.

        Args:
            first: (N, H, W, 3), RGB in 0..1, of any size.
            second: Another picture of that shape.

        Returns:
            (N, H, W, 2), as (x, y) in pixels.
        """
        return full_size_flow(self.pyramid(first, second), first.shape[1:3])

    @nn.compact
    def pyramid(self, first: Array, second: Array) -> list[Array]:
        """Returns the flow at each of `LEVELS`, for the pictures as `pad_to_pyramid` pads them."""
        chex.assert_shape([first, second], (*first.shape[:3], 3))
        features = self._extract_features(first, second)

        coarsest = LEVELS[0]
        decoded = self._decode(coarsest, self._correlate(features[coarsest], flow=None))
        flows = [self._predict_flow(decoded, f"predict_flow{coarsest}")]
        for level in LEVELS[1:]:
            flow = _upsample(flows[-1], f"deconv{level + 1}", jnp.float32, _bilinear_kernel)
            decoded = _upsample(decoded, f"upfeat{level + 1}", self.dtype, _ZEROS)
            cost = self._correlate(features[level], flow=flow * (FLOW_SCALE / 2**level))
            decoded = self._decode(level, cost, features[level][0], flow, decoded)
            flows.append(self._predict_flow(decoded, f"predict_flow{level}", _copy_flow_kernel))

        flows[-1] += self._context_network(decoded)
        return flows

    @nn.nowrap
    def _extract_features(self, first: Array, second: Array) -> dict[int, list[Array]]:
        """Returns the two pictures' features at each level."""
        bgr = jnp.concatenate([first, second])[..., ::-1]  # As the official weights expect.
        x = pad_to_pyramid(bgr)
        features = {}
        for level, width in enumerate(self.config.pyramid, 1):
            suffixes = ("aa", "a", "b") if level == 6 else ("a", "aa", "b")
            for suffix, stride in zip(suffixes, (2, 1, 1), strict=True):
                x = _activate(self._conv(x, width, f"conv{level}{suffix}", stride=stride))
            features[level] = jnp.split(x, 2)
        return features

    @nn.nowrap
    def _correlate(self, features: list[Array], flow: Array | None) -> Array:
        """Returns the cost volume of two pictures' features, around a flow in their own pixels."""
        first, second = features
        if self.config.normalize:
            first, second = _standardize(first, second)
        if flow is not None:
            second = _warp_or_zero(second, flow)
        return _activate(cost_volume(first, second, self.config.search))

    @nn.nowrap
    def _decode(self, level: int, *inputs: Array) -> Array:
        """Runs a level's densely connected layers."""
        x = jnp.concatenate(inputs, -1, self.dtype)
        for index, width in enumerate(self.config.decoder):
            added = _activate(self._conv(x, width, f"conv{level}_{index}"))
            x = jnp.concatenate([added, x], -1)
        return x

    @nn.nowrap
    def _context_network(self, x: Array) -> Array:
        """Returns a correction of the finest flow, from dilated convolutions."""
        layers = zip(self.config.context, _CONTEXT_DILATIONS, strict=True)
        for index, (width, dilation) in enumerate(layers, 1):
            x = _activate(self._conv(x, width, f"dc_conv{index}", dilation=dilation))
        return self._predict_flow(x, "dc_conv7")

    @nn.nowrap
    def _predict_flow(self, x: Array, name: str, init: Any = _ZEROS) -> Array:
        return self._conv(x, 2, name, init=init).astype(jnp.float32)

    @nn.nowrap
    def _conv(
        self,
        x: Array,
        width: int,
        name: str,
        stride: int = 1,
        dilation: int = 1,
        init: Any = _HE_NORMAL,
    ) -> Array:
        layout: Any = {"strides": stride, "padding": dilation, "kernel_dilation": dilation}
        return nn.Conv(width, (3, 3), **layout, kernel_init=init, dtype=self.dtype, name=name)(x)


def pad_to_pyramid(images: Array) -> Array:
    """Pads images (N, H, W, C) with zeros below and to the right, to sides that halve six times."""
    below, right = (math.ceil(side / 64) * 64 - side for side in images.shape[1:3])
    return jnp.pad(images, [(0, 0), (0, below), (0, right), (0, 0)])


def full_size_flow(pyramid: list[Array], size: tuple[int, ...]) -> Array:
    """Enlarges a pyramid's finest flow to (N, *size, 2), in pixels."""
    count, height, width, _ = pyramid[-1].shape
    factor = 2 ** LEVELS[-1]
    flow = jax.image.resize(pyramid[-1], (count, factor * height, factor * width, 2), "linear")
    return FLOW_SCALE * flow[:, : size[0], : size[1]]


def _upsample(x: Array, name: str, dtype: Any, init: Any) -> Array:
    """Maps (N, H, W, C) to (N, 2H, 2W, 2), as PyTorch's transposed convolution does."""
    layout: Any = {"strides": (2, 2), "padding": ((2, 2), (2, 2)), "transpose_kernel": True}
    return nn.ConvTranspose(2, (4, 4), **layout, kernel_init=init, dtype=dtype, name=name)(x)


# With these two initialisers, an untrained level passes the coarser level's flow on unchanged.


def _bilinear_kernel(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    taps = jnp.array([1, 3, 3, 1], dtype) / 4
    return jnp.outer(taps, taps)[..., None, None] * jnp.eye(2, dtype=dtype)


def _copy_flow_kernel(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    flow_channels = slice(-4, -2)  # Of the decoder's output.
    return jnp.zeros(shape, dtype).at[1, 1, flow_channels].set(jnp.eye(2, dtype=dtype))


def _activate(x: Array) -> Array:
    return nn.leaky_relu(x, 0.1)


def _standardize(first: Array, second: Array) -> tuple[Array, Array]:
    """Centres a pair's features and scales each pixel's to unit RMS, so that costs are cosines."""
    both = jnp.stack([first, second], dtype=jnp.float32)  # (2, N, H, W, C)
    both -= both.mean((0, 2, 3), keepdims=True)
    both *= jax.lax.rsqrt((both**2).mean(-1, keepdims=True) + 1e-6)
    return both[0].astype(first.dtype), both[1].astype(first.dtype)


def _warp_or_zero(features: Array, flow: Array) -> Array:
    """Warps features backward, with zeros where the flow leaves the picture."""
    height, width = flow.shape[1:3]
    targets = flow_targets(flow)
    is_inside = (targets > -1e-4) & (targets < jnp.array([width, height]) - 1 + 1e-4)
    return (warp(features, flow) * is_inside.all(-1, keepdims=True)).astype(features.dtype)
