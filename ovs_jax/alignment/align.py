"""The pair aligner that both schedules and training share: the coarse stage, then the fine stage."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.alignment.coarse import mesh_motion
from ovs_jax.alignment.fine import FineInputs, fine_inputs
from ovs_jax.alignment.refine import refine
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import depth_inside, pixel_grid, warp
from ovs_jax.types import Variables, View


class Alignment(NamedTuple):
    """Both stages' results, as displacements in pixels on the canvas's grid."""

    coarse: Array  # From the reference to the neighbour; it makes the aligned neighbour Î.
    fine: Array  # B, from Î to the reference.


def align(
    reference: View,
    neighbor: View,
    evidence: PairMeasurements,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> Alignment:
    """Align `neighbor` to `reference`. Both views lie on the canvas's grid."""
    coarse = coarse_stage(evidence, variables, canvas, config)
    if not config.fine.enabled:
        return Alignment(coarse, jnp.zeros_like(coarse))
    inputs = shared_view(reference, neighbor, coarse, evidence, variables, canvas, config)
    return Alignment(coarse, refine(inputs, variables, config)[0] * canvas.stride)


def coarse_stage(
    evidence: PairMeasurements, variables: Variables, canvas: Canvas, config: Config
) -> Array:
    """Section 3.1: the flow from the reference to its neighbour that the keypoints give."""
    nodes = jnp.asarray(canvas.nodes())
    if config.coarse.kind == "none":
        return jnp.zeros_like(nodes)
    if config.coarse.kind == "homography":
        return mesh.project(jnp.asarray(evidence.matches.homographies[0]), nodes) - nodes
    return mesh.densify(mesh_motion(evidence.matches, variables, canvas, config), canvas.shape)


def shared_view(
    reference: View,
    neighbor: View,
    coarse: Array,
    evidence: PairMeasurements,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> FineInputs:
    """Warp the neighbour by the coarse stage, and find the flow that is left where both see the scene (Eq. 1-3)."""
    aligned = warp_view(neighbor, coarse / canvas.stride)
    if config.fine.flow_network:
        from ovs_jax.models.pwc import (
            PWCNet,
        )  # Flax takes a while to import, and `fast` never needs it.

        network = PWCNet(config.fine.flow_network, config.precision)
        both = reference.mask * aligned.mask  # Two edges that differ would read as motion.
        flow = jnp.asarray(
            network.apply(
                variables["flow"], *((v.image * both)[None] for v in (reference, aligned))
            )
        )[0]
        return fine_inputs(reference, aligned, flow, reference.mask, coarse / canvas.stride)
    # DIS ran before the mesh was known, on what the dominant plane leaves; take the mesh out instead.
    assert evidence.flow is not None
    nodes = jnp.asarray(canvas.nodes())
    total = (
        mesh.project(
            jnp.asarray(evidence.matches.homographies[0]),
            nodes + _on_grid(canvas, evidence.flow.residual),
        )
        - nodes
    )
    flow = total - warp(coarse, (total - coarse) / canvas.stride)
    confidence = _on_grid(canvas, evidence.flow.confidence)
    return fine_inputs(reference, aligned, flow / canvas.stride, confidence, coarse / canvas.stride)


def _on_grid(canvas: Canvas, image: ArrayLike) -> Array:
    return jnp.pad(image, [(canvas.pad // canvas.stride,) * 2] * 2 + [(0, 0)])


def warp_view(view: View, flow: Array) -> View:
    """A view after a backward warp; nothing is seen beyond its edge."""
    warped = warp(jnp.concatenate(view, -1), flow)
    size = flow.shape[-3:-1]
    inside = jnp.clip(depth_inside(pixel_grid(*size) + flow, *size) + 0.5, 0, 1)[..., None]
    return View(warped[..., :-1], warped[..., -1:] * inside)


def ref_to_neighbor(alignment: Alignment, canvas: Canvas) -> Array:
    """Both stages as one flow from the reference to the neighbour, over the whole canvas."""
    ref_to_aligned = -warp(alignment.fine, -alignment.fine / canvas.stride)
    return ref_to_aligned + warp(alignment.coarse, ref_to_aligned / canvas.stride)
