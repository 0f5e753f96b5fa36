"""The network of the `dut` and `yu` stabilisers, which weighs each frame's neighbours in time."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import SmootherConfig

_CELLS = 4  # Along each side of the grid of weights. Finer weights would bend the picture.


class Smoother(nn.Module):
    """Dilated 3-D convolutions over the velocity and acceleration of a mesh's vertices.

    Attributes:
        config: The width of the convolutions, and their dilations in time.
        taps: The number of neighbouring frames to weigh, half of them earlier and half later.
    """

    config: SmootherConfig
    taps: int

    @nn.compact
    def __call__(self, paths: Array) -> Array:
        """Predicts a logit for each neighbouring frame, at each vertex, for x and for y.

        Args:
            paths: (frames, rows, columns, 2), the vertices' trajectories in analysis pixels.

        Returns:
            (taps, frames, rows, columns, 2), from the earliest tap to the latest; 0 if untrained.
        """
        chex.assert_shape(paths, (None, None, None, 2))
        features = _motion_features(paths)
        for dilation in self.config.dilations:
            convolution = nn.Conv(self.config.width, (3, 3, 3), kernel_dilation=(dilation, 1, 1))
            features = nn.relu(convolution(features))

        # Frames equally far before and after share a logit, so that a steady pan is left alone.
        distances = self.taps // 2
        logits = nn.Dense(2 * distances, kernel_init=nn.initializers.zeros)(features)
        logits = logits.reshape(len(paths), _CELLS, _CELLS, distances, 2)
        logits = jax.image.resize(jnp.moveaxis(logits, 3, 0), (distances, *paths.shape), "linear")
        return jnp.concatenate([logits[::-1], logits])


def neighbors(values: Array, taps: tuple[int, ...]) -> Array:
    """Gathers each frame's neighbours in time, continuing past the ends by odd reflection.

    Args:
        values: (frames, ...).
        taps: The neighbours' signed distances in frames, reaching as far back as forward.

    Returns:
        (taps, frames, ...).
    """
    reach = max(taps)
    padding = [(reach, reach)] + [(0, 0)] * (values.ndim - 1)
    padded = jnp.pad(values, padding, "reflect", reflect_type="odd")
    return jnp.stack([padded[reach + tap : reach + tap + len(values)] for tap in taps])


def _motion_features(paths: Array) -> Array:
    """Returns the log sizes (frames, cells, cells, 6) of velocity, its local part, and change."""
    velocity = jnp.diff(paths, axis=0, prepend=paths[:1])
    velocity = jax.image.resize(velocity, (len(paths), _CELLS, _CELLS, 2), "linear")
    local_velocity = velocity - velocity.mean((1, 2), keepdims=True)
    acceleration = jnp.diff(velocity, axis=0, prepend=velocity[:1])
    features = jnp.concatenate([velocity, local_velocity, acceleration], -1)
    return jnp.log1p(2 * jnp.abs(features))
