"""Aligns a neighbour to its reference, over the reference's whole padded canvas."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment import lightweight
from ovs_jax.alignment.affinity import Affinities, Training, predict_affinities
from ovs_jax.alignment.coarse import coarse_stage
from ovs_jax.alignment.flow import estimate_flow, fine_inputs, warp_view
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements
from ovs_jax.ops.propagate import propagate
from ovs_jax.ops.sample import warp
from ovs_jax.types import Variables, View


class Alignment(NamedTuple):
    """The two stages' flows, each (..., rows, columns, 2) in pixels, and how they came about."""

    aligned_to_neighbor: Array  # The coarse stage's. Warping the neighbour by it gives Î.
    aligned_to_ref: Array  # The fine stage's, which is the paper's B.
    mesh: Array | None  # The motion of the coarse mesh's vertices, if there is a mesh.
    shared: Array | None = None  # M̃. This and the next are None if the fine stage is off.
    affinities: Affinities | None = None


def align(
    reference: View,
    neighbor: View,
    measurements: PairMeasurements,
    variables: Variables,
    canvas: Canvas,
    config: Config,
    training: Training | None = None,
) -> Alignment:
    """Runs Section 3.1 and Section 3.2 on one pair, or with leading axes, on a batch.

    Args:
        reference: I_i and M_i, (..., rows, columns, channels) on the canvas's grid.
        neighbor: I_{i-1} and M_{i-1}, likewise.
        measurements: The pair's matched keypoints, from `motion.measure.measure`.
        variables: The pipeline's networks.
        canvas: The canvas.
        config: The pipeline's settings.
        training: Given while the affinity model is being trained.
    """
    chex.assert_shape([reference.image, neighbor.image], (..., *canvas.shape, 3))
    chex.assert_shape([reference.mask, neighbor.mask], (..., *canvas.shape, 1))
    fine = config.fine

    # Section 3.1: a mesh warps the neighbour towards the reference.
    pictures = jnp.stack([reference.image, neighbor.image], -4)
    mesh, coarse = coarse_stage(measurements.matches, pictures, variables, canvas, config)
    if not fine.enabled:
        return Alignment(coarse, jnp.zeros_like(coarse), mesh)
    aligned = warp_view(neighbor, canvas.to_cells(coarse))

    # Eq. 1-2: optical flow finds the motion that is left, where both pictures see the scene.
    if fine.flow_network:
        flow = estimate_flow(reference, aligned, variables, config)
        confidence = reference.mask
    else:
        flow, confidence = lightweight.flow_from_dis(measurements, coarse, canvas)
    inputs = fine_inputs(reference, aligned, flow, confidence, canvas.to_cells(coarse))

    # Eq. 3-5: a network predicts which pixels move alike.
    if lightweight.has_papers_affinities(fine):
        affinities = predict_affinities(inputs, variables, config, training)
    else:
        affinities = lightweight.predict_affinities(inputs, variables, config, training)

    # Eq. 6-12: the flow spreads along those affinities, out of the shared view.
    propagated = propagate(
        affinities.initial,
        affinities.affinity,
        affinities.shared,
        fine.steps,
        fine.slow_update,
        reverse_only=training is not None,
    )
    if fine.halved:
        propagated = lightweight.restore_full_grid(propagated, inputs)
    return Alignment(coarse, canvas.to_pixels(propagated), mesh, inputs.shared, affinities)


def ref_to_neighbor(alignment: Alignment, canvas: Canvas) -> Array:
    """Composes both stages into one flow (..., rows, columns, 2), in pixels."""
    fine = alignment.aligned_to_ref
    ref_to_aligned = -warp(fine, canvas.to_cells(-fine))  # One fixed-point step inverts it.
    return ref_to_aligned + warp(alignment.aligned_to_neighbor, canvas.to_cells(ref_to_aligned))
