"""Takes the fine stage to a grid of half the size and back, which saves most of its work."""

import jax
from jax import Array

from ovs_jax.alignment.flow import FineInputs
from ovs_jax.alignment.lightweight.formula import keep_confident_flow
from ovs_jax.ops.filters import double, halve

_LEAST_WEIGHT = 1e-4  # Of a flow that is inside the shared view, but has no confidence.


def halve_inputs(inputs: FineInputs) -> FineInputs:
    """Averages each 2×2 block of nodes. Flows stay in cells of the full grid."""

    def flow_weight(inputs: FineInputs) -> Array:
        return inputs.confidence + _LEAST_WEIGHT * inputs.shared

    weighted = inputs._replace(aligned_to_ref=inputs.aligned_to_ref * flow_weight(inputs))
    halved = jax.tree.map(halve, weighted)
    return halved._replace(aligned_to_ref=halved.aligned_to_ref / (flow_weight(halved) + 1e-12))


def restore_full_grid(flow: Array, inputs: FineInputs) -> Array:
    """Enlarges a halved flow to the grid of `inputs`, and puts their measured detail back."""
    return keep_confident_flow(double(flow, inputs.shared.shape[-3:-1]), inputs)
