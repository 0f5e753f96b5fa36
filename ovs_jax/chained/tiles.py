"""A tile of border: the sources that its corners agree on, and their mix at each of its pixels."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.fusion import slots_of, visibility
from ovs_jax.chained.layout import PlaneLayout, Points
from ovs_jax.chained.learned_fusion import colors
from ovs_jax.chained.plan import CornerPlan
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import bicubic_stored, depth_inside, stretch


class Sources(NamedTuple):
    """The frames that each tile draws on. Arrays are (sources, 4, tiles, ...), given at the tile's corners.
    A source shows `gain` × its pixel + `offset`."""

    slot: Array  # (sources, tiles), in the ring of frames.
    shift: Array  # From the reference to the source, as a share of the frame's width and height.
    weight: Array
    offset: Array  # For each plane, as a share of the full range. It may be given on a finer square than the corners.
    gain: Array | None
    falloff: Array | None  # Scales how fast the weight falls past the source's edge.


def tile_sources(
    nearby: FrameWindow, corners: CornerPlan, rows: Array, canvas: Canvas, config: Config
) -> Sources:
    """For tiles whose corners have these `rows` (4, tiles) in `corners`: the frames with the most votes. At a corner
    that did not choose one of them, it is mixed as at those that did."""
    frames, count = corners.weight.shape[1], corners.frame.shape[1]
    chosen, vote, mix = jax.tree.map(
        lambda each: jnp.moveaxis(each[rows].reshape(*rows.shape, count, -1), 2, 0), corners[2:]
    )
    votes = (vote * (chosen == np.arange(frames))).sum((0, 1))
    frame = jax.lax.top_k(votes, count)[1].T
    is_same = (frame[:, None, None, :, None] == chosen).astype(
        jnp.float32
    )  # (drawn, chosen, 4, tiles, 1)
    is_chosen = is_same.sum(1)

    def at_corners(values: Array) -> Array:
        own = jnp.asarray(sum(is_same[:, k] * values[k] for k in range(count)))
        return own + (1 - is_chosen) * own.sum(1, keepdims=True) / jnp.maximum(
            is_chosen.sum(1, keepdims=True), 1
        )

    offset, move, *scalars = jax.tree.map(at_corners, mix)
    factor, gain, soft, falloff = jax.tree.map(lambda each: each[..., 0], scalars)
    tracks, slot = (
        corners.tracks.reshape(-1, frames, 2),
        slots_of(nearby, frame, config.synthesis.reach),
    )
    position = tracks[rows, frame[:, None]] + (0 if move is None else move)
    weight = corners.weight[rows, frame[:, None]] * (1 if factor is None else factor)
    weight *= is_chosen[..., 0].max(1, keepdims=True)
    if soft is not None:
        way = np.linspace(0, 1, math.ceil(math.sqrt(config.canvas.area) / config.fusion.tiles) + 1)

        def finer(values: Array) -> Array:
            """From a tile's corners to about every pixel of the first thumbnail."""
            return jnp.einsum("fc,sc...->sf...", stretch(2, way, way), values, precision="highest")

        small = colors(nearby, 0, slot[:, None], finer(jax.lax.stop_gradient(position)))
        offset = finer(offset) + finer(soft)[..., None] * small
    shift = (position - tracks[rows, 0]) / jnp.array([canvas.width, canvas.height])
    return Sources(slot, shift, weight, offset, gain, falloff)


def mix_tiles(
    rings: Sequence[Array], own: Points, sources: Sources, layout: PlaneLayout
) -> tuple[list[Array], Array]:
    """The sources' weighted mean (tiles, pixels) in each of the layout's planes, where the reference's points
    are `own`; and whether any source saw each pixel."""

    def blend(count: int) -> np.ndarray:
        return stretch(math.isqrt(count), *(np.arange(side) / side for side in layout.tile)).T

    def within_tile(values: Array) -> Array:
        return jnp.asarray(
            sum(values[:, corner, :, None] * blend(4)[corner] for corner in range(4))
        )

    def place(sources: Sources, own: Points) -> tuple[Array, ...]:
        x, y = (own[k] + within_tile(sources.shift[..., k] * layout.extent[1 - k]) for k in (0, 1))
        depth = (
            jax.lax.stop_gradient(depth_inside(jnp.stack([x, y], -1), *layout.size))
            * layout.analysis_scale
        )
        if sources.falloff is not None:
            depth *= jnp.where(depth < 0, within_tile(sources.falloff), 1)
        weight = within_tile(sources.weight) * visibility(depth)
        return x, y, jnp.where(depth >= 0, weight, -weight)

    def sample(slot: Array, x: Array, y: Array) -> list[Array]:
        return [bicubic_stored(rings[k], slot, x, y, layout.size) for k in layout.planes]

    def mean(signed: Array, pixels: list[Array], offsets: Array, gain: Array | None) -> list[Array]:
        weights, gains = jnp.abs(signed), 1 if gain is None else within_tile(gain)
        total = sum(weights)
        scale = 1 / jax.lax.stop_gradient(
            jnp.maximum(total, 1e-36)
        )  # Or the gradient would square a tiny weight.
        sums = (
            sum(weights * (values * gains + offset))
            for values, offset in zip(pixels, offsets, strict=True)
        )
        return [each * scale / jnp.maximum(total * scale, 1e-6) for each in sums]

    x, y, signed = cpu_fusion_barrier(place, sources, own)
    pixels = cpu_fusion_barrier(sample, sources.slot[..., None], x, y)
    offsets = (
        jnp.stack([sources.offset[..., plane].swapaxes(1, 2) for plane in layout.planes])
        * layout.peak
    )
    offsets = cpu_fusion_barrier(
        lambda each: each.reshape(-1, each.shape[-1]), offsets
    )  # A plain matrix is multiplied fastest.
    offsets = jnp.dot(offsets, blend(offsets.shape[-1]), precision="highest").reshape(-1, *x.shape)
    return cpu_fusion_barrier(mean, signed, pixels, offsets, sources.gain), functools.reduce(
        jnp.maximum, signed
    ) > 0
