"""Eq. 1 without a network, from the flow that OpenCV's DIS measured on the host."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import warp


def flow_from_dis(
    measurements: PairMeasurements, aligned_to_neighbor: Array, canvas: Canvas
) -> tuple[Array, Array]:
    """Returns the part of DIS's flow that the coarse stage leaves.

    DIS runs before the mesh is known, on a neighbour that is warped by the dominant homography. So
    that homography is put back, and the coarse stage's flow is taken out instead.

    Args:
        measurements: One pair's, or with leading axes, a batch's.
        aligned_to_neighbor: The coarse stage's flow (..., rows, columns, 2), in pixels.
        canvas: The canvas.

    Returns:
        `ref_to_aligned` (..., rows, columns, 2) in cells, and its confidence with one channel.
    """
    assert measurements.flow is not None
    nodes = canvas.nodes()
    dominant = measurements.matches.homographies[..., 0, None, None, :, :]
    residual = _pad_to_grid(measurements.flow.residual, canvas)
    ref_to_neighbor = mesh.project(dominant, nodes + residual) - nodes

    first_guess = canvas.to_cells(ref_to_neighbor - aligned_to_neighbor)
    ref_to_aligned = ref_to_neighbor - warp(aligned_to_neighbor, first_guess)
    return canvas.to_cells(ref_to_aligned), _pad_to_grid(measurements.flow.confidence, canvas)


def _pad_to_grid(cells: ArrayLike, canvas: Canvas) -> Array:
    """Pads the picture's cells (..., H, W, C) with zeros, to the whole grid."""
    margin = canvas.pad // canvas.stride
    return jnp.pad(cells, [(0, 0)] * (jnp.ndim(cells) - 3) + [(margin, margin)] * 2 + [(0, 0)])
