"""Meshes, which are coarse grids of displacements laid over a picture, and homographies.

A mesh of (rows, columns) divides the picture into that many equal cells, and has one vertex at the
centre of each. So it means the same at any resolution, and a dense field is a mesh of one-pixel
cells. Between vertices it is bilinear, and past the outer ones it continues linearly.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.geometry import rescale
from ovs_jax.ops.sample import bilinear
from ovs_jax.ops.taps import linear_taps

_MOST_FOR_MATRIX = 160  # Up to this many vertices on a side, a matrix product beats two gathers.
_LEAST_DEPTH = 0.1  # Keeps points near a homography's horizon finite.


def at_points(mesh: Array, points: Array, size: tuple[int, int]) -> Array:
    """Interpolates a mesh at scattered points.

    Args:
        mesh: (*batch, rows, columns, C).
        points: (*batch, ..., 2), in the pixels of a picture of `size`.
        size: The (height, width) of the picture that the mesh covers.

    Returns:
        (*batch, ..., C).
    """
    return bilinear(mesh, rescale(points, size, mesh.shape[-3:-1]), extend=True)


def densify(mesh: Array, size: tuple[int, int]) -> Array:
    """Interpolates a mesh (..., rows, columns, C) at every pixel, giving (..., *size, C)."""
    return on_grid(mesh, jnp.arange(size[0]), jnp.arange(size[1]), size)


def on_grid(mesh: Array, ys: Array, xs: Array, size: tuple[float, float]) -> Array:
    """Interpolates a mesh where some rows cross some columns.

    Args:
        mesh: (..., rows, columns, C).
        ys: (H,), in the pixels of a picture of `size`.
        xs: (W,), likewise.
        size: The (height, width) of the picture that the mesh covers.

    Returns:
        (..., H, W, C).
    """
    at_columns = along(mesh, xs, size[1], axis=-2)
    return along(at_columns, ys, size[0], axis=-3)


def along(mesh: Array, positions: Array, length: float, axis: int) -> Array:
    """Interpolates a mesh along one of its axes.

    Args:
        mesh: Values with the vertices on `axis`.
        positions: (P,), in pixels.
        length: The picture's extent along that axis, in pixels.
        axis: The axis to interpolate.

    Returns:
        The mesh with P values on `axis`.
    """
    count = mesh.shape[axis]
    taps = linear_taps((positions + 0.5) * (count / length) - 0.5, count, extend=True)
    first = taps.first.astype(jnp.int32)
    fraction = taps.weights[1]
    if 1 < count <= _MOST_FOR_MATRIX:
        matrix = jax.nn.one_hot(first, count) * (1 - fraction[:, None])
        matrix += jax.nn.one_hot(first + 1, count) * fraction[:, None]
        return jnp.moveaxis(jnp.tensordot(mesh, matrix, (axis, 1), precision="highest"), -1, axis)
    before = jnp.take(mesh, first, axis, mode="clip")
    after = jnp.take(mesh, first + 1, axis, mode="clip")
    later_axes = (-axis - 1) % mesh.ndim
    return before + (after - before) * fraction.reshape(-1, *[1] * later_axes)


def project(homography: ArrayLike, points: ArrayLike) -> Array:
    """Maps points through a homography, without a matrix product, which a TPU would round.

    Args:
        homography: (..., 3, 3). Its leading axes broadcast against the points'.
        points: (..., 2).

    Returns:
        (..., 2).
    """
    matrix, points = jnp.asarray(homography), jnp.asarray(points)
    mapped = points[..., :1] * matrix[..., 0] + points[..., 1:] * matrix[..., 1] + matrix[..., 2]
    return mapped[..., :2] / jnp.maximum(mapped[..., 2:], _LEAST_DEPTH)
