"""The coarse stage, Section 3.1, which is DUT's motion estimation.

`motion/` has matched keypoints, and fitted a homography to each of two planes. Here each vertex of
a mesh blends those homographies, and a network adds the motion that they leave.
"""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.alignment.deep_homography import deep_homography_flow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.filters import median
from ovs_jax.types import Matches, Variables

VERTEX_RADIUS = 200 / 640  # DUT's neighbourhood of a vertex, as a share of the frame's length.
_DOMINANT_PLANE_VOTES = 0.1  # It starts with these, so it wins where no keypoint is near.
_MEDIAN_RADIUS = 2  # In vertices.


def coarse_stage(
    matches: Matches, pictures: Array, variables: Variables, canvas: Canvas, config: Config
) -> tuple[Array | None, Array]:
    """Finds the flow that warps a neighbour towards its reference.

    Args:
        matches: One pair's, or with leading axes, a batch's.
        pictures: The reference and the neighbour on the grid, (..., 2, rows, columns, 3).
        variables: The pipeline's networks.
        canvas: The canvas.
        config: The pipeline's settings.

    Returns:
        The motion of the mesh's vertices (..., mesh rows, mesh columns, 2), if there is a mesh, and
        the flow `aligned_to_neighbor` (..., rows, columns, 2) on the grid. Both are in pixels.
    """
    if matches.points.ndim > 2:
        one_pair = partial(coarse_stage, variables=variables, canvas=canvas, config=config)
        return jax.vmap(one_pair)(matches, pictures)
    if config.coarse.kind == "mesh":
        motion = mesh_motion(matches, variables, canvas, config)
        return motion, mesh.densify(motion, canvas.shape)

    # The baseline and the ablations of Table 2.
    if config.coarse.kind == "deep_homography":
        return None, deep_homography_flow(pictures, variables, canvas, config)
    nodes = canvas.nodes()
    if config.coarse.kind == "homography":
        return None, mesh.project(matches.homographies[0], nodes) - nodes
    return None, jnp.zeros_like(nodes)


def mesh_motion(matches: Matches, variables: Variables, canvas: Canvas, config: Config) -> Array:
    """Returns each vertex's displacement (rows, columns, 2) from reference to neighbour."""
    vertices = coarse_vertices(canvas, config)
    frame_length = max(canvas.size)
    motion = blend_homographies(matches, vertices, frame_length)
    if config.coarse.network is None:
        return motion

    keypoint_motion = matches.targets - matches.points
    residuals = keypoint_motion - blend_homographies(matches, matches.points, frame_length)
    offsets = (matches.points - vertices.reshape(-1, 1, 2)) / frame_length
    valid = jnp.any(matches.membership > 0, -1)
    refiner = models.MeshRefiner(config.coarse.network, config.precision).bind(variables["coarse"])
    refinement = refiner(residuals, offsets, valid).reshape(motion.shape)
    return motion + median(refinement, _MEDIAN_RADIUS)


def coarse_vertices(canvas: Canvas, config: Config) -> np.ndarray:
    """Returns the mesh's vertices (rows, columns, 2) over the padded canvas, in pixels."""
    shape = [max(math.ceil(side / config.coarse.cell), 2) for side in canvas.padded_size]
    return canvas.vertices(shape)


def blend_homographies(matches: Matches, points: np.ndarray, frame_length: int) -> Array:
    """Moves points by the two homographies, weighted by their shares of the keypoints nearby.

    Args:
        matches: One pair's.
        points: (..., 2), in pixels.
        frame_length: The frame's longer side, in pixels.

    Returns:
        The points' displacements (..., 2).
    """
    chex.assert_shape(matches.homographies, (2, 3, 3))
    # These are (..., keypoints). A keypoint's vote fades with distance, so the blend is smooth.
    dx = points[..., 0, None] - matches.points[:, 0]
    dy = points[..., 1, None] - matches.points[:, 1]
    nearness = jnp.maximum(1 - (dx**2 + dy**2) / (VERTEX_RADIUS * frame_length) ** 2, 0) ** 2

    votes = jnp.dot(nearness, matches.membership, precision="highest")  # (..., planes)
    second_share = votes[..., 1:] / (votes[..., :1] + votes[..., 1:] + _DOMINANT_PLANE_VOTES)
    by_dominant = mesh.project(matches.homographies[0], points)
    by_second = mesh.project(matches.homographies[1], points)
    return by_dominant + second_share * (by_second - by_dominant) - points
