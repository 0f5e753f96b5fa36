"""Meshes: coarse grids of displacements laid over a picture, and the warps that they define.

A mesh of (rows, columns) divides the picture into that many equal cells and holds one vertex at the
centre of each, so it means the same at any resolution, and a dense field is a mesh of one-pixel cells.
Between vertices it is bilinear; past the outer ones it continues linearly.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.ops.sample import bilinear, cell_of, pixel_grid, warp

Size = tuple[float, float]  # (height, width)
_FEW = 160  # Vertices on a side.


def rescale(points: Array, source: Size, target: Size) -> Array:
    """The same places in a picture resized from `source` to `target`."""
    return (points + 0.5) * jnp.array([target[1] / source[1], target[0] / source[0]]) - 0.5


def vertices(shape: tuple[int, int], size: tuple[int, int]) -> Array:
    """Where the vertices of a mesh of `shape` lie in a picture of `size`, (rows, columns, 2)."""
    return rescale(pixel_grid(*shape), shape, size)


def at_points(mesh: Array, points: Array, size: tuple[int, int]) -> Array:
    """The mesh's value at points of a picture of `size`."""
    return bilinear(mesh, rescale(points, size, (mesh.shape[-3], mesh.shape[-2])), extend=True)


def on_grid(mesh: Array, ys: Array, xs: Array, size: Size) -> Array:
    """`at_points` for every pairing of rows `ys` and columns `xs`, one axis at a time."""
    return along(along(mesh, xs, size[1], -2), ys, size[0], -3)


def along(mesh: Array, positions: Array, length: float, axis: int) -> Array:
    """The mesh at `positions` on one axis, along which the picture is `length` long."""
    count, later = mesh.shape[axis], (-axis - 1) % mesh.ndim
    first, way = cell_of((positions + 0.5) * (count / length) - 0.5, count, extend=True)
    if 1 < count <= _FEW:  # A matrix product is faster than the gathers.
        blend = (
            jax.nn.one_hot(first, count) * (1 - way[:, None])
            + jax.nn.one_hot(first + 1, count) * way[:, None]
        )
        return jnp.moveaxis(jnp.tensordot(mesh, blend, (axis, 1), precision="highest"), -1, axis)
    before, after = (jnp.take(mesh, first + step, axis, mode="clip") for step in (0, 1))
    return before + (after - before) * way.reshape(-1, *[1] * later)


def densify(mesh: Array, size: tuple[int, int]) -> Array:
    """The mesh's value at every pixel of a picture of `size`."""
    return on_grid(mesh, jnp.arange(size[0]), jnp.arange(size[1]), size)


def mesh_warp(image: Array, mesh: Array) -> Array:
    """Backward warp by a mesh of displacements in the image's pixels."""
    return warp(image, densify(mesh, (image.shape[-3], image.shape[-2])))


def project(homography: Array, points: Array) -> Array:
    """Map points (..., 2) through one 3×3 homography, without a matrix product that a TPU would round."""
    mapped = (
        points[..., :1] * homography[:, 0] + points[..., 1:] * homography[:, 1] + homography[:, 2]
    )
    return mapped[..., :2] / jnp.maximum(mapped[..., 2:], 0.1)
