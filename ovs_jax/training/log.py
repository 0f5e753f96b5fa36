"""A run's reports: lines on the terminal, log.jsonl, and TensorBoard's scalars and pictures."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from tensorboardX import SummaryWriter

from ovs_jax.runtime.files import reading
from ovs_jax.runtime.storage import in_bucket


class Log:
    """Writes on process 0 only. A resumed run replaces what was written after its checkpoint."""

    def __init__(self, workdir: Path, first_step: int) -> None:
        self._path = workdir / "log.jsonl"
        self._lines: list[str] = []
        self._writer = None
        if jax.process_index() == 0:
            self._writer = SummaryWriter(str(workdir / "tensorboard"), purge_step=first_step + 1)
            self._lines = _lines_up_to(self._path, first_step) if first_step else []
            self._path.write_text("".join(self._lines))

    def say(self, message: str) -> None:
        """Prints a line."""
        if self._writer:
            print(message, flush=True)

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        """Prints and records a group of figures, such as "train"."""
        if not self._writer:
            return
        figures = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        self.say(f"step {step} {group}: {figures}")
        for name, value in values.items():
            self._writer.add_scalar(f"{group}/{name}", value, step)
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        self._append(json.dumps({"step": step, "group": group, **finite}) + "\n")

    def history(self, group: str) -> dict[int, dict[str, float]]:
        """Returns a group's figures by their step, over all starts of the run."""
        history = {}
        for record in map(json.loads, self._lines):
            step = record.pop("step")
            if record.pop("group") == group:
                history[step] = {
                    name: math.nan if value is None else value for name, value in record.items()
                }
        return history

    def picture(self, step: int, name: str, rgb: np.ndarray) -> None:
        """Records an 8-bit picture (H, W, 3)."""
        if self._writer:
            self._writer.add_image(name, rgb, step, dataformats="HWC")

    def close(self) -> None:
        """Flushes the records to disk."""
        if self._writer:
            self._writer.close()

    def _append(self, line: str) -> None:
        self._lines.append(line)
        if in_bucket(self._path):  # An object can be replaced, but not added to.
            self._path.write_text("".join(self._lines))
        else:
            with self._path.open("a") as file:
                file.write(line)


def _lines_up_to(path: Path, step: int) -> list[str]:
    """Returns a log's lines up to a step. A run that was killed may have left half of the last."""
    if not path.exists():
        return []
    with reading(path, "a run's log") as file:
        lines = file.read().decode().splitlines(keepends=True)
        return [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
