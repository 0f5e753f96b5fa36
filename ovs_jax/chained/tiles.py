"""A tile of the border: the sources that its corners agree on, and their mix at each of its pixels.

An axis of length 4 holds a tile's corners: top left, top right, bottom left and bottom right.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.interpolation import bilinear_matrix
from ovs_jax.chained.layout import PlaneLayout, Points
from ovs_jax.chained.learned_fusion import SourceAdjustment
from ovs_jax.chained.plan import CornerPlan
from ovs_jax.chained.sources import TINY_WEIGHT, visibility
from ovs_jax.chained.window import FrameWindow, frame_slots, sample_thumbnails
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.planes import bicubic_stored
from ovs_jax.ops.sample import depth_inside


class TileSources(NamedTuple):
    """The sources of some tiles. A source shows `gain` × its pixel + `offset`.

    Attributes:
        slot: (sources, tiles), in the ring of frames.
        displacement: (sources, 4, tiles, 2), from the reference to the source, as fractions of the
            frame's width and height.
        weight: (sources, 4, tiles), the source weight, before `visibility` scales it.
        offset: (sources, nodes, tiles, planes), as a fraction of the full range. The nodes are the
            four corners, or a finer square grid over the tile.
        gain: (sources, 4, tiles), or None for 1.
        falloff: (sources, 4, tiles), multiplies distances past the source's edge; or None for 1.
    """

    slot: Array
    displacement: Array
    weight: Array
    offset: Array
    gain: Array | None
    falloff: Array | None


def tile_sources(
    window: FrameWindow, corners: CornerPlan, corner_index: Array, canvas: Canvas, config: Config
) -> TileSources:
    """Chooses each tile's sources, and gathers their values at its corners.

    Args:
        window: The nearby frames.
        corners: From `plan.plan_corners`.
        corner_index: (4, tiles), the rows in `corners` of each tile's corners.
        canvas: The canvas.
        config: The pipeline's settings.
    """
    chex.assert_shape(corner_index, (4, None))
    frame, has_votes, adjustment = _choose_by_vote(corners, corner_index)
    slot = frame_slots(window, frame, config.synthesis.reach)

    tracks = corners.tracks.reshape(len(corners.tracks), -1, 2)
    position = tracks[corner_index, frame[:, None]]  # (sources, 4, tiles, 2)
    if adjustment.displacement is not None:
        position += adjustment.displacement

    weight = corners.weight[corner_index, frame[:, None]]  # (sources, 4, tiles)
    if adjustment.weight_factor is not None:
        weight *= adjustment.weight_factor
    weight *= has_votes

    offset = adjustment.offset
    if adjustment.thumbnail_gain is not None:
        node_points = _to_nodes(jax.lax.stop_gradient(position), config)
        blurred = sample_thumbnails(window, 0, slot[:, None], node_points)
        offset = _to_nodes(offset, config)
        offset += _to_nodes(adjustment.thumbnail_gain, config)[..., None] * blurred

    displacement = (position - tracks[corner_index, 0]) / jnp.array([canvas.width, canvas.height])
    return TileSources(slot, displacement, weight, offset, adjustment.gain, adjustment.falloff)


def mix_tiles(
    rings: Sequence[Array], points: Points, sources: TileSources, layout: PlaneLayout
) -> tuple[list[Array], Array]:
    """Takes the weighted mean of the sources at every pixel of some tiles.

    Args:
        rings: For each plane of a frame, the ring of nearby frames, as `bicubic_stored` takes it.
        points: The x and y (tiles, pixels) of the pixels in the reference, in the layout's pixels.
        sources: From `tile_sources`.
        layout: The geometry of the planes to mix.

    Returns:
        The mean (tiles, pixels) in each of the layout's planes, from 0 to `layout.peak` but not
        clipped; and whether any source saw each pixel, (tiles, pixels).
    """
    chex.assert_shape(list(points), (sources.slot.shape[1], math.prod(layout.tile)))

    def sample_sources(slot: Array, x: Array, y: Array) -> list[Array]:
        """Returns the sources' pixels (sources, tiles, pixels) in each plane."""
        return [bicubic_stored(rings[plane], slot, x, y, layout.size) for plane in layout.planes]

    place_in_sources = functools.partial(_place_in_sources, layout=layout)
    weighted_mean = functools.partial(_weighted_mean, layout=layout)
    x, y, signed_weight = cpu_fusion_barrier(place_in_sources, sources, points)
    samples = cpu_fusion_barrier(sample_sources, sources.slot[..., None], x, y)
    offsets = _pixel_offsets(sources.offset, layout)
    means = cpu_fusion_barrier(weighted_mean, signed_weight, samples, offsets, sources.gain)
    is_seen = functools.reduce(jnp.maximum, signed_weight) > 0
    return means, is_seen


def _choose_by_vote(
    corners: CornerPlan, corner_index: Array
) -> tuple[Array, Array, SourceAdjustment]:
    """Chooses for each tile the frames with the most votes from its corners.

    Each corner has chosen a few frames of its own. With two sources, corners that chose (3, 5),
    (3, 5), (3, 7) and (5, 3) give the tile frames 3 and 5, and the third corner lacks frame 5.

    Returns:
        The frames (sources, tiles); 1 for those that any corner chose, and else 0,
        (sources, 1, tiles); and their adjustment, with (4, tiles) in place of its axis of points.
        A corner that did not choose a frame takes the mean adjustment of the corners that did.
    """
    frame_count = corners.weight.shape[1]
    source_count = corners.frame.shape[1]

    def fetch(table: Array) -> Array:
        """Returns the corners' rows, as (corner's sources, 4, tiles, channels)."""
        rows = table[corner_index].reshape(*corner_index.shape, source_count, -1)
        return jnp.moveaxis(rows, 2, 0)

    corner_frame = fetch(corners.frame)
    is_vote_for = corner_frame == np.arange(frame_count)
    votes = (fetch(corners.vote) * is_vote_for).sum((0, 1))  # (tiles, frames)
    _, winners = jax.lax.top_k(votes, source_count)
    frame = winners.T

    # (tile's sources, corner's sources, 4, tiles, 1)
    is_same = (frame[:, None, None, :, None] == corner_frame).astype(jnp.float32)
    is_chosen = is_same.sum(1)

    def for_tile_sources(table: Array) -> Array:
        """Returns the corners' rows, as (tile's sources, 4, tiles, channels)."""
        values = fetch(table)
        matches = (is_same[:, source] * values[source] for source in range(source_count))
        matched = jnp.asarray(sum(matches))  # It is 0 at a corner that lacks the frame.
        choosers = jnp.maximum(is_chosen.sum(1, keepdims=True), 1)
        mean_of_choosers = matched.sum(1, keepdims=True) / choosers
        return matched + (1 - is_chosen) * mean_of_choosers

    with_channels = jax.tree.map(for_tile_sources, corners.adjustment)
    scalars = jax.tree.map(lambda values: values[..., 0], with_channels)
    vectors = {"offset": with_channels.offset, "displacement": with_channels.displacement}
    has_votes = is_chosen[..., 0].max(1, keepdims=True)
    return frame, has_votes, scalars._replace(**vectors)


def _to_nodes(values: Array, config: Config) -> Array:
    """Interpolates values (sources, 4, ...) to a grid with about a node for each analysis pixel."""
    tile_side = math.ceil(math.sqrt(config.canvas.area) / config.fusion.tiles)
    places = np.linspace(0, 1, tile_side + 1)
    matrix = bilinear_matrix(2, places, places)  # (nodes, corners)
    return jnp.einsum("nc,sc...->sn...", matrix, values, precision="highest")


def _pixel_matrix(side: int, layout: PlaneLayout) -> np.ndarray:
    """Returns the matrix (side², pixels) that interpolates a square of nodes across a tile."""
    height, width = layout.tile
    return bilinear_matrix(side, np.arange(height) / height, np.arange(width) / width).T


def _to_pixels(values: Array, layout: PlaneLayout) -> Array:
    """Interpolates values (sources, 4, tiles) to (sources, tiles, pixels)."""
    matrix = _pixel_matrix(2, layout)
    return jnp.asarray(sum(values[:, corner, :, None] * matrix[corner] for corner in range(4)))


def _place_in_sources(
    sources: TileSources, points: Points, layout: PlaneLayout
) -> tuple[Array, Array, Array]:
    """Returns each pixel's x, y and source weight in each source, all (sources, tiles, pixels).

    The weight is negated where the source did not see the pixel, which spares a fourth array.
    """
    height, width = layout.extent
    x = points[0] + _to_pixels(sources.displacement[..., 0] * width, layout)
    y = points[1] + _to_pixels(sources.displacement[..., 1] * height, layout)
    depth = jax.lax.stop_gradient(depth_inside(jnp.stack([x, y], -1), *layout.size))
    depth *= layout.analysis_scale
    falloff = None if sources.falloff is None else _to_pixels(sources.falloff, layout)
    weight = _to_pixels(sources.weight, layout) * visibility(depth, falloff)
    return x, y, jnp.where(depth >= 0, weight, -weight)


def _pixel_offsets(offset: Array, layout: PlaneLayout) -> Array:
    """Returns `TileSources.offset` in pixel values, (layout's planes, sources, tiles, pixels)."""
    source_count, node_count, tile_count, _ = offset.shape

    def as_matrix(values: Array) -> Array:
        """Lays values out as a plain matrix, which a CPU multiplies fastest."""
        return values.reshape(-1, node_count)

    by_plane = jnp.stack([offset[..., plane].swapaxes(1, 2) for plane in layout.planes])
    at_nodes = cpu_fusion_barrier(as_matrix, by_plane * layout.peak)
    matrix = _pixel_matrix(math.isqrt(node_count), layout)
    at_pixels = jnp.dot(at_nodes, matrix, precision="highest")
    return at_pixels.reshape(len(layout.planes), source_count, tile_count, -1)


def _weighted_mean(
    signed_weight: Array,
    samples: list[Array],
    offsets: Array,
    gain: Array | None,
    layout: PlaneLayout,
) -> list[Array]:
    """Returns the mean over sources of gain × sample + offset, (tiles, pixels) for each plane."""
    weight = jnp.abs(signed_weight)
    pixel_gain = 1 if gain is None else _to_pixels(gain, layout)
    total = sum(weight)
    # Both sides of the division are scaled up first, or its gradient would square a tiny total.
    scale = 1 / jax.lax.stop_gradient(jnp.maximum(total, TINY_WEIGHT))
    means = []
    for sample, offset in zip(samples, offsets, strict=True):
        weighted_sum = sum(weight * (sample * pixel_gain + offset))
        means.append(weighted_sum * scale / jnp.maximum(total * scale, 1e-6))
    return means
