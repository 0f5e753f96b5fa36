"""The training loop of every stage."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovs_jax.runtime import devices
from ovs_jax.runtime.streams import prefetch
from ovs_jax.training import checkpoints, provenance
from ovs_jax.training.batches import batches, open_splits, replay
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.log import Log
from ovs_jax.training.meter import Meter
from ovs_jax.training.outcome import report_outcome
from ovs_jax.training.profiler import Profiler
from ovs_jax.training.stages import find_stage
from ovs_jax.training.start import starting_model
from ovs_jax.training.step import State, new_state, train_step
from ovs_jax.training.validation import Validator
from ovs_jax.types import Variables
from ovs_jax.weights.workdir import open_checkpoints

StopRequests = contextlib.AbstractContextManager[threading.Event]


def train(
    config: TrainConfig,
    data_dir: Path | None,
    workdir: Path,
    stop_requests: StopRequests | None = None,
    *,
    profile: bool = False,
) -> bool:
    """Trains to `config.total_steps`, from the workdir's latest checkpoint if it has one.

    Args:
        config: The experiment.
        data_dir: Its videos, unless all samples are generated.
        workdir: The folder for its checkpoints and logs. Either may be in a bucket.
        stop_requests: Is entered when the steps begin. If its event is set, the run saves and ends.
        profile: Whether to record a profiler trace of a few steps.

    Returns:
        Whether the last step was reached.
    """
    config.samples_per_part(jax.device_count())  # It refuses a batch that does not divide.
    state, config, account = _first_state(config, data_dir, workdir)
    step = int(state.step)
    if step >= config.total_steps:
        print(f"{workdir} is already at step {step}; raise --steps to train on")
        return True
    state = devices.replicate(state)
    splits = open_splits(data_dir, config)

    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(open_checkpoints(workdir, clean=True))
        log = stack.enter_context(contextlib.closing(Log(workdir, step)))
        provenance.write_provenance(workdir, account, config, step)
        profiler = stack.enter_context(contextlib.closing(Profiler(workdir, step, log)))
        hardware = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
        log.say(f"{config.stage} stage on {hardware}, steps {step} to {config.total_steps}")
        validate = Validator(splits["validation"], config, log)
        if step == 0:
            validate(state.variables, step)

        stop = stack.enter_context(stop_requests) if stop_requests else threading.Event()
        read = _batch_reader(splits["train"], state, config, stack)
        stream = replay(read, range(step, config.total_steps), config)
        update = devices.pmap_all(partial(train_step, config=config), donate=True)
        meter = Meter(config, log)
        while step < config.total_steps and not meter.stop_requested:
            with meter.waiting_for_data():
                batch = next(stream)
            stop_flags = np.full(jax.local_device_count(), stop.is_set(), np.int32)
            state, report = update(state, batch, stop_flags)
            meter.add(report)
            step += 1
            if profile:
                profiler.after_step(step, report)

            is_validated = step % config.validate_every == 0 or step == config.total_steps
            if step % config.log_every == 0 or is_validated:
                meter.flush(step)
            if is_validated or meter.stop_requested:
                is_cut_short = meter.stop_requested and step < config.total_steps
                scores = None if is_cut_short else validate(state.variables, step)
                checkpoints.save(manager, devices.unreplicate(state), config, scores)
                meter.restart()

        manager.wait_until_finished()
        is_finished = step == config.total_steps
        advice = "" if is_finished else "; the same command resumes"
        log.say(f"saved step {step} in {workdir}{advice}")
        if is_finished:
            report_outcome(log)
        return is_finished


def _first_state(
    config: TrainConfig, data_dir: Path | None, workdir: Path
) -> tuple[State, TrainConfig, provenance.Provenance]:
    """Returns the latest checkpoint's state or a new one, its config, and the run's account."""
    data = provenance.describe_data(data_dir, config)
    with open_checkpoints(workdir) as manager:
        if step := manager.latest_step():
            state, resumed = checkpoints.restore(manager, step, config)
            return state, resumed, provenance.resumed_provenance(workdir, data, config)
    pipeline, variables = starting_model(config)
    config = dataclasses.replace(config, pipeline=pipeline)
    state = jax.jit(partial(new_state, config=config))(variables)
    return state, config, provenance.new_provenance(data, config)


def _batch_reader(
    examples: Sequence[Any], state: State, config: TrainConfig, stack: contextlib.ExitStack
) -> Callable[[range], Iterator[Any]]:
    """Returns a function that streams batches to the devices, until `stack` closes."""
    precompute = find_stage(config).precompute
    fixed = {name: tree for name, tree in state.variables.items() if name not in state.optimizer}
    if precompute:
        fixed = jax.tree.map(jnp.copy, fixed)  # An update overwrites the state's memory.

    def precompute_parts(fixed: Variables, batch: Any) -> Any:
        assert precompute
        return jax.lax.map(partial(precompute, fixed, config=config), batch)

    def read(numbers: range) -> Iterator[Any]:
        on_devices = prefetch(map(devices.scatter, batches(examples, config, numbers)))
        stack.enter_context(contextlib.closing(on_devices))
        if precompute:
            return map(partial(devices.pmap_all(precompute_parts), fixed), on_devices)
        return on_devices

    return read
