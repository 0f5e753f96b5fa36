"""The training loop of every stage."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.runtime import devices
from ovs_jax.runtime.streams import prefetch
from ovs_jax.training import checkpoints
from ovs_jax.training.batches import batches, open_splits, replay
from ovs_jax.training.border import with_flows
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.log import Log
from ovs_jax.training.losses import Terms
from ovs_jax.training.step import (
    State,
    learning_rate,
    new_state,
    starting_variables,
    state_shapes,
    train_step,
)
from ovs_jax.training.validation import validator

_MOST_SKIPPED = 20  # Non-finite updates in a row before the run gives up.


def train(config: TrainConfig, data_dir: Path | None, workdir: Path) -> bool:
    """Train to `config.total_steps`, from the workdir's latest checkpoint if it has one.
    Returns False if SIGTERM or Ctrl-C stopped the run first; it has then saved."""
    shares = jax.device_count() * config.accumulate
    if config.batch % shares:
        raise InputError(
            f"batch={config.batch} must be a multiple of devices × accumulate, here {shares}"
        )
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(checkpoints.open_checkpoints(workdir))
        step = manager.latest_step() or 0
        if step:
            config = checkpoints.as_started(manager, step, config)
            state = State(*checkpoints.restore(manager, step, state_shapes(config), config))
        else:
            state = jax.jit(partial(new_state, config=config))(starting_variables(config))
        if step >= config.total_steps:
            print(f"{workdir} is already at step {step}; raise --steps to train on")
            return True
        splits = open_splits(data_dir, config)
        log = stack.enter_context(contextlib.closing(Log(workdir, step)))
        hardware = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
        log.say(f"{config.stage} stage on {hardware}, steps {step} to {config.total_steps}")
        validate, state = validator(splits["validation"], config, log), devices.replicate(state)
        if not step:
            validate(state.variables, 0)
        signalled = stack.enter_context(_stop_signals())
        update = devices.on_all_devices(partial(train_step, config=config), donate=True)

        align = devices.on_all_devices(
            lambda fixed, batch: jax.lax.map(partial(with_flows, fixed, config=config), batch)
        )
        fixed = {name: each for name, each in state.variables.items() if name not in config.trained}
        fixed = jax.tree.map(jax.numpy.copy, fixed)  # An update takes the state's memory.

        def read(numbers: range) -> Iterator[Any]:
            ahead = prefetch(map(devices.scatter, batches(splits["train"], config, numbers)))
            stack.enter_context(contextlib.closing(ahead))
            return map(partial(align, fixed), ahead) if config.trained == ("fusion",) else ahead

        stream = replay(read, range(step, config.total_steps), config)
        meter, stopping = _Meter(config, log), False
        pending: list[Terms] = []
        while step < config.total_steps and not stopping:
            with meter.waiting():
                batch = next(stream)
            state, report = update(
                state, batch, np.full(jax.local_device_count(), signalled.is_set(), np.int32)
            )
            step, pending = step + 1, [*pending, report]
            validating = step % config.validate_every == 0 or step == config.total_steps
            logging = step % config.log_every == 0 or validating
            # A report is read one step late, so that the devices always have the next step queued.
            while len(pending) > (not logging):
                stopping |= meter.add(devices.first_copy(pending.pop(0)))
            if logging:
                meter.flush(step)
            if validating or stopping:
                scores = (
                    None
                    if stopping and step < config.total_steps
                    else validate(state.variables, step)
                )
                checkpoints.save(manager, step, *devices.first_copy(state), config, scores)
                meter.restart()
        manager.wait_until_finished()
        log.say(
            f"saved step {step} in {workdir}"
            + ("" if step == config.total_steps else "; the same command resumes")
        )
        return step == config.total_steps


class _Meter:
    """Averages the steps' reports between two lines of the log, and times them."""

    def __init__(self, config: TrainConfig, log: Log) -> None:
        self._config, self._log, self._skipped_in_a_row = config, log, 0
        self.restart()

    def restart(self) -> None:
        self._reports: list[dict[str, Any]] = []
        self._start, self._waited = time.monotonic(), 0.0

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._waited += time.monotonic() - start

    def add(self, report: dict[str, Any]) -> bool:
        """Returns whether the run was asked to stop."""
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if report["skipped"] else 0
        if self._skipped_in_a_row >= _MOST_SKIPPED:
            raise InputError(
                f"{_MOST_SKIPPED} updates in a row were not finite; none was applied or saved"
            )
        self._reports.append(report)
        return bool(report.pop("stop"))

    def flush(self, step: int) -> None:
        seconds, applied = (
            time.monotonic() - self._start,
            [each for each in self._reports if not each["skipped"]],
        )
        values = {
            name: float(np.mean([each[name] for each in applied]))
            for name in (applied[0] if applied else ())
        }
        values["skipped"] = len(self._reports) - len(applied)
        values["learning_rate"] = learning_rate(step - 1, self._config)
        values["pairs_per_second"] = len(self._reports) * self._config.batch / seconds
        values["data_wait"] = self._waited / seconds
        self._log.scalars(step, "train", values)
        self.restart()


@contextlib.contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    signalled = threading.Event()
    previous = {
        number: signal.signal(number, lambda *_: signalled.set())
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield signalled
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
