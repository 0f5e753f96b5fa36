"""Eq. 3-5 for the configs that depart from them: by the formula, on a halved grid, or both."""

import jax.numpy as jnp

from ovs_jax.alignment.affinity import (
    Affinities,
    Training,
    apply_heads,
    network_input,
    positive_factor,
    run_affinity_model,
)
from ovs_jax.alignment.flow import FineInputs
from ovs_jax.alignment.lightweight.context import context_channels, flow_head_gain
from ovs_jax.alignment.lightweight.formula import formula_affinity, formula_flow
from ovs_jax.alignment.lightweight.halving import halve_inputs
from ovs_jax.config import Config, FineConfig, UNetConfig
from ovs_jax.types import Variables


def has_papers_affinities(fine: FineConfig) -> bool:
    """Tells whether a config takes Eq. 3-5 as they are, with none of this package's parts."""
    is_compact = takes_context(fine) or _corrects_formula(fine)
    return fine.network is not None and not fine.halved and not is_compact


def takes_context(fine: FineConfig) -> bool:
    """Tells whether the affinity model gets `context_channels` too."""
    return isinstance(fine.network, UNetConfig) and fine.network.context


def predict_affinities(
    inputs: FineInputs, variables: Variables, config: Config, training: Training | None
) -> Affinities:
    """Stands in for `alignment.affinity.predict_affinities`. With `halved`, so are its results."""
    fine = config.fine
    spacing = 2 if fine.halved else 1
    if fine.halved:
        inputs = halve_inputs(inputs)
    initial = formula_flow(inputs, spacing)
    if fine.halved and config.coarse.kind != "none":
        # B⁰ is cut to the shared view, as in Eq. 2, and propagation carries it outward again.
        # That takes few steps only here, where the grid is halved and the flow is a small residual.
        initial *= inputs.shared > 0
    if fine.network is None:
        return Affinities(formula_affinity(inputs, spacing), initial, inputs.shared, {})

    stacked = network_input(inputs)
    if takes_context(fine):
        context = context_channels(inputs, initial, config.canvas.stride)
        stacked = jnp.concatenate([stacked, context], -1)
    heads = run_affinity_model(stacked, variables, config, training)
    if takes_context(fine):
        heads = heads._replace(flow=heads.flow * flow_head_gain(inputs, spacing))
    if not _corrects_formula(fine):
        return apply_heads(heads, inputs, config)

    affinity = formula_affinity(inputs, spacing) * positive_factor(heads.affinity)
    return Affinities(affinity, initial + heads.flow, inputs.shared, heads.state)


def _corrects_formula(fine: FineConfig) -> bool:
    return isinstance(fine.network, UNetConfig) and fine.network.base == "formula"
