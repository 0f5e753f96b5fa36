"""Records a profiler trace of a few steps, for TensorBoard's profile plugin or Perfetto."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from ovs_jax.runtime.storage import copy_file
from ovs_jax.training.log import Log

_TRACED_STEPS = 5


class Profiler:
    """Traces five steps on process 0. It lets the first pass, since that one compiles."""

    def __init__(self, workdir: Path, first_step: int, log: Log) -> None:
        self._folder = workdir / "tensorboard"
        self._start = first_step + 1
        self._log = log
        self._tracing = contextlib.ExitStack()

    def after_step(self, step: int, result: Any) -> None:
        """Starts or ends the trace if that is due. `step` counts the steps that have been begun."""
        if step == self._start and jax.process_index() == 0:
            jax.block_until_ready(result)
            self._tracing.enter_context(self._trace())
        elif step == self._start + _TRACED_STEPS:
            jax.block_until_ready(result)
            self.close()

    def close(self) -> None:
        """Saves the trace, if one is being recorded."""
        self._tracing.close()

    @contextlib.contextmanager
    def _trace(self) -> Iterator[None]:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # Tracing every call would slow the threads that make data.
        with tempfile.TemporaryDirectory() as local:  # The workdir may be in a bucket.
            with jax.profiler.trace(local, profiler_options=options):
                yield
            for file in filter(Path.is_file, Path(local).rglob("*")):
                copy_file(file, self._folder / file.relative_to(local))
        self._log.say(f"saved a profile in {self._folder / 'plugins' / 'profile'}")
