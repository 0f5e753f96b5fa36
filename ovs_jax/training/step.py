"""The training state, and one update of it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.runtime import trees
from ovs_jax.runtime.devices import AXIS
from ovs_jax.settings import merge
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.optimizer import make_optimizer
from ovs_jax.training.stages import find_loss, find_stage, trained_networks
from ovs_jax.training.stages.stage import Terms
from ovs_jax.types import Variables
from ovs_jax.weights.frozen import frozen_mask
from ovs_jax.weights.networks import networks


class State(NamedTuple):
    """All that the next update depends on. Its samples derive from the step and the seed."""

    step: Array  # (): the number of steps taken.
    variables: Variables  # Those of every network in the pipeline.
    optimizer: dict[str, optax.OptState]  # For each network that the stage trains.


def new_state(variables: Variables, config: TrainConfig) -> State:
    """Returns the state before any update."""
    optimizer = {}
    for name in trained_networks(config):
        params = variables[name]["params"]
        optimizer[name] = make_optimizer(name, params, config).init(params)
    return State(jnp.zeros((), jnp.int32), variables, optimizer)


def random_state(key: Array, config: TrainConfig) -> State:
    """Returns a first state in which every network is untrained."""
    needed = networks(config.pipeline).items()
    return new_state({name: network.initialize(key) for name, network in needed}, config)


def state_shapes(config: TrainConfig) -> State:
    """Returns the state's shapes and types, without computing it."""
    return jax.eval_shape(partial(random_state, config=config), jax.random.key(0))


def train_step(state: State, batch: Any, stop: Array, config: TrainConfig) -> tuple[State, Terms]:
    """Takes one device's part of an update, under `pmap`.

    Args:
        state: The state.
        batch: The stage's samples, with leading axes (accumulate, samples).
        stop: (), nonzero if this host was asked to stop.
        config: The experiment.

    Returns:
        The next state, and a report with the loss's terms, the stage's diagnostics, and these.
        "gradient_norm" is before clipping. "update_norm" is the length of the step, and
        "parameter_norm" that of the learning parameters before it. "skipped" is true if the update
        was not finite, and so was dropped. "stop" is nonzero if any host was asked to, so that all
        leave the loop on the same step.
    """
    gradients, terms, variables = _accumulate_gradients(state, batch, config)
    gradients, terms = jax.lax.pmean((gradients, terms), AXIS)

    optimizer = {}
    updates = {}
    params = {name: variables[name]["params"] for name in gradients}
    for name, gradient in gradients.items():
        transform = make_optimizer(name, params[name], config)
        before = state.optimizer[name]
        updates[name], optimizer[name] = transform.update(gradient, before, params[name])
        updated = optax.apply_updates(params[name], updates[name])
        variables = merge(variables, {name: {"params": updated}})

    is_finite = _is_finite((terms, [variables[name] for name in gradients], optimizer))
    # With `where`, XLA would compile the whole test into every array's choice, which takes minutes.
    variables, optimizer = jax.lax.cond(
        is_finite, lambda: (variables, optimizer), lambda: (state.variables, state.optimizer)
    )
    report = {
        **terms,
        "gradient_norm": _unfrozen_norm(gradients, config),
        "update_norm": _unfrozen_norm(updates, config),
        "parameter_norm": _unfrozen_norm(params, config),
        "skipped": ~is_finite,
        "stop": jax.lax.pmax(stop, AXIS),
    }
    return State(state.step + 1, variables, optimizer), report


def _accumulate_gradients(
    state: State, batch: Any, config: TrainConfig
) -> tuple[Variables, Terms, Variables]:
    """Returns the mean gradients and terms, and the variables with their new batch statistics."""
    stage = find_stage(config)
    loss = find_loss(config)
    params = {name: {"params": state.variables[name]["params"]} for name in state.optimizer}

    def objective(params: Variables, statistics: Variables, samples: Any) -> tuple[Array, Any]:
        variables = merge(merge(state.variables, statistics), params)
        samples = stage.select(samples, state.step, config)
        prediction, updated = stage.predict(
            variables, samples, config, Training(AXIS, config.remat)
        )
        terms = loss(prediction, samples, config)
        terms = {**stage.diagnostics.measure(prediction, samples, config), **terms}
        return terms["loss"], (terms, merge(statistics, updated))

    def add_part(carry: tuple[Variables, Variables], samples: Any) -> tuple[Any, Terms]:
        total, statistics = carry
        gradient, (terms, statistics) = jax.grad(objective, has_aux=True)(
            params, statistics, samples
        )
        return (optax.tree.add_scale(total, 1 / config.accumulate, gradient), statistics), terms

    statistics = {name: _without_params(state.variables[name]) for name in params}
    start = (optax.tree.zeros_like(params), statistics)
    if config.accumulate > 1:
        (total, statistics), terms = jax.lax.scan(add_part, start, batch)
    else:  # Inside even a loop of one, XLA's CPU convolutions have ten times slower gradients.
        (total, statistics), terms = add_part(start, trees.index(batch, 0))
    gradients = {name: collections["params"] for name, collections in total.items()}
    return gradients, jax.tree.map(jnp.mean, terms), merge(state.variables, statistics)


def _without_params(collections: Variables) -> Variables:
    return {name: tree for name, tree in collections.items() if name != "params"}


def _is_finite(tree: Any) -> Array:
    """Tells whether all arrays are finite. Zero times anything else is NaN."""
    return jnp.isfinite(sum((0.0 * leaf).sum() for leaf in jax.tree.leaves(tree)))


def _unfrozen_norm(by_network: Variables, config: TrainConfig) -> Array:
    """Returns the global norm of trees like the networks' parameters.

    Frozen layers are left out, so that XLA skips their gradients.
    """
    masks = {name: frozen_mask(name, tree, config.pipeline) for name, tree in by_network.items()}
    leaves = zip(jax.tree.leaves(by_network), jax.tree.leaves(masks), strict=True)
    return optax.tree.norm([leaf for leaf, is_frozen in leaves if not is_frozen])
