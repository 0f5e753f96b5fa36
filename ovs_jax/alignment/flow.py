"""Eq. 1 and 2: the flow that the coarse stage leaves inside the shared view, and its reverse."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array

from ovs_jax import models
from ovs_jax.config import Config
from ovs_jax.ops.filters import edges
from ovs_jax.ops.sample import depth_inside, flow_targets, warp
from ovs_jax.ops.splat import reverse_flow
from ovs_jax.types import Variables, View


class FineInputs(NamedTuple):
    """What the fine stage predicts affinities from.

    Each is (..., rows, columns, channels) on the canvas's grid, and flows are in its cells. The
    first nine are Eq. 3's 15 channels. Only `lightweight` reads the last two.
    """

    reference: Array  # I_i, RGB in 0..1.
    aligned: Array  # Î_{i-1}
    reference_mask: Array  # M_i
    aligned_mask: Array  # M̂_{i-1}
    shared: Array  # M̃_i, the mask of the shared view.
    aligned_to_ref: Array  # The reversed flow of Eq. 2, which is 0 outside the shared view.
    ref_to_aligned: Array  # Op of Eq. 1.
    reference_edges: Array  # G_i
    aligned_edges: Array  # Ĝ_{i-1}
    confidence: Array  # That of `aligned_to_ref`, in 0..1.
    aligned_to_neighbor: Array  # The coarse stage's flow.


def warp_view(view: View, flow: Array) -> View:
    """Warps a view backward by a flow in its own pixels. Its mask is 0 past its edge."""
    warped = warp(jnp.concatenate(view, -1), flow)
    depth = depth_inside(flow_targets(flow), *flow.shape[-3:-1])
    inside = jnp.clip(depth + 0.5, 0, 1)[..., None]
    return View(warped[..., :-1], warped[..., -1:] * inside)


def estimate_flow(reference: View, aligned: View, variables: Variables, config: Config) -> Array:
    """Eq. 1: runs the flow network, and returns `ref_to_aligned` (..., rows, columns, 2)."""
    # Both pictures are cut to what both hold, since two different edges would read as motion.
    both = reference.mask * aligned.mask
    *batch, rows, columns, _ = both.shape
    first = (reference.image * both).reshape(-1, rows, columns, 3)
    second = (aligned.image * both).reshape(-1, rows, columns, 3)
    flow = models.flow_network(config).bind(variables["flow"])(first, second)
    chex.assert_shape(flow, (len(first), rows, columns, 2))
    return flow.astype(jnp.float32).reshape(*batch, rows, columns, 2)


def fine_inputs(
    reference: View,
    aligned: View,
    ref_to_aligned: Array,
    confidence: Array,
    aligned_to_neighbor: Array,
) -> FineInputs:
    """Eq. 2: reverses the flow, and gathers it with the other inputs of Eq. 3.

    Args:
        reference: I_i and M_i, on the canvas's grid.
        aligned: Î_{i-1} and M̂_{i-1}.
        ref_to_aligned: (..., rows, columns, 2), in cells.
        confidence: (..., rows, columns, 1), that flow's.
        aligned_to_neighbor: The coarse stage's flow, in cells.
    """
    ref_to_aligned = ref_to_aligned * reference.mask
    flow_and_confidence = jnp.concatenate([ref_to_aligned, confidence], -1)
    flow_and_confidence, reached = reverse_flow(flow_and_confidence, reference.mask)
    shared = reached * aligned.mask
    return FineInputs(
        reference=reference.image,
        aligned=aligned.image,
        reference_mask=reference.mask,
        aligned_mask=aligned.mask,
        shared=shared,
        aligned_to_ref=flow_and_confidence[..., :2] * (shared > 0),
        ref_to_aligned=ref_to_aligned,
        reference_edges=edges(reference.image),
        aligned_edges=edges(aligned.image),
        confidence=flow_and_confidence[..., 2:] * shared,
        aligned_to_neighbor=aligned_to_neighbor,
    )
