"""Reports of a run: lines on the terminal, and TensorBoard's scalars and pictures. Only process 0 writes."""

from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter


class Log:
    """Open for one run; a resumed run's log replaces what was written after its checkpoint."""

    def __init__(self, workdir: Path, first_step: int) -> None:
        is_first = jax.process_index() == 0
        self._writer = (
            SummaryWriter(str(workdir / "tensorboard"), purge_step=first_step + 1)
            if is_first
            else None
        )

    def say(self, message: str) -> None:
        """A line for the terminal alone."""
        if self._writer:
            print(message, flush=True)

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        """Figures of one kind."""
        self.say(
            f"step {step} {group}: "
            + ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        )
        for name, value in values.items():
            if self._writer:
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def picture(self, step: int, name: str, rgb: np.ndarray) -> None:
        """An 8-bit picture."""
        if self._writer:
            self._writer.add_image(name, rgb, step, dataformats="HWC")

    def close(self) -> None:
        """Flush to disk."""
        if self._writer:
            self._writer.close()
