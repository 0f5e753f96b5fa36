"""Scores a run's networks on held-out samples, in the way that its stage defines."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from ovs_jax.runtime import devices, trees
from ovs_jax.training.batches import batches
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.log import Log
from ovs_jax.training.stages import find_stage
from ovs_jax.types import Variables

_LOGGED_PICTURES = 4


class Validator:
    """Validates on the same samples every time, and logs the scores with some pictures."""

    def __init__(self, examples: Sequence[Any], config: TrainConfig, log: Log) -> None:
        self._examples = examples
        self._config = config
        self._log = log
        self._validation = find_stage(config).validation

        def forward(variables: Variables, batch: Any) -> Any:
            return jax.lax.map(partial(self._validation.forward, variables, config=config), batch)

        self._forward = devices.pmap_all(forward)

    def __call__(self, variables: Variables, step: int) -> dict[str, float]:
        """Returns the scores of replicated variables, over all hosts' samples."""
        rows = []
        pictures: list[np.ndarray] = []
        for batch in self._batches:
            outputs = devices.to_numpy(self._forward(variables, batch))
            for place in np.ndindex(jax.tree.leaves(batch)[0].shape[:3]):
                sample, output = trees.index((batch, outputs), place)
                row, picture = self._validation.score(sample, output, self._config)
                rows.append(row)
                if picture is not None and len(pictures) < _LOGGED_PICTURES:
                    pictures.append(picture)

        all_rows = np.reshape(devices.gather(np.array(rows, np.float32)), (-1, len(rows[0])))
        scores = self._validation.summarize(all_rows)
        self._log.scalars(step, "validation", scores)
        if pictures:
            self._log.picture(step, "validation/synthesised_and_true", np.vstack(pictures))
        return scores

    @cached_property
    def _batches(self) -> list[Any]:
        numbers = range(math.ceil(self._config.validation_pairs / self._config.batch))
        return list(batches(self._examples, self._config, numbers, validation=True))
