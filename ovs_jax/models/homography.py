"""Content-aware deep homography (Zhang et al., 2020), the baseline of the paper's Table 2."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import HomographyConfig
from ovs_jax.models.resnet import BasicBlock, ConvNorm, ResNet

Picture = TypeVar("Picture", Array, np.ndarray)
_FEATURE_CHANNELS = (4, 8, 1)
_MARGIN = 1 / 16  # Around the window, as a share of each side: 40 pixels of 640.


class HomographyEstimate(NamedTuple):
    """A batch's homographies and what the loss needs. An axis of 2 is (reference, neighbour)."""

    homography: Array  # (N, 3, 3): from the reference's pixels to the neighbour's.
    features: Array  # (2, N, window's height, window's width, 1)
    masks: Array  # (2, N, H, W, 1): how far each pixel of the whole frame is trusted, in 0..1.


class DeepHomography(nn.Module):
    """Regresses how far a window's four corners move, from two frames' masked features.

    Attributes:
        config: Its size. The default is that of its paper, with a ResNet-34.
        dtype: The type that it computes in.
        axis_name: The `pmap` axis that batch statistics are averaged over while training.
        train: Whether batch norm takes, and updates, the batch's statistics.
    """

    config: HomographyConfig = HomographyConfig()
    dtype: Any = jnp.float32
    axis_name: str | None = None
    train: bool = False

    def setup(self) -> None:
        config = self.config
        conv_norm = partial(ConvNorm, train=self.train, dtype=self.dtype, axis_name=self.axis_name)
        self.feature_network = _SmallNetwork(_FEATURE_CHANNELS, conv_norm, nn.relu)
        self.mask_network = _SmallNetwork((*config.mask, 1), conv_norm, nn.sigmoid)
        self.encoder = ResNet(config.width, config.blocks, conv_norm, block=BasicBlock)
        self.head = nn.Dense(8, kernel_init=nn.initializers.zeros, dtype=jnp.float32)

    def __call__(self, frames: Array) -> HomographyEstimate:
        """Runs the network, which gives the identity until it is trained.

        Args:
            frames: (2, N, *config.size, 1), the standardised grey reference and neighbour.
        """
        chex.assert_shape(frames, (2, None, *self.config.size, 1))
        features = self.features(frames)
        masks = self.mask_network(frames)
        masked = features * window_weights(masks)
        *_, encoded = self.encoder(jnp.concatenate(jnp.unstack(masked), -1))
        offsets = self.head(encoded.mean((1, 2))).reshape(-1, 4, 2)
        return HomographyEstimate(corner_homography(offsets, self.config.size), features, masks)

    def features(self, frames: Array) -> Array:
        """Returns F of the windows of grey frames (..., H, W, 1)."""
        return self.feature_network(window(frames))


class _SmallNetwork(nn.Module):
    """A few 3×3 convolutions with batch norm, and ReLUs between them."""

    channels: tuple[int, ...]
    conv_norm: Callable[..., nn.Module]
    last_activation: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.channels[:-1]:
            x = nn.relu(self.conv_norm(width, 3)(x))
        return self.last_activation(self.conv_norm(self.channels[-1], 3)(x)).astype(jnp.float32)


def window(frames: Picture) -> Picture:
    """Cuts the margin off frames (..., H, W, C)."""
    top, left = _margins(frames.shape[-3:-1])
    return frames[..., top:-top, left:-left, :]


def window_weights(masks: Array) -> Array:
    """Cuts masks (..., H, W, 1) to the window, where all above half their peak count in full."""
    cut = window(masks)
    half_peak = cut.max((-3, -2), keepdims=True) / 2
    return jnp.minimum(cut / jnp.maximum(half_peak, 1e-6), 1)


def corner_homography(offsets: Array, size: tuple[int, int]) -> Array:
    """Solves for the homographies that move the window's corners.

    Args:
        offsets: (N, 4, 2), in pixels: of the top left, bottom left, bottom right and top right.
        size: The frame's (height, width).

    Returns:
        (N, 3, 3), on the frame's pixels.
    """
    # The solve is well conditioned in units where the window spans -1 to 1.
    center = (np.array(size[::-1]) - 1) / 2
    half_side = center - _margins(size)[::-1]
    from_unit = np.vstack([np.column_stack([np.diag(half_side), center]), [0, 0, 1]])
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]], np.float32)
    moved = corners + offsets / half_side

    # Each corner p gives two equations: moved = (H[:2] · (p, 1)) - moved × (H[2, :2] · p).
    affine_terms = np.kron(np.eye(2), np.column_stack([corners, np.ones(4)]))  # (8, 6)
    targets = moved.mT.reshape(-1, 8, 1)  # The four x, and then the four y.
    perspective_terms = -targets * np.tile(corners, (2, 1))
    system = jnp.concatenate([jnp.tile(affine_terms, (len(moved), 1, 1)), perspective_terms], -1)
    entries = jnp.linalg.solve(system, targets)[..., 0]
    in_units = jnp.pad(entries, [(0, 0), (0, 1)], constant_values=1).reshape(-1, 3, 3)
    to_unit = np.linalg.inv(from_unit)
    return jnp.einsum("ij,njk,kl->nil", from_unit, in_units, to_unit, precision="highest")


def _margins(size: tuple[int, ...]) -> tuple[int, int]:
    return round(size[0] * _MARGIN), round(size[1] * _MARGIN)
