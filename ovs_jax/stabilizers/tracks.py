"""What the chained flows tell the `dense` stabiliser about one frame: its wobble, and how far it can move."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops import mesh
from ovs_jax.ops.filters import blur
from ovs_jax.ops.sample import depth_inside
from ovs_jax.synthesis import chain
from ovs_jax.types import Canvas, Step


class Survey(NamedTuple):
    """Meshes over the padded canvas, in analysis pixels."""

    wobble: Array  # (rows, columns, 2): the move that puts a point on its smoothed track.
    coverage: Array  # (rows, columns): how deep a point lies inside the frame that sees it best.


@partial(jax.jit, static_argnames=("canvas", "reach", "cell", "stiffness"))
def survey(steps: Step, center: Array, sigma: Array, canvas: Canvas, reach: int, cell: int, stiffness: float) -> Survey:
    """Follow a grid of points through the ring of `steps`, and smooth their tracks over `sigma` seconds."""
    shape = (canvas.padded_size[0] // cell, canvas.padded_size[1] // cell)
    points = mesh.vertices(shape, canvas.padded_size) - canvas.pad
    tracks = chain.follow(steps.link, center, points.reshape(-1, 2), canvas, reach)
    reachable = chain.reachable(steps.link, center, reach)
    doubt = 0.05 * np.abs(chain.distances(reach))[:, None]  # Errors add up along a chain.
    coverage = jnp.where(reachable[:, None], depth_inside(tracks, *canvas.size) - doubt, -jnp.inf).max(0)
    wobble = _to_smooth_track(steps, center, tracks, reachable, sigma, reach)
    return Survey(_regularize(wobble.reshape(*shape, 2), points, canvas, stiffness), coverage.reshape(shape))


def _to_smooth_track(steps: Step, center: Array, tracks: Array, reachable: Array, sigma: Array, reach: int) -> Array:
    """The offset of a Gaussian-weighted line through each track, once the camera's similarity is taken out.
    A line, not a mean, so that steady parallax is left alone at a shot's ends too."""
    crossed = chain.crossings(steps.link, center, reach)
    times = jnp.cumsum(jnp.asarray(steps.interval)[crossed] * np.array([1, -1]), 0)
    weight = jnp.exp(-0.5 * (times / sigma) ** 2) * reachable[1:].reshape(reach, 2)
    total, first, second = 1 + weight.sum(), (weight * times).sum(), (weight * times**2).sum() + 1e-8
    weight = weight * (second - first * times) / (total * second - first**2)
    onward = jnp.cumsum(weight[::-1], 0)[::-1]  # A step moves every later point of the track.
    after = tracks[1:].reshape(reach, 2, -1, 2)
    before = jnp.concatenate([jnp.stack([tracks[:1], tracks[:1]], 1), after[:-1]])
    camera = jnp.asarray(steps.link.similarities)[crossed, np.arange(2)]
    left_over = after - jax.vmap(jax.vmap(mesh.project))(camera, before)
    return jnp.tensordot(onward, left_over, 2, precision=jax.lax.Precision.HIGHEST)


def _regularize(wobble: Array, points: Array, canvas: Canvas, stiffness: float) -> Array:
    """Keep what the scene does as a whole, and drop what a subject does by itself: an affine fit that
    ignores outliers, then the blurred remainder of the points that agree with it."""
    inside = (depth_inside(points, *canvas.size) > 0)[..., None].astype(jnp.float32)
    unit = points / jnp.array([canvas.width, canvas.height]) - 0.5
    basis = jnp.concatenate([jnp.ones_like(inside), unit], -1)

    def agreement(error: Array, tolerance: float) -> Array:
        length = jnp.linalg.norm(error, axis=-1, keepdims=True)
        scale = jnp.exp((jnp.log(length + 0.01) * inside).sum() / inside.sum())
        return inside / (1 + (length / (tolerance * scale)) ** 2) ** 2

    def refit(_: int, fit: Array) -> Array:
        weighted = basis * agreement(wobble - fit, 2.0)
        normal = (weighted[..., None] * basis[..., None, :]).sum((0, 1))
        solution = _inverse(normal)[..., None] * (weighted[..., None] * wobble[..., None, :]).sum((0, 1))
        return (basis[..., None] * solution.sum(1)).sum(-2)

    fit = jax.lax.fori_loop(0, 4, refit, jnp.zeros_like(wobble))
    weight = agreement(wobble - fit, 3.0)
    local = blur(jnp.concatenate([(wobble - fit) * weight, weight], -1), stiffness)
    return fit + local[..., :2] / (local[..., 2:] + 0.05)


def _inverse(matrix: Array) -> Array:
    """Of a symmetric 3×3 matrix, by cofactors."""
    cofactors = jnp.cross(jnp.roll(matrix, -1, 0), jnp.roll(matrix, -2, 0))
    return cofactors / (matrix[0] * cofactors[0]).sum()
