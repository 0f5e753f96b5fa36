"""Scores a run's networks on held-out samples, in the way that its stage defines."""

import heapq
import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from ovs_jax.runtime import devices, trees
from ovs_jax.training.batches import batches
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.log import Log
from ovs_jax.training.stages import find_loss, find_stage
from ovs_jax.training.stages.stage import Terms
from ovs_jax.types import Variables

_PICTURED_SAMPLES = 4


class _Scored(NamedTuple):
    motion: float
    sample: Any
    output: Any


class Validator:
    """Validates on the same samples every time, and logs the scores with some pictures."""

    def __init__(self, examples: Sequence[Any], config: TrainConfig, log: Log) -> None:
        self._examples = examples
        self._config = config
        self._log = log
        self._stage = find_stage(config)

        def forward(variables: Variables, batch: Any) -> Any:
            return jax.lax.map(partial(_forward, variables, config=config), batch)

        self._forward = devices.pmap_all(forward)

    def __call__(self, variables: Variables, step: int) -> dict[str, float]:
        """Returns the scores of replicated variables, over all hosts' samples."""
        validation = self._stage.validation
        rows = []
        all_terms = []
        most_moving: list[_Scored] = []
        for batch in self._batches:
            outputs, terms = devices.to_numpy(self._forward(variables, batch))
            all_terms.append(terms)
            for place in np.ndindex(jax.tree.leaves(batch)[0].shape[:3]):
                sample, output = trees.index((batch, outputs), place)
                row, motion = validation.score(sample, output, self._config)
                rows.append(row)
                most_moving.append(_Scored(motion, sample, output))
            most_moving = heapq.nlargest(_PICTURED_SAMPLES, most_moving, lambda one: one.motion)

        all_rows, terms = devices.gather((np.array(rows, np.float32), trees.stack(all_terms)))
        means = {name: float(np.mean(values)) for name, values in terms.items()}
        scores = validation.summarize(np.reshape(all_rows, (-1, len(rows[0]))))
        scores = {**self._stage.diagnostics.summarize(means), **scores}
        self._log.scalars(step, "validation", scores)
        self._log_pictures(most_moving, step)
        return scores

    def _log_pictures(self, samples: list[_Scored], step: int) -> None:
        """Logs each kind of picture, with a row for each sample."""
        draw = self._stage.validation.draw
        pictures = [draw(sample, output, self._config) for _, sample, output in samples]
        for name in pictures[0]:
            rows = [of_sample[name] for of_sample in pictures]
            self._log.picture(step, f"validation/{name}", np.vstack(rows))

    @cached_property
    def _batches(self) -> list[Any]:
        numbers = range(math.ceil(self._config.validation_pairs / self._config.batch))
        return list(batches(self._examples, self._config, numbers, validation=True))


def _forward(variables: Variables, samples: Any, config: TrainConfig) -> tuple[Any, Terms]:
    """Returns the samples' outputs, and their mean loss with the stage's diagnostics."""
    stage = find_stage(config)
    prediction, _ = stage.predict(variables, samples, config, None)
    loss = find_loss(config)(prediction, samples, config)["loss"]
    terms = {"loss": loss, **stage.diagnostics.measure(prediction, samples, config)}
    return stage.validation.forward(variables, samples, prediction, config), terms
