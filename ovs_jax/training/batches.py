"""This host's share of the batches. A sample depends only on its number and the seed."""

import contextlib
import dataclasses
import gc
import math
import multiprocessing
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import grain
import jax
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.runtime import trees
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import find_stage

T = TypeVar("T")
VALIDATION_SEED = (0, 1)  # The same for every run. A training seed is (config.seed, 0).


def open_splits(data_dir: Path | None, config: TrainConfig) -> dict[str, Sequence[Any]]:
    """Returns the "train" and "validation" examples. Generated samples need none."""
    if config.data.source == "scenes":
        return {"train": (), "validation": ()}
    if data_dir is None:
        raise InputError("give --data_dir, or data.source=scenes to train on generated scenes")
    from ovs_jax.data.builders import prepare  # tensorflow-datasets takes seconds to import.

    length = config.data.frames if find_stage(config).takes_sequences else None
    return prepare(data_dir, config.data, length)


def batches(
    examples: Sequence[Any], config: TrainConfig, numbers: range, *, validation: bool = False
) -> Generator[Any, None, None]:
    """Yields this host's share of some batches, with leading axes (devices, accumulate, samples).

    Sample i of batch n has the number n × batch + i. Each part of the accumulation holds the same
    samples however many devices share it, so that an update does not depend on the hardware.
    """
    layout = (config.accumulate, jax.process_count(), jax.local_device_count(), -1)
    places = np.arange(config.batch).reshape(layout)[:, jax.process_index()].swapaxes(0, 1)
    seed = VALIDATION_SEED if validation else (config.seed, 0)
    if validation:
        config = dataclasses.replace(config, data=config.data.for_validation())
    draw_sample = find_stage(config).draw_sample

    def sample(index: int) -> Any:
        batch, place = divmod(index, places.size)
        number = numbers[batch] * config.batch + int(places.flat[place])
        return draw_sample(examples, number, seed, config)

    samples = grain.MapDataset.range(len(numbers) * places.size).map(sample)
    stacked = _stack_ahead(samples, places.shape, config.data.workers)
    try:
        with contextlib.closing(iter(stacked)) as iterator:
            yield from iterator
    finally:
        if config.data.workers:
            # Grain leaves each worker's last batch, in shared memory, in a reference cycle.
            iterator = None
            gc.collect()


def replay(read: Callable[[range], Iterator[T]], steps: range, config: TrainConfig) -> Iterator[T]:
    """Yields a batch for each step, repeating recent ones so that a device need not wait for data.

    The choice depends only on the step, so a resumed run repeats it.

    Args:
        read: Yields the batches with these numbers.
        steps: The steps.
        config: Gives `data.reuse` and `data.replay_size`.
    """
    reuse = config.data.reuse
    replay_size = config.data.replay_size if reuse > 1 else 1
    numbers = range(max(steps.start // reuse - replay_size + 1, 0), (steps.stop - 1) // reuse + 1)
    numbered = zip(numbers, read(numbers), strict=True)
    held: dict[int, T] = {}
    for step in steps:
        newest, repetition = divmod(step, reuse)
        while newest not in held:
            number, held[number] = next(numbered)
            held.pop(number - replay_size, None)
        age = np.random.default_rng((config.seed, step)).integers(len(held)) if repetition else 0
        yield held[newest - int(age)]


def _stack_ahead(
    samples: grain.MapDataset, shape: tuple[int, ...], workers: int
) -> grain.IterDataset:
    """Makes batches ahead of time and in order: in worker processes, or with none, on threads."""
    size = math.prod(shape)
    stack = partial(trees.stack, batch_shape=shape)
    if not workers:
        threads = grain.ReadOptions(min(cv2.getNumberOfCPUs(), 2 * size), 2 * size)
        return samples.to_iter_dataset(threads).batch(size, batch_fn=stack)
    # A worker makes whole batches, since each array that it sends has a fixed cost.
    no_threads = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    serial = samples.batch(size, batch_fn=stack).to_iter_dataset(no_threads)
    shared = serial.mp_prefetch(grain.MultiprocessingOptions(workers), _start_worker)
    # Shared memory is freed with its arrays, and a batch may live until the process ends.
    return shared.map(partial(jax.tree.map, np.array))


def _start_worker(index: int, count: int) -> None:
    """Sets a worker process up to outlast a stop signal, since the trainer saves first."""

    def end_with_trainer() -> None:
        trainer = multiprocessing.parent_process()
        assert trainer is not None
        trainer.join()
        signal.raise_signal(signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=end_with_trainer, daemon=True).start()
    cv2.setNumThreads(1)
