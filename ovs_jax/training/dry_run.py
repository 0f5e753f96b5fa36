"""Sizes a run without its data, its weights or its hardware."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from ovs_jax.runtime import devices
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import find_stage
from ovs_jax.training.step import State, state_shapes, train_step
from ovs_jax.weights.frozen import frozen_mask


def describe_run(config: TrainConfig, device_count: int) -> Iterator[str]:
    """Yields lines with a run's updates, parameters, FLOPs and memory, each as soon as it is known.

    One device's part of a step is compiled for this machine, and never run. XLA counts a loop's
    body once, so the FLOPs hold one step of propagation.
    """
    samples = config.samples_per_part(device_count)
    parts = f"{device_count} × {config.accumulate} × {samples} (devices × accumulate × samples)"
    yield f"updates: {config.total_steps:,}, each on a batch of {parts}"

    state = state_shapes(config)
    for name, collections in state.variables.items():
        total = sum(leaf.size for leaf in jax.tree.leaves(collections["params"]))
        yield f"parameters of {name}: {total:,}, of which {_learning(name, state, config):,} learn"

    arguments = (state, _batch_shapes(state, samples, config), np.int32(0))
    step: Any = devices.pmap_all(partial(train_step, config=config), donate=True)
    compiled = step.lower(*_with_leading_axis(arguments, 1)).compile()
    flops = compiled.cost_analysis()["flops"] * config.accumulate * device_count
    yield f"FLOPs a step: {flops:.3g}, over all devices"

    memory = compiled.memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    total = memory.argument_size_in_bytes + memory.temp_size_in_bytes + results
    compiler = f"as compiled for this machine's {jax.devices()[0].device_kind}"
    yield f"memory a device: {total / 2**30:.3g} GiB, {compiler}"


def _learning(name: str, state: State, config: TrainConfig) -> int:
    """Counts the parameters of a network that the run changes."""
    if name not in state.optimizer:
        return 0
    params = state.variables[name]["params"]
    is_frozen = frozen_mask(name, params, config.pipeline)
    sizes = jax.tree.map(lambda leaf, frozen: 0 if frozen else leaf.size, params, is_frozen)
    return sum(jax.tree.leaves(sizes))


def _batch_shapes(state: State, samples: int, config: TrainConfig) -> Any:
    """Returns the shapes of one device's batch, going by one generated sample."""
    stage = find_stage(config)
    part = _with_leading_axis(stage.draw_sample((), 0, (config.seed, 0), config), samples)
    if stage.precompute:
        part = jax.eval_shape(partial(stage.precompute, config=config), state.variables, part)
    return _with_leading_axis(part, config.accumulate)


def _with_leading_axis(tree: Any, size: int) -> Any:
    def extend(leaf: Any) -> jax.ShapeDtypeStruct:
        shaped = jax.typeof(leaf)
        return jax.ShapeDtypeStruct((size, *shaped.shape), shaped.dtype)

    return jax.tree.map(extend, tree)
