"""Runs the aligner over a stream of pairs: in batches, on every device, and without waiting for any one result."""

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
from ovs_jax.runtime import devices
from ovs_jax.runtime.jit import compiled
from ovs_jax.types import Model, Variables

T = TypeVar("T")
PairFunction = Callable[..., Any]  # Of a pair, `variables`, `canvas` and `config`.
_NODES_AT_ONCE, _MOST_PAIRS = (
    2**17,
    16,
)  # On one accelerator. A CPU is fastest with one pair in its cache.


def map_pairs(
    function: PairFunction, jobs: Iterable[tuple[T, Sequence[Any]]], model: Model, canvas: Canvas
) -> Iterator[tuple[T, list[Any]]]:
    """For each job of a note and some pairs: the note, and `function` of each pair as NumPy arrays."""
    free = devices.inference_devices()
    each = (
        min(math.ceil(_NODES_AT_ONCE / math.prod(canvas.shape)), _MOST_PAIRS)
        if devices.on_accelerator()
        else 1
    )
    shape = (len(free), each) if len(free) > 1 else (each,)
    size, run = math.prod(shape), _program(function, canvas, model.config, free)
    notes: collections.deque[tuple[T, int]] = collections.deque()
    waiting: list[Any] = []
    running: collections.deque[Any] = collections.deque()
    results: list[Any] = []

    def start() -> None:
        batch = (waiting + waiting[-1:] * size)[:size]  # The last batch is filled up with repeats.
        del waiting[:size]
        stacked = jax.tree.map(
            lambda *leaves: np.stack(leaves).reshape(*shape, *np.shape(leaves[0])), *batch
        )
        running.append(jax.copy_to_host_async(run(stacked, model.variables)))

    def finish(unfinished: int) -> Iterator[tuple[T, list[Any]]]:
        while len(running) > unfinished:
            batch = jax.tree.map(np.array, running.popleft())
            results.extend(
                jax.tree.map(lambda leaf, index=index: leaf[index], batch)
                for index in np.ndindex(shape)
            )
        while notes and notes[0][1] <= len(results):
            note, count = notes.popleft()
            yield note, [results.pop(0) for _ in range(count)]

    for note, pairs in jobs:
        notes.append((note, len(pairs)))
        waiting += pairs
        while len(waiting) >= size:
            start()
        yield from finish(2)
    if waiting:
        start()
    yield from finish(0)


@compiled("function", "canvas", "config")
def over_batch(
    batch: Any, variables: Variables, function: PairFunction, canvas: Canvas, config: Config
) -> Any:
    """`function` of each pair of a batch."""
    one = partial(function, variables=variables, canvas=canvas, config=config)
    if len(jax.tree.leaves(batch)[0]) == 1:  # On a CPU, XLA makes slower code of a batch of one.
        return jax.tree.map(lambda leaf: leaf[None], one(jax.tree.map(lambda leaf: leaf[0], batch)))
    return jax.vmap(one)(batch)


@functools.cache
def _program(
    function: PairFunction, canvas: Canvas, config: Config, free: tuple[jax.Device, ...]
) -> Callable:
    program = partial(over_batch, function=function, canvas=canvas, config=config)
    return devices.on_devices(program, free) if len(free) > 1 else program
