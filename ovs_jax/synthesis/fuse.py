"""Fusion by formula: which frames a piece of border draws on, how much on each, and how their exposure is matched."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops import mesh
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.synthesis import chain
from ovs_jax.types import Canvas, Nearby

_MISMATCH = 0.02  # The RMS error, as a share of the full range, at which a frame keeps a third of its weight.
_OTHER_SIDE = 0.3
_RIM = 3  # Rows of probes along each edge.


class Choice(NamedTuple):
    """The frames chosen for each tile, and the formula's view of them at its four corners: (sources, 4, tiles, ...)."""

    frame: Array  # (sources, tiles), numbered as in `chain.distances`.
    position: Array  # In the source, in analysis pixels.
    weight: Array
    offset: Array  # To add to each plane of the source, as a share of the full range.


class Comparison(NamedTuple):
    """Every nearby frame held against the reference, at probes just inside its edge: where a border has to join."""

    probes: Array  # (probes, 2)
    sums: Array  # (probes, frames, 2 + planes): 1, the squared error and each plane's error; zeros where unseen.
    recency: Array  # (frames,): a frame's weight by its distance in time.


def compare(nearby: Nearby, canvas: Canvas, reach: int) -> Comparison:
    """Follow the probes into every nearby frame."""
    links, thumbnails, center = nearby.links, jnp.asarray(nearby.thumbnails.planes[0]), nearby.center
    shape = (max(canvas.height // canvas.cell(), 2), max(canvas.width // canvas.cell(), 2))
    on_rim = np.ones(shape, bool)
    on_rim[_RIM:-_RIM, _RIM:-_RIM] = False
    probes = mesh.vertices(shape, canvas.size)[on_rim]
    positions = chain.follow(links, center, probes, canvas, reach)
    slots = (center + chain.distances(reach)) % len(thumbnails)
    colors = bilinear(thumbnails, positions, slots[:, None])
    seen = (depth_inside(positions, *canvas.size) > 0)[..., None]
    error = (colors[0] - colors) / nearby.peak
    square = jnp.mean(error**2, -1, keepdims=True)
    sums = jnp.concatenate([jnp.ones_like(square), square, error], -1) * seen
    recency = chain.reachable(links, center, reach) / np.maximum(np.abs(chain.distances(reach)), 1) ** 2
    return Comparison(probes, sums.swapaxes(0, 1), recency)


def _near(comparison: Comparison, points: Array, canvas: Canvas) -> tuple[Array, Array]:
    """For `points` (4, tiles, 2), each frame's weight (frames, 4, tiles), from its distance in time and its mismatch
    at the probes nearby; and the offsets that match its exposure there."""
    probes, sums, recency = comparison
    points = jnp.clip(points, probes[0], probes[-1])
    distance2 = sum((points[..., axis, None] - probes[:, axis]) ** 2 for axis in (0, 1))
    kernel = jnp.exp(-0.5 * jnp.minimum(distance2 / (1.5 * canvas.cell()) ** 2, 30))
    local = jnp.einsum("ctp,pfk->fctk", kernel, sums, precision="highest") / kernel.sum(-1)[..., None]
    overall = sums.sum(0)[:, None, None]
    overall = overall / jnp.maximum(overall[..., :1], 1)
    local = (local[..., 1:] + 0.01 * overall[..., 1:]) / (local[..., :1] + 0.01)
    square, offset = local[..., 0], local[..., 1:]
    variance = jnp.maximum(square - jnp.mean(offset**2, -1), 0)
    return recency[:, None, None] * jax.lax.rsqrt(1 + variance / _MISMATCH**2) ** 3, offset


def visibility(depth: Array) -> Array:
    """The weight of a source at `depth` analysis pixels inside its edge.

    It fades towards the edge, so that sources hand over smoothly. Outside it falls steeply but never to
    zero: where no frame saw a pixel, the one that came nearest wins with its edge, which is OVS*'s fill.
    """
    return jnp.where(depth >= 0, jnp.minimum(0.1 + depth / 1.5, 1), 0.1 / (1 - 2 * jnp.clip(depth, -500, 0)) ** 6)


def choose_sources(
    comparison: Comparison, tracks: Array, overlay: Array | None, canvas: Canvas, count: int, *, own_first: bool
) -> Choice:
    """The sources of tiles whose corners have the `tracks` (frames, 4, tiles, 2). `overlay` is never copied.

    Each round takes the frame that most raises the corners' log weight, so a corner that nothing
    covers yet comes before a second opinion on one that is covered. A frame from the other side in time is worth
    more, since its errors are opposite. With `own_first` the reference is taken too, and counts as no cover.
    """
    frames, _, tiles, _ = tracks.shape
    steady = jax.lax.stop_gradient(tracks)
    weight, offset = _near(comparison, steady[0], canvas)
    if overlay is not None:
        cell = ((steady + canvas.pad + 0.5) / canvas.stride).astype(jnp.int32)
        is_burnt_in = overlay.at[cell[..., 1], cell[..., 0]].get(mode="clip", wrap_negative_indices=False)
        weight *= jnp.where(is_burnt_in & (np.arange(frames) > 0)[:, None, None], 1e-20, 1)
    worth = weight * visibility(depth_inside(steady, *canvas.size))
    tile, number = jnp.arange(tiles), jnp.arange(frames)[:, None]
    side = np.sign(chain.distances(frames // 2)) == np.array([[1], [-1], [0]])

    def take(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        covered, taken = state  # By later frames, by earlier ones, and by the reference.
        whole, alike = sum(covered), jnp.where(side[0, :, None, None], covered[0], covered[1]) + 1e-4
        gain = jnp.log(whole + worth) + _OTHER_SIDE * jnp.log(1 + worth / alike)
        best = jnp.argmax(jnp.where(taken, -jnp.inf, sum(gain[:, k] for k in range(4))), 0)
        covered += jnp.asarray(side)[:, None, best] * worth[best, :, tile].T
        return (covered, taken | (number == best)), (best, ~taken[best, tile])

    start = (jnp.full((3, 4, tiles), 1e-30), (weight[:, 0] == 0) | (own_first & (number == 0)))
    _, (chosen, fresh) = jax.lax.scan(take, start, length=count - own_first)
    if own_first:
        chosen, fresh = jnp.pad(chosen, [(1, 0), (0, 0)]), jnp.pad(fresh, [(1, 0), (0, 0)], constant_values=True)
    position, weight, offset = (of_frames(each, chosen) for each in (tracks, weight, offset))
    return Choice(chosen, position, weight * fresh[:, None], offset)


def of_frames(values: Array, frame: Array) -> Array:
    """From `values` (frames, 4, tiles, ...), those of each tile's sources `frame` (sources, tiles)."""
    return values[frame[:, None], np.arange(4)[:, None], np.arange(frame.shape[1])]
