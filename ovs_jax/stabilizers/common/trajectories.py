"""Measures a frame's wobble and coverage from the trajectories of points through nearby frames."""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.geometry import Canvas
from ovs_jax.ops.filters import blur
from ovs_jax.ops.sample import depth_inside
from ovs_jax.runtime.jit import compiled, storable
from ovs_jax.types import FrameMotion, PairMotion

_COVERAGE_CELLS = 20  # Along each side of a square picture.
_DRIFT = 0.05  # Pixels of error that a trajectory is taken to gain with each frame.
_EDGE_TOLERANCE = 5e-4  # Pixels. A vertex on the picture's edge is outside, however it rounds.
_FIT_ITERATIONS = 4
# The residual at which a point's weight falls to a quarter, in geometric means of all residuals.
_FIT_TOLERANCE = 2.0  # For the affine fit.
_LOCAL_TOLERANCE = 3.0  # For the local remainder.
_LEAST_RESIDUAL = 0.01  # Pixels.
_AFFINE_PRIOR = 0.05  # Where the inliers' blurred weight falls below this, the affine fit prevails.

_dot = partial(jnp.tensordot, axes=1, precision="highest")


@storable
class FrameMeshes(NamedTuple):
    """Two meshes, of different sizes, over the padded canvas. Both are in analysis pixels."""

    wobble: Array  # (rows, columns, 2): from a point to its smoothed trajectory.
    coverage: Array  # (rows, columns): a point's depth inside the frame that sees it best.


@compiled("canvas", "wobble_reach", "spacing", "stiffness")
def measure_trajectories(
    motions: FrameMotion,
    center: Array,
    sigma: Array,
    canvas: Canvas,
    wobble_reach: int,
    spacing: int,
    stiffness: float,
) -> FrameMeshes:
    """Follows one frame's points through the nearby frames, to measure its wobble and coverage.

    Args:
        motions: A ring buffer of stacked motions, each array (slots, ...).
        center: (), the frame's slot.
        sigma: (), the σ of the Gaussian that smooths each trajectory, in seconds.
        canvas: The canvas that the motions were measured on.
        wobble_reach: The frames on each side that the smoothing reads. With 0 there is no wobble.
        spacing: The analysis pixels between the vertices of the wobble's mesh.
        stiffness: The σ of the Gaussian that blurs the wobble, in cells of its mesh.

    Returns:
        The frame's wobble and coverage.
    """
    chex.assert_rank([motions.interval, center, sigma], [1, 0, 0])
    coverage = _coverage(motions.link, center, canvas)
    points = _padded_mesh(canvas, spacing)
    if wobble_reach == 0:
        return FrameMeshes(jnp.zeros_like(points), coverage)
    inside = _is_inside(points, canvas)
    starts = jnp.asarray(points[inside])
    trajectories = follow.follow_points(motions.link, center, starts, canvas, wobble_reach)
    wobble = _point_wobble(motions, center, trajectories, sigma)
    trust = _scene_weights(motions, center, points[inside], canvas)
    return FrameMeshes(_regularize(wobble, trust, inside, stiffness), coverage)


def _scene_weights(
    motions: FrameMotion, center: Array, points: np.ndarray, canvas: Canvas
) -> Array:
    """Returns (points,): 1 for the scene's points, and next to 0 for those of a large subject."""
    if motions.subject is None:
        return jnp.ones(len(points))
    # Both of the frame's links count, since a shot's first and last frames have only one.
    slots = follow.link_slots(motions.link, center, 1)[0]
    column, row = np.round(canvas.to_grid(points)).astype(int).T
    return jnp.where(jnp.asarray(motions.subject)[slots].any(0)[row, column], 1e-4, 1)


def _padded_mesh(canvas: Canvas, spacing: int) -> np.ndarray:
    """Returns vertices (rows, columns, 2) about `spacing` pixels apart, over the padded canvas."""
    height, width = canvas.padded_size
    return canvas.vertices((height // spacing, width // spacing))


def _is_inside(points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns which of the points (..., 2) lie strictly inside the picture."""
    half_size = np.array([canvas.width, canvas.height]) / 2
    from_center = np.abs(points + 0.5 - half_size)
    return np.all(from_center < half_size - _EDGE_TOLERANCE, axis=-1)


def _coverage(links: PairMotion, center: Array, canvas: Canvas) -> Array:
    """Returns each vertex's greatest depth (rows, columns) inside any frame of its shot."""
    points = _padded_mesh(canvas, canvas.mesh_spacing(_COVERAGE_CELLS))
    reach = len(links.connected) // 2
    trajectories = follow.follow_points(links, center, jnp.reshape(points, (-1, 2)), canvas, reach)
    drift = _DRIFT * np.abs(follow.frame_offsets(reach))
    depth = depth_inside(trajectories, *canvas.size) - drift[:, None]  # (frames, points)
    same_shot = follow.reachable(links, center, reach)
    depth = jnp.where(same_shot[:, None], depth, -jnp.inf)
    return depth.max(0).reshape(points.shape[:2])


def _point_wobble(motions: FrameMotion, center: Array, trajectories: Array, sigma: Array) -> Array:
    """Returns the offset from each point to a line fitted through its trajectory.

    The camera's similarity is taken out first. Unlike a mean, a line leaves steady parallax alone
    at a shot's ends too.

    Args:
        motions: A ring buffer of stacked motions.
        center: (), the frame's slot.
        trajectories: (2 reach + 1, points, 2), from `follow_points`.
        sigma: (), the σ of the fit's Gaussian weights, in seconds.

    Returns:
        (points, 2), in analysis pixels.
    """
    chex.assert_shape(trajectories, (None, None, 2))
    reach = len(trajectories) // 2
    # Until the last line, the axes are (distance in frames, direction: later or earlier).
    crossed = follow.link_slots(motions.link, center, reach)
    times = jnp.cumsum(jnp.asarray(motions.interval)[crossed] * np.array([1, -1]), 0)
    same_shot = follow.reachable(motions.link, center, reach)[1:].reshape(reach, 2)
    weights = jnp.exp(-0.5 * (times / sigma) ** 2) * same_shot

    # The least-squares line's value at time 0 is a weighted sum of the positions.
    total = 1 + weights.sum()  # The frame itself has weight 1.
    first_moment = (weights * times).sum()
    second_moment = (weights * times**2).sum() + 1e-8
    determinant = total * second_moment - first_moment**2
    position_weights = weights * (second_moment - first_moment * times) / determinant

    # A segment of the trajectory moves every position beyond it.
    segment_weights = jnp.cumsum(position_weights[::-1], 0)[::-1]
    _, _, local_motion = follow.track_segments(motions.link, center, trajectories)
    return jnp.tensordot(segment_weights, local_motion, 2, precision="highest")


def _regularize(wobble: Array, trust: Array, inside: np.ndarray, stiffness: float) -> Array:
    """Keeps the wobble of the scene, drops that of moving subjects, and extends it past the frame.

    The result is a robust affine fit, plus the blurred residuals of the points that agree with it.

    Args:
        wobble: (points, 2), at the vertices that are `inside`.
        trust: (points,), how much each of them counts.
        inside: (rows, columns), true on the rectangle of vertices that lie in the picture.
        stiffness: The blur's σ, in cells.

    Returns:
        (rows, columns, 2).
    """
    chex.assert_shape(wobble, (int(inside.sum()), 2))
    positions = np.indices(inside.shape) / np.reshape(inside.shape, (2, 1, 1)) - 0.5
    mesh_basis = np.concatenate([np.ones((1, *inside.shape)), positions], dtype=np.float32)
    basis = mesh_basis[:, inside]  # (3, points): 1, y and x.

    def residuals_of(affine: Array) -> Array:
        return wobble.T - _dot(affine.T, basis)  # (2, points)

    def refit(_: int, affine: Array) -> Array:
        weighted_basis = basis * _inlier_weights(residuals_of(affine), trust, _FIT_TOLERANCE)
        normal_matrix = _dot(weighted_basis, basis.T)
        return _dot(_invert_symmetric(normal_matrix), _dot(weighted_basis, wobble))

    affine = jax.lax.fori_loop(0, _FIT_ITERATIONS, refit, jnp.zeros((3, 2)))
    fitted = _dot(np.moveaxis(mesh_basis, 0, -1), affine)
    return fitted + _blur_inliers(residuals_of(affine), trust, inside, stiffness)


def _inlier_weights(residuals: Array, trust: Array, tolerance: float) -> Array:
    """Returns Geman-McClure weights (points,) for residuals (2, points)."""
    length = jnp.hypot(*residuals)
    geometric_mean = jnp.exp(jnp.average(jnp.log(length + _LEAST_RESIDUAL), weights=trust))
    return trust / (1 + (length / (tolerance * geometric_mean)) ** 2) ** 2


def _blur_inliers(residuals: Array, trust: Array, inside: np.ndarray, sigma: float) -> Array:
    """Spreads residuals (2, points) over the mesh (rows, columns, 2), by normalised convolution."""
    weights = _inlier_weights(residuals, trust, _LOCAL_TOLERANCE)
    rows = np.flatnonzero(inside.any(1))
    columns = np.flatnonzero(inside.any(0))
    sums = jnp.stack([*(residuals * weights), weights], -1).reshape(len(rows), len(columns), 3)
    row_margins = (rows[0], inside.shape[0] - 1 - rows[-1])
    column_margins = (columns[0], inside.shape[1] - 1 - columns[-1])
    blurred = blur(jnp.pad(sums, [row_margins, column_margins, (0, 0)]), sigma)
    return blurred[..., :2] / (blurred[..., 2:] + _AFFINE_PRIOR)


def _invert_symmetric(matrix: Array) -> Array:
    """Inverts a symmetric 3×3 matrix by cofactors."""
    chex.assert_shape(matrix, (3, 3))
    cofactors = jnp.cross(jnp.roll(matrix, -1, 0), jnp.roll(matrix, -2, 0))
    return cofactors / (matrix[0] * cofactors[0]).sum()
