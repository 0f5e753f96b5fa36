"""Hides the seams between tiles.

Tiles that meet at a corner may mix different sources, and then show different colours there. Each
is offset so that it shows their mean.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.interpolation import bilinear_matrix
from ovs_jax.chained.sources import normalize_weights, visibility
from ovs_jax.chained.tiles import TileSources
from ovs_jax.chained.window import FrameWindow, sample_thumbnails
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import depth_inside


def corner_colors(
    window: FrameWindow, sources: TileSources, points: Array, canvas: Canvas
) -> Array:
    """Mixes the thumbnails of some tiles' sources at their corners, as `mix_tiles` would.

    Args:
        window: The nearby frames.
        sources: From `tiles.tile_sources`.
        points: (4, tiles, 2), the corners in the reference, in analysis pixels.
        canvas: The canvas.

    Returns:
        (4, tiles, planes), as fractions of the full range.
    """
    position = points + sources.displacement * np.array([canvas.width, canvas.height])
    colors = sample_thumbnails(window, 0, sources.slot[:, None], position)
    if sources.gain is not None:
        colors *= sources.gain[..., None]
    side = _nodes_per_side(sources)
    colors += sources.offset[:, np.array([0, side - 1, side**2 - side, side**2 - 1])]

    depth = depth_inside(position, *canvas.size)
    weight = normalize_weights(sources.weight * visibility(depth, sources.falloff))
    return (weight[..., None] * colors).sum(0)


def offsets_to_mean(colors: Array, is_drawn: Array) -> Array:
    """Returns what each tile must add at a corner to show the mean of the tiles that meet there.

    Args:
        colors: (4, corners, planes), in the tile that has each corner at its top left, and so on.
        is_drawn: (4, corners, 1), 1 if that tile is in the border. Otherwise its colour is 0 too.

    Returns:
        (4, corners, planes).
    """
    return colors.sum(0) / jnp.maximum(is_drawn.sum(0), 1) - colors


def with_offset(sources: TileSources, offset: Array) -> TileSources:
    """Adds an offset (4, tiles, planes) at the tiles' corners to all of their sources."""
    places = np.linspace(0, 1, _nodes_per_side(sources))
    at_nodes = jnp.tensordot(bilinear_matrix(2, places, places), offset, 1, precision="highest")
    return sources._replace(offset=sources.offset + at_nodes)


def _nodes_per_side(sources: TileSources) -> int:
    return math.isqrt(sources.offset.shape[1])
