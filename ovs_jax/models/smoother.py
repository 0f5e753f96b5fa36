"""The network of the `dut` and `yu` stabilisers: 3-D convolutions over a field's motion, which weigh nearby frames."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import SmootherConfig

_CELLS = 4  # Along each side. Weights that vary faster would bend the picture.


class Smoother(nn.Module):
    """From paths (frames, rows, columns, 2) to a logit for each tap, (taps, frames, rows, columns, 2), at first 0."""

    config: SmootherConfig
    taps: int

    @nn.compact
    def __call__(self, paths: Array) -> Array:
        speed = jax.image.resize(
            jnp.diff(paths, axis=0, prepend=paths[:1]), (len(paths), _CELLS, _CELLS, 2), "linear"
        )
        cues = (
            speed,
            speed - speed.mean((1, 2), keepdims=True),
            jnp.diff(speed, axis=0, prepend=speed[:1]),
        )
        x = jnp.log1p(2 * jnp.abs(jnp.concatenate(cues, -1)))
        for dilation in self.config.dilations:
            x = nn.relu(nn.Conv(self.config.width, (3, 3, 3), kernel_dilation=(dilation, 1, 1))(x))
        # A frame before counts as much as the frame as long after, so that a steady pan is left alone.
        half = nn.Dense(self.taps, kernel_init=nn.initializers.zeros)(x).reshape(
            *x.shape[:3], -1, 2
        )
        half = jax.image.resize(jnp.moveaxis(half, 3, 0), (self.taps // 2, *paths.shape), "linear")
        return jnp.concatenate([half[::-1], half])


def neighbors(values: Array, taps: tuple[int, ...]) -> Array:
    """`values` (frames, ...) at each tap's distance in time, continued past the ends by odd reflection."""
    reach = max(taps)
    padded = jnp.pad(
        values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), "reflect", reflect_type="odd"
    )
    return jnp.stack([padded[reach + tap :][: len(values)] for tap in taps])
