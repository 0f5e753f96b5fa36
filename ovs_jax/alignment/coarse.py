"""The coarse stage's mesh (Section 3.1): each vertex blends the planes' homographies, then a network refines it."""

import math

import jax.numpy as jnp
from jax import Array

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.filters import median
from ovs_jax.types import Matches, Variables

RADIUS = 200 / 640  # DUT's neighbourhood of a vertex, as a share of the frame's length.


def mesh_vertices(canvas: Canvas, cell: int) -> Array:
    """Vertices about `cell` pixels apart over the padded canvas, in the picture's pixels."""
    rows, columns = (max(math.ceil(side / cell), 2) for side in canvas.padded_size)
    return mesh.vertices((rows, columns), canvas.padded_size) - canvas.pad


def mesh_motion(matches: Matches, variables: Variables, canvas: Canvas, config: Config) -> Array:
    """Each vertex's displacement from the reference to the neighbour."""
    vertices, length = mesh_vertices(canvas, config.coarse.cell), max(canvas.size)
    motion = plane_motion(matches, vertices, length)
    if config.coarse.network is None:
        return motion
    from ovs_jax.models.mesh_refiner import (
        MeshRefiner,
    )  # Flax takes a while to import, and `fast` never needs it.

    points = jnp.asarray(matches.points)
    residuals = matches.targets - points - plane_motion(matches, points, length)
    offsets = (points - vertices.reshape(-1, 1, 2)) / length
    network = MeshRefiner(config.coarse.network, config.precision)
    refinement = network.apply(
        variables["coarse"], residuals, offsets, jnp.any(matches.membership > 0, -1)
    )
    return motion + median(jnp.asarray(refinement).reshape(motion.shape), 2)


def plane_motion(matches: Matches, points: Array, length: int) -> Array:
    """The displacement of `points` (..., 2) in a frame `length` pixels long: the two homographies, blended
    by their share of the keypoints nearby. The neighbourhood fades at its rim, so the blend is smooth."""
    distance2 = sum((points[..., axis, None] - matches.points[:, axis]) ** 2 for axis in (0, 1))
    near = jnp.maximum(1 - distance2 / (RADIUS * length) ** 2, 0) ** 2
    votes = jnp.dot(near, matches.membership, precision="highest")
    share = votes[..., 1:] / (votes[..., :1] + votes[..., 1:] + 0.1)
    dominant, other = (
        mesh.project(jnp.asarray(homography), points) for homography in matches.homographies
    )
    return dominant + share * (other - dominant) - points
