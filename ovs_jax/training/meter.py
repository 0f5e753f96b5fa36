"""Averages and times the steps between two lines of the log."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.runtime import devices
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.log import Log
from ovs_jax.training.optimizer import learning_rate_schedule
from ovs_jax.training.stages import find_stage
from ovs_jax.training.stages.stage import Terms

_MOST_SKIPPED = 20  # Non-finite updates in a row, after which a run gives up.


class Meter:
    """Reads each step's report one step late, so that the devices always have a step queued."""

    def __init__(self, config: TrainConfig, log: Log) -> None:
        self.stop_requested = False  # By any host, in a report that has been read.
        self._config = config
        self._log = log
        self._unread: Terms | None = None
        self._skipped_in_a_row = 0
        self.restart()

    def restart(self) -> None:
        """Starts a new interval."""
        self._reports: list[dict[str, Any]] = []
        self._start = time.monotonic()
        self._waited = 0.0

    @contextlib.contextmanager
    def waiting_for_data(self) -> Iterator[None]:
        """Counts the block's time as spent waiting."""
        start = time.monotonic()
        yield
        self._waited += time.monotonic() - start

    def add(self, report: Terms) -> None:
        """Takes the replicated report of a step that may still be running."""
        self._read_report()
        self._unread = report

    def flush(self, step: int) -> None:
        """Waits for the latest step, logs the interval's means, and starts a new interval."""
        self._read_report()
        seconds = time.monotonic() - self._start
        applied = [report for report in self._reports if not report["skipped"]]
        values: dict[str, float] = {}
        if applied:
            means = {name: float(np.mean([one[name] for one in applied])) for name in applied[0]}
            values = find_stage(self._config).diagnostics.summarize(means)
        values["skipped"] = len(self._reports) - len(applied)
        values["learning_rate"] = float(learning_rate_schedule(self._config)(step - 1))
        values["pairs_per_second"] = len(self._reports) * self._config.batch / seconds
        values["data_wait"] = self._waited / seconds
        self._log.scalars(step, "train", values)
        self.restart()

    def _read_report(self) -> None:
        if self._unread is None:
            return
        report = devices.unreplicate(self._unread)
        self._unread = None
        self.stop_requested |= bool(report.pop("stop"))
        self._reports.append(report)
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if report["skipped"] else 0
        if self._skipped_in_a_row >= _MOST_SKIPPED:
            cause = f"{_MOST_SKIPPED} updates in a row were not finite"
            raise InputError(f"{cause}; none was applied or saved")
