"""Runs the aligner over a stream of pairs: in batches, on every device, and asynchronously."""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime import devices, trees
from ovs_jax.runtime.jit import compiled
from ovs_jax.types import Model, Variables

T = TypeVar("T")
PairFunction = Callable[..., Any]  # It takes one pair, `variables`, `canvas` and `config`.

# The size of one accelerator's batch. A CPU is fastest with one pair, which fits in its cache.
_NODES_PER_BATCH = 2**17
_MOST_PAIRS_PER_BATCH = 16
_BATCHES_IN_FLIGHT = 2


def map_pairs(
    function: PairFunction, jobs: Iterable[tuple[T, Sequence[Any]]], model: Model, canvas: Canvas
) -> Iterator[tuple[T, list[Any]]]:
    """Runs a JAX function on every pair of a stream of jobs.

    Args:
        function: It is compiled once, and mapped over batches.
        jobs: Each is a label of any kind, and any number of pairs, which are pytrees of arrays.
        model: The function's variables and config.
        canvas: The function's canvas.

    Yields:
        Each job's label, and the function's result for each of its pairs, as NumPy arrays.
    """
    local_devices = devices.inference_devices()
    batch_shape = _batch_shape(canvas, len(local_devices))
    batch_size = math.prod(batch_shape)
    program = _program(function, canvas, model.config, local_devices)

    # A pair is first waiting, then in a running batch, and last among the results.
    waiting: list[Any] = []
    running: collections.deque[Any] = collections.deque()
    results: collections.deque[Any] = collections.deque()
    open_jobs: collections.deque[tuple[T, int]] = collections.deque()

    def start_batch() -> None:
        pairs = waiting[:batch_size]
        del waiting[:batch_size]
        pairs += pairs[-1:] * (batch_size - len(pairs))  # Repeats fill the last batch.
        outputs = program(trees.stack(pairs, batch_shape), model.variables)
        running.append(jax.copy_to_host_async(outputs))

    def finished_jobs(leave_running: int) -> Iterator[tuple[T, list[Any]]]:
        while len(running) > leave_running:
            outputs = jax.tree.map(np.array, running.popleft())
            results.extend(trees.index(outputs, place) for place in np.ndindex(batch_shape))
        while open_jobs and open_jobs[0][1] <= len(results):
            label, count = open_jobs.popleft()
            yield label, [results.popleft() for _ in range(count)]

    for label, pairs in jobs:
        open_jobs.append((label, len(pairs)))
        waiting += pairs
        while len(waiting) >= batch_size:
            start_batch()
        yield from finished_jobs(leave_running=_BATCHES_IN_FLIGHT)
    if waiting:
        start_batch()
    yield from finished_jobs(leave_running=0)


@compiled("function", "canvas", "config")
def over_batch(
    batch: Any, variables: Variables, function: PairFunction, canvas: Canvas, config: Config
) -> Any:
    """Maps a function over the first axis of a batch of pairs."""
    one_pair = partial(function, variables=variables, canvas=canvas, config=config)
    if len(jax.tree.leaves(batch)[0]) > 1:
        return jax.vmap(one_pair)(batch)
    # On a CPU, XLA makes slower code of a batch of one.
    return trees.index(one_pair(trees.index(batch, 0)), np.newaxis)


def _batch_shape(canvas: Canvas, device_count: int) -> tuple[int, ...]:
    """Returns (devices, pairs), or for one device, (pairs,)."""
    pairs = 1
    if devices.on_accelerator():
        pairs = min(math.ceil(_NODES_PER_BATCH / math.prod(canvas.shape)), _MOST_PAIRS_PER_BATCH)
    return (device_count, pairs) if device_count > 1 else (pairs,)


@functools.cache
def _program(
    function: PairFunction, canvas: Canvas, config: Config, local_devices: tuple[jax.Device, ...]
) -> Callable[..., Any]:
    program = partial(over_batch, function=function, canvas=canvas, config=config)
    return devices.pmap_local(program, local_devices) if len(local_devices) > 1 else program
