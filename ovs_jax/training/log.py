"""A run's reports: lines on the terminal, and TensorBoard's scalars and pictures."""

from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter


class Log:
    """Writes on process 0 only. A resumed run replaces what was written after its checkpoint."""

    def __init__(self, workdir: Path, first_step: int) -> None:
        self._writer = None
        if jax.process_index() == 0:
            self._writer = SummaryWriter(str(workdir / "tensorboard"), purge_step=first_step + 1)

    def say(self, message: str) -> None:
        """Prints a line."""
        if self._writer:
            print(message, flush=True)

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        """Prints and records a group of figures, such as "train"."""
        if self._writer:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
            self.say(f"step {step} {group}: {figures}")
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def picture(self, step: int, name: str, rgb: np.ndarray) -> None:
        """Records an 8-bit picture (H, W, 3)."""
        if self._writer:
            self._writer.add_image(name, rgb, step, dataformats="HWC")

    def close(self) -> None:
        """Flushes the records to disk."""
        if self._writer:
            self._writer.close()
