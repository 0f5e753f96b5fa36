"""The training state, and one update of it."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ovs_jax.errors import InputError
from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet, widen_stem
from ovs_jax.runtime.devices import AXIS
from ovs_jax.training.batches import Batch
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.losses import Terms
from ovs_jax.training.objectives import objective
from ovs_jax.types import Variables
from ovs_jax.weights.frozen import frozen_encoder, hold_frozen
from ovs_jax.weights.load import read_model
from ovs_jax.weights.networks import check_variables, initialize


class State(NamedTuple):
    """With the step's number, everything that the next update depends on: data and random draws derive from it."""

    variables: Variables  # Of every network in the pipeline; only the stage's own change.
    optimizer: dict[str, Any]  # For each of those.


def learning_rate(step: Any, config: TrainConfig) -> Any:
    """After the warm-up, halved every `halve_every` epochs."""
    steps_per_halving = max(config.optimizer.halve_every * config.epoch // config.batch, 1)
    rising = (step + 1) / (config.optimizer.warmup + 1)
    return (
        config.optimizer.learning_rate * rising ** (rising < 1) * 0.5 ** (step // steps_per_halving)
    )


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Adam."""
    return optax.adam(partial(learning_rate, config=config), *config.optimizer.betas)


def new_state(variables: Variables, config: TrainConfig) -> State:
    """The state before any update."""
    return State(
        variables,
        {name: make_optimizer(config).init(variables[name]["params"]) for name in config.trained},
    )


def state_shapes(config: TrainConfig) -> State:
    """The state's structure, without its values."""
    networks = config.pipeline.networks().items()
    return jax.eval_shape(
        lambda: new_state(
            {name: initialize(name, sizes, jax.random.key(0)) for name, sizes in networks}, config
        )
    )


def starting_variables(config: TrainConfig) -> Variables:
    """The networks as `config.init` starts them. Only those being trained may start from nothing."""
    networks, given = config.pipeline.networks(), {}
    for path in config.init.weights:
        given.update(
            {
                name: (variables, path)
                for name, variables in read_model(Path(path)).variables.items()
            }
        )
    if config.init.pwc:
        given["flow"] = (read_pwc(Path(config.init.pwc)), config.init.pwc)
    if missing := [name for name in networks if name not in given and name not in config.trained]:
        raise InputError(
            f"the {config.stage} stage runs on trained {' and '.join(missing)} weights: set init.weights"
        )
    for name in config.trained:
        if name in given:
            continue
        key = jax.random.key(
            config.seed, impl="rbg"
        )  # The default generator takes five times as long to compile.
        fresh = jax.jit(partial(initialize, name, networks[name]))(key)
        given[name] = (fresh, "the new network")
        if name == "fine" and (source := frozen_encoder(config.pipeline) or config.init.encoder):
            encoder = widen_stem(read_resnet(source))
            given[name] = (
                {kind: {**fresh[kind], "encoder": encoder[kind]} for kind in fresh},
                source,
            )
    for name, sizes in networks.items():
        check_variables(name, sizes, *given[name])
    return {name: given[name][0] for name in networks}


def _slowed(updates: Variables, names: tuple[str, ...]) -> Variables:
    return {
        name: optax.tree.scale(0.05, each) if name.startswith(names) else each
        for name, each in updates.items()
    }


def train_step(state: State, batch: Batch, stop: Array, config: TrainConfig) -> tuple[State, Terms]:
    """One device's part of an update, on a batch of (accumulate, pairs, ...).

    An update that holds anything non-finite is dropped whole, and reported as "skipped". "stop" is whether any
    device was given `stop`, so that all hosts leave the loop on the same step.
    """
    params = {name: state.variables[name]["params"] for name in config.trained}
    statistics = {
        kind: tree for kind, tree in state.variables.get("fine", {}).items() if kind != "params"
    }
    statistics = statistics if "fine" in params else {}

    step = state.optimizer[config.trained[0]][0].count

    def networks(params: Variables, statistics: Variables) -> Variables:
        trained = {
            name: {"params": own, **(statistics if name == "fine" else {})}
            for name, own in params.items()
        }
        return {**state.variables, **trained}

    def loss(
        params: Variables, statistics: Variables, part: Batch
    ) -> tuple[Array, tuple[Terms, Variables]]:
        terms, statistics = objective(
            hold_frozen(networks(params, statistics), config.pipeline), part, step, config
        )
        return terms["loss"], (terms, statistics)

    def add_part(carry: tuple[Any, Variables], part: Batch) -> tuple[tuple[Any, Variables], Terms]:
        gradient, (terms, statistics) = jax.grad(loss, has_aux=True)(params, carry[1], part)
        return (
            jax.tree.map(lambda total, new: total + new / config.accumulate, carry[0], gradient),
            statistics,
        ), terms

    start = (jax.tree.map(jnp.zeros_like, params), statistics)
    if (
        config.accumulate == 1
    ):  # Inside even a loop of one, XLA's CPU convolutions have ten times slower gradients.
        (gradient, statistics), terms = add_part(start, jax.tree.map(lambda each: each[0], batch))
    else:
        (gradient, statistics), terms = jax.lax.scan(add_part, start, batch)
    gradient, terms = jax.lax.pmean((gradient, jax.tree.map(jnp.mean, terms)), AXIS)
    optimizer, stepped = {}, {}
    for name, own in gradient.items():
        if config.optimizer.clip:
            own = optax.projections.projection_l2_ball(own, config.optimizer.clip)
        updates, optimizer[name] = make_optimizer(config).update(
            own, state.optimizer[name], params[name]
        )
        stepped[name] = optax.apply_updates(params[name], _slowed(updates, config.optimizer.slow))
    new = State(networks(stepped, statistics), optimizer)
    finite = jnp.isfinite(
        sum((0.0 * leaf).sum() for leaf in jax.tree.leaves((terms, stepped, statistics, optimizer)))
    )
    report = {
        **terms,
        "gradient_norm": optax.tree.norm(gradient),
        "skipped": ~finite,
        "stop": jax.lax.pmax(stop, AXIS),
    }
    # With `where`, XLA would compile the whole test into the choice of every array, which takes it many minutes.
    return jax.lax.cond(finite, lambda: new, lambda: state), report
