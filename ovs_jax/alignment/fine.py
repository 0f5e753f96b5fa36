"""The first half of the fine stage, Eq. 1-3: the flow inside the shared view, reversed."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ovs_jax.ops.filters import edges
from ovs_jax.ops.splat import reverse_flow
from ovs_jax.types import View


class FineInputs(NamedTuple):
    """The 15 channels of Eq. 3, then the flow's confidence and the coarse stage's flow.
    All lie on the canvas's grid, flows in its cells."""

    reference: Array  # I_i
    aligned: Array  # Î_{i-1}, the neighbour after the coarse stage.
    reference_mask: Array  # M_i
    aligned_mask: Array  # M̂_{i-1}
    shared: Array  # M̃_i
    aligned_to_ref: Array  # The reversed flow of Eq. 2.
    ref_to_aligned: Array  # Op of Eq. 1.
    reference_edges: Array  # G_i
    aligned_edges: Array  # Ĝ_{i-1}
    confidence: Array  # Of `aligned_to_ref`, in 0..1; 0 outside the shared view.
    coarse: Array


def fine_inputs(
    reference: View, aligned: View, ref_to_aligned: Array, confidence: Array, coarse: Array
) -> FineInputs:
    """Eq. 1-3, from a flow and its confidence on the reference's grid."""
    flow = ref_to_aligned * reference.mask
    carried, reached = reverse_flow(jnp.concatenate([flow, confidence], -1), reference.mask)
    shared = reached * aligned.mask
    return FineInputs(
        reference.image,
        aligned.image,
        reference.mask,
        aligned.mask,
        shared,
        carried[..., :2] * (shared > 0),
        flow,
        edges(reference.image),
        edges(aligned.image),
        carried[..., 2:] * shared,
        coarse,
    )
