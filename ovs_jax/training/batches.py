"""The batches of samples that this host's devices take."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import jax
import numpy as np

from ovs_jax.data.pairs import draw_pair
from ovs_jax.data.sequences import draw_sequence
from ovs_jax.errors import InputError
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.flow import FlowSample, draw_flow_sample
from ovs_jax.training.paths import Paths, make_paths
from ovs_jax.training.samples import Sample, make_sample, training_canvas
from ovs_jax.training.windows import Window, make_window
from ovs_jax.training.workers import process_map

T = TypeVar("T")
Batch = Sample | FlowSample | Window | Paths
VALIDATION_SEED = (0, 1)  # The same samples for every run; training seeds are (seed, 0).


def open_splits(data_dir: Path | None, config: TrainConfig) -> dict[str, Sequence[Any]]:
    """The prepared runs of frames; none when every sample is generated."""
    if config.data.source == "scenes":
        return {"train": (), "validation": ()}
    if data_dir is None:
        raise InputError("give --data_dir, or data.source=scenes to train on generated scenes")
    from ovs_jax.data.builders import (
        prepare,
    )  # tensorflow-datasets is in the `train` extra, and slow to import.

    return prepare(data_dir, config.data, config.data.frames if config.takes_runs else None)


def draw_sample(runs: Sequence[Any], config: TrainConfig, validation: bool, number: int) -> Batch:
    """The sample of that number."""
    seed = VALIDATION_SEED if validation else (config.seed, 0)
    rng = np.random.default_rng((*seed, 2, number))
    if config.takes_runs:
        run = draw_sequence(runs, number, seed, config.data, config.data.rim)
        return (
            make_window(run, rng, config) if config.stage == "border" else make_paths(run, config)
        )
    if config.stage == "flow":
        return draw_flow_sample(runs, rng, config.data)
    canvas = training_canvas(config.data, config.pipeline)
    pair = draw_pair(runs, number, seed, config.data, canvas.pad)
    return make_sample(pair, canvas, config.pipeline)


def batches(
    runs: Sequence[Any], config: TrainConfig, numbers: Iterable[int], *, validation: bool = False
) -> Iterator[Any]:
    """This host's share of the batches with these numbers, as (devices, accumulate, samples, ...).

    Sample i of batch n is sample number n × batch + i. Each part of the accumulation is the same set of samples
    however many devices share it, so batch statistics and updates do not depend on the hardware.
    """
    places = np.arange(config.batch).reshape(
        config.accumulate, jax.process_count(), jax.local_device_count(), -1
    )
    own = places[:, jax.process_index()].swapaxes(0, 1)
    wanted = (number * config.batch + int(place) for number in numbers for place in own.ravel())
    sample = partial(draw_sample, runs, config, validation)
    if config.data.workers:
        samples = process_map(
            sample, wanted, config.data.workers, ahead=2 * max(own.size, config.data.workers)
        )
    else:
        samples = parallel_map(
            sample, wanted, min(cv2.getNumberOfCPUs(), 2 * own.size), ahead=2 * own.size
        )
    for group in zip(*[samples] * own.size, strict=True):
        yield jax.tree.map(
            lambda *leaves: np.stack(leaves).reshape(*own.shape, *leaves[0].shape), *group
        )


def replay(read: Callable[[range], Iterator[T]], steps: range, config: TrainConfig) -> Iterator[T]:
    """A batch for each step, from the stream that `read` makes of a range of batch numbers.

    One step in `data.reuse` takes a new batch, and the others one of the latest `data.memory`, so that a fast
    device need not wait for its host. The choice depends on the step alone, so a resumed run repeats it.
    """
    reuse = config.data.reuse
    memory = config.data.memory if reuse > 1 else 1
    numbers = range(max(steps.start // reuse - memory + 1, 0), (steps.stop - 1) // reuse + 1)
    stream, held = zip(numbers, read(numbers), strict=True), dict[int, T]()
    for step in steps:
        newest, again = divmod(step, reuse)
        while newest not in held:
            number, held[number] = next(stream)
            held.pop(number - memory, None)
        yield held[
            newest - (again and int(np.random.default_rng((config.seed, step)).integers(len(held))))
        ]
