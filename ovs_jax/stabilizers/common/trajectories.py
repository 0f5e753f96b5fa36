"""What the chained flows tell the `dense` stabiliser about one frame: its wobble, and how far it can move."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.geometry import Canvas
from ovs_jax.ops.filters import blur
from ovs_jax.ops.sample import depth_inside
from ovs_jax.runtime.jit import compiled, storable
from ovs_jax.types import FrameMotion


@storable
class Survey(NamedTuple):
    """Meshes over the padded canvas, in analysis pixels."""

    wobble: Array  # (rows, columns, 2): the move that puts a point on its smoothed track.
    coverage: Array  # (rows, columns): how deep a point lies inside the frame that sees it best.


@compiled("canvas", "near", "cell", "stiffness")
def survey(
    steps: FrameMotion,
    center: Array,
    sigma: Array,
    canvas: Canvas,
    near: int,
    cell: int,
    stiffness: float,
) -> Survey:
    """Follow points through the ring of `steps`, and smooth their tracks over `sigma` seconds, in `near` frames."""
    points = _vertices(canvas, cell)
    inside = ((points > -0.5) & (points < np.array(canvas.size[::-1]) - 0.5)).all(-1)
    tracks = follow.follow_points(steps.link, center, jnp.asarray(points[inside]), canvas, near)
    wobble = _to_smooth_track(
        steps, center, tracks, follow.reachable(steps.link, center, near), sigma, near
    )
    return Survey(_regularize(wobble, inside, stiffness), _coverage(steps, center, canvas))


def _vertices(canvas: Canvas, cell: int) -> np.ndarray:
    ys, xs = (
        (np.arange(side // cell) + 0.5) * (side / (side // cell)) - 0.5
        for side in canvas.padded_size
    )
    return np.dstack(np.meshgrid(xs, ys)).astype(np.float32) - canvas.pad


def _coverage(steps: FrameMotion, center: Array, canvas: Canvas) -> Array:
    points, reach = _vertices(canvas, canvas.mesh_spacing(20)), len(steps.interval) // 2
    tracks = follow.follow_points(steps.link, center, jnp.reshape(points, (-1, 2)), canvas, reach)
    doubt = 0.05 * np.abs(follow.distances(reach))[:, None]  # Errors add up along a chain.
    depth = depth_inside(tracks, *canvas.size) - doubt
    depth = jnp.where(follow.reachable(steps.link, center, reach)[:, None], depth, -jnp.inf)
    return depth.max(0).reshape(points.shape[:2])


def _to_smooth_track(
    steps: FrameMotion, center: Array, tracks: Array, reachable: Array, sigma: Array, reach: int
) -> Array:
    """The offset of a Gaussian-weighted line through each track, once the camera's similarity is taken out.
    A line, not a mean, so that steady parallax is left alone at a shot's ends too."""
    crossed = follow.crossings(steps.link, center, reach)
    times = jnp.cumsum(jnp.asarray(steps.interval)[crossed] * np.array([1, -1]), 0)
    weight = jnp.exp(-0.5 * (times / sigma) ** 2) * reachable[1:].reshape(reach, 2)
    total, first, second = (
        1 + weight.sum(),
        (weight * times).sum(),
        (weight * times**2).sum() + 1e-8,
    )
    weight = weight * (second - first * times) / (total * second - first**2)
    onward = jnp.cumsum(weight[::-1], 0)[::-1]  # A step moves every later point of the track.
    _, _, left_over = follow.track_segments(steps.link, center, tracks)
    return jnp.tensordot(onward, left_over, 2, precision=jax.lax.Precision.HIGHEST)


def _regularize(wobble: Array, inside: np.ndarray, stiffness: float) -> Array:
    """Keep what the scene does as a whole, and drop what a subject does by itself: an affine fit that ignores
    outliers, then the blurred remainder of the points that agree with it. `wobble` is for the points `inside`."""
    places = np.indices(inside.shape) / np.reshape(inside.shape, (2, 1, 1)) - 0.5
    whole = np.concatenate([np.ones((1, *inside.shape)), places], dtype=np.float32)
    basis, dot = whole[:, inside], partial(jnp.tensordot, axes=1, precision="highest")

    def miss(solution: Array, tolerance: float) -> tuple[Array, Array]:
        error = wobble.T - dot(solution.T, basis)
        length = jnp.hypot(*error)
        return error, 1 / (
            1 + (length / (tolerance * jnp.exp(jnp.log(length + 0.01).mean()))) ** 2
        ) ** 2

    def refit(_: int, solution: Array) -> Array:
        weighted = basis * miss(solution, 2.0)[1]
        return dot(_inverse(dot(weighted, basis.T)), dot(weighted, wobble))

    solution = jax.lax.fori_loop(0, 4, refit, jnp.zeros((3, 2)))
    error, weight = miss(solution, 3.0)
    rows, columns = (np.asarray(inside.any(axis)) for axis in (1, 0))
    sums = jnp.stack([*(error * weight), weight], -1).reshape(rows.sum(), columns.sum(), 3)
    margins = [(int(each.argmax()), int(each[::-1].argmax())) for each in (rows, columns)]
    local = blur(jnp.pad(sums, [*margins, (0, 0)]), stiffness)
    return dot(np.moveaxis(whole, 0, -1), solution) + local[..., :2] / (local[..., 2:] + 0.05)


def _inverse(matrix: Array) -> Array:
    """Of a symmetric 3×3 matrix, by cofactors."""
    cofactors = jnp.cross(jnp.roll(matrix, -1, 0), jnp.roll(matrix, -2, 0))
    return cofactors / (matrix[0] * cofactors[0]).sum()
