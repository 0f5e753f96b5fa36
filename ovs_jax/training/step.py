"""The training state, and one update of it."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ovs_jax.devices import AXIS
from ovs_jax.errors import InputError
from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet, widen_stem
from ovs_jax.training.batches import Sample
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.losses import Terms
from ovs_jax.training.objectives import objective
from ovs_jax.types import Variables
from ovs_jax.weights.load import read_model
from ovs_jax.weights.networks import check_variables, initialize


class State(NamedTuple):
    """With the step's number, everything that the next update depends on: data and random draws derive from it."""

    variables: Variables  # Of every network in the pipeline; only the stage's own change.
    optimizer: Any


def learning_rate(step: Any, config: TrainConfig) -> Any:
    """Halved every `halve_every` epochs."""
    steps_per_halving = max(config.optimizer.halve_every * config.epoch // config.batch, 1)
    return config.optimizer.learning_rate * 0.5 ** (step // steps_per_halving)


def make_optimizer(config: TrainConfig) -> optax.GradientTransformation:
    """Adam."""
    return optax.adam(partial(learning_rate, config=config), *config.optimizer.betas)


def new_state(variables: Variables, config: TrainConfig) -> State:
    """The state before any update."""
    return State(variables, make_optimizer(config).init(variables[config.stage]["params"]))


def state_shapes(config: TrainConfig) -> State:
    """The state's structure, without its values."""
    networks = config.pipeline.networks().items()
    return jax.eval_shape(
        lambda: new_state({name: initialize(name, sizes, jax.random.key(0)) for name, sizes in networks}, config)
    )


def starting_variables(config: TrainConfig) -> Variables:
    """The networks as `config.init` starts them. Only the one being trained may start from nothing."""
    networks, given = config.pipeline.networks(), {}
    for path in config.init.weights:
        given.update({name: (variables, path) for name, variables in read_model(Path(path)).variables.items()})
    if config.init.pwc:
        given["flow"] = (read_pwc(Path(config.init.pwc)), config.init.pwc)
    if missing := [name for name in networks if name not in given and name != config.stage]:
        raise InputError(f"the {config.stage} stage runs on trained {' and '.join(missing)} weights: set init.weights")
    if config.stage not in given:
        key = jax.random.key(config.seed, impl="rbg")  # The default generator takes five times as long to compile.
        fresh = jax.jit(partial(initialize, config.stage, networks[config.stage]))(key)
        given[config.stage] = (fresh, "the new network")
        if config.stage == "fine" and config.init.encoder:
            encoder = widen_stem(read_resnet(config.init.encoder))
            given["fine"] = ({kind: {**fresh[kind], "encoder": encoder[kind]} for kind in fresh}, config.init.encoder)
    for name, sizes in networks.items():
        check_variables(name, sizes, *given[name])
    return {name: given[name][0] for name in networks}


def train_step(state: State, batch: Sample, stop: Array, config: TrainConfig) -> tuple[State, Terms]:
    """One device's part of an update, on a batch of (accumulate, pairs, ...).

    An update that holds anything non-finite is dropped whole, and reported as "skipped". "stop" is whether any
    device was given `stop`, so that all hosts leave the loop on the same step.
    """
    statistics = dict(state.variables[config.stage])
    params = statistics.pop("params")

    def loss(params: Any, statistics: Variables, part: Sample) -> tuple[Array, tuple[Terms, Variables]]:
        terms, statistics = objective({**state.variables, config.stage: {"params": params, **statistics}}, part, config)
        return terms["loss"], (terms, statistics)

    def add_part(carry: tuple[Any, Variables], part: Sample) -> tuple[tuple[Any, Variables], Terms]:
        gradient, (terms, statistics) = jax.grad(loss, has_aux=True)(params, carry[1], part)
        return (jax.tree.map(lambda total, new: total + new / config.accumulate, carry[0], gradient), statistics), terms

    start = (jax.tree.map(jnp.zeros_like, params), statistics)
    # Without accumulation there is no loop: XLA's CPU convolutions are slower inside one.
    (gradient, statistics), terms = jax.lax.scan(add_part, start, batch, unroll=config.accumulate == 1)
    gradient, terms = jax.lax.pmean((gradient, jax.tree.map(jnp.mean, terms)), AXIS)
    updates, optimizer = make_optimizer(config).update(gradient, state.optimizer, params)
    new, old = (
        ({"params": optax.apply_updates(params, updates), **statistics}, optimizer),
        (state.variables[config.stage], state.optimizer),
    )
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((terms, new))]).all()
    trained, optimizer = jax.tree.map(partial(jnp.where, finite), new, old)
    report = {**terms, "gradient_norm": optax.tree.norm(gradient), "skipped": ~finite, "stop": jax.lax.pmax(stop, AXIS)}
    return State({**state.variables, config.stage: trained}, optimizer), report
