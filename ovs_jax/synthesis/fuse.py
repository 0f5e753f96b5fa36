"""Fusion by formula: which frames a piece of border draws on, how much on each, and how their exposure is matched."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops import mesh
from ovs_jax.ops.filters import blur
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.synthesis import chain
from ovs_jax.types import Canvas, Nearby

_MISMATCH = 0.02  # The RMS error, as a share of the full range, at which a frame keeps a third of its weight.
_OTHER_SIDE = 0.3


class Choice(NamedTuple):
    """The frames chosen for each tile, and the formula's view of them at its four corners: (sources, 4, tiles, ...)."""

    frame: Array  # (sources, tiles), numbered as in `chain.distances`.
    position: Array  # In the source, in analysis pixels.
    weight: Array
    offset: Array  # To add to each plane of the source, as a share of the full range.


def compare(nearby: Nearby, canvas: Canvas, reach: int) -> Array:
    """Hold every nearby frame against the reference, where both see the scene.

    The result is a coarse map over the reference, (rows, columns, frames, 1 + planes): a frame's weight, from
    its distance in time and its mismatch, then the offsets that match its exposure. Read past its edge, the
    map gives the values just inside the frame, which is where a border has to join.
    """
    distance = np.abs(chain.distances(reach))
    links, thumbnails, center = nearby.links, jnp.asarray(nearby.thumbnails.planes[0]), nearby.center
    shape = (max(canvas.height // canvas.cell(), 2), max(canvas.width // canvas.cell(), 2))
    probes = mesh.vertices(shape, canvas.size).reshape(-1, 2)
    positions = chain.follow(links, center, probes, canvas, reach)
    slots = (center + chain.distances(reach)) % len(thumbnails)
    colors = bilinear(thumbnails, positions, slots[:, None])
    seen = (depth_inside(positions, *canvas.size) > 0)[..., None]
    error = (colors[0] - colors) / nearby.peak
    square = jnp.mean(error**2, -1, keepdims=True)
    sums = jnp.concatenate([jnp.ones_like(square), square, error], -1) * seen
    sums = sums.reshape(len(distance), *shape, -1)
    local = blur(sums, 1.5)
    overall = sums.sum((1, 2), keepdims=True)
    overall = overall / jnp.maximum(overall[..., :1], 1)
    local = (local[..., 1:] + 0.01 * overall[..., 1:]) / (local[..., :1] + 0.01)
    square, offset = local[..., :1], local[..., 1:]
    variance = jnp.maximum(square - jnp.mean(offset**2, -1, keepdims=True), 0)
    recency = chain.reachable(links, center, reach) / np.maximum(distance, 1) ** 2
    weight = recency[:, None, None, None] / (1 + variance / _MISMATCH**2) ** 1.5
    return jnp.moveaxis(jnp.concatenate([weight, offset], -1), 0, 2)


def visibility(depth: Array) -> Array:
    """The weight of a source at `depth` analysis pixels inside its edge.

    It fades towards the edge, so that sources hand over smoothly. Outside it falls steeply but never to
    zero: where no frame saw a pixel, the one that came nearest wins with its edge, which is OVS*'s fill.
    """
    return jnp.where(depth >= 0, jnp.minimum(0.1 + depth / 1.5, 1), 0.1 / (1 - 2 * jnp.clip(depth, -500, 0)) ** 6)


def choose_sources(
    comparison: Array, tracks: Array, overlay: Array | None, canvas: Canvas, count: int, *, own_first: bool
) -> Choice:
    """The sources of tiles whose corners have the `tracks` (frames, 4, tiles, 2). `overlay` is never copied.

    Each round takes the frame that most raises the corners' log weight, so a corner that nothing
    covers yet comes before a second opinion on one that is covered. A frame from the other side in time is worth
    more, since its errors are opposite. With `own_first` the reference is taken too, and counts as no cover.
    """
    frames, _, tiles, _ = tracks.shape
    rows, columns = comparison.shape[:2]
    steady = jax.lax.stop_gradient(tracks)
    maps = bilinear(comparison.reshape(rows, columns, -1), mesh.rescale(steady[0], canvas.size, (rows, columns)))
    maps = jnp.moveaxis(maps.reshape(4, tiles, frames, -1), 2, 0)
    if overlay is not None:
        cell = ((steady + canvas.pad + 0.5) / canvas.stride).astype(jnp.int32)
        is_burnt_in = overlay.at[cell[..., 1], cell[..., 0]].get(mode="clip", wrap_negative_indices=False)
        maps = maps.at[1:, ..., 0].multiply(jnp.where(is_burnt_in[1:], 1e-20, 1))
    worth = maps[..., 0] * visibility(depth_inside(steady, *canvas.size))
    tile, number = jnp.arange(tiles), jnp.arange(frames)[:, None]
    side = np.sign(chain.distances(frames // 2)) == np.array([[1], [-1], [0]])

    def take(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        covered, taken = state  # By later frames, by earlier ones, and by the reference.
        whole, alike = sum(covered), jnp.where(side[0, :, None, None], covered[0], covered[1]) + 1e-4
        gain = jnp.log(whole + worth) + _OTHER_SIDE * jnp.log(1 + worth / alike)
        best = jnp.argmax(jnp.where(taken, -jnp.inf, sum(gain[:, k] for k in range(4))), 0)
        covered += jnp.asarray(side)[:, None, best] * worth[best, :, tile].T
        return (covered, taken | (number == best)), (best, ~taken[best, tile])

    start = (jnp.full((3, 4, tiles), 1e-30), (maps[:, 0, :, 0] == 0) | (own_first & (number == 0)))
    _, (chosen, fresh) = jax.lax.scan(take, start, length=count - own_first)
    if own_first:
        chosen, fresh = jnp.pad(chosen, [(1, 0), (0, 0)]), jnp.pad(fresh, [(1, 0), (0, 0)], constant_values=True)
    picked = of_frames(maps, chosen)
    return Choice(chosen, of_frames(tracks, chosen), picked[..., 0] * fresh[:, None], picked[..., 1:])


def of_frames(values: Array, frame: Array) -> Array:
    """From `values` (frames, 4, tiles, ...), those of each tile's sources `frame` (sources, tiles)."""
    return values[frame[:, None], np.arange(4)[:, None], np.arange(frame.shape[1])]
