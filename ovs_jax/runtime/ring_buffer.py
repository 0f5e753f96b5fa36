"""A sliding window over a stream, held on the device in a ring buffer of fixed size."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def slide(items: Iterable[T], reach: int) -> Iterator[tuple[T, np.int32]]:
    """Yields, for each item, the ring buffer of the items around it, and its own slot there.

    Each ring is overwritten by the next, so use it before asking for another.

    Args:
        items: Pytrees of arrays, all of one shape.
        reach: How many items on each side the ring holds.

    Yields:
        The ring, whose arrays have a first axis of 2 reach + 1 slots, and a slot. The item k places
        later is at that slot + k, modulo their number. Beyond the stream's ends, slots hold zeros.
    """
    items = iter(items)
    first = next(items, None)
    if first is None:
        return
    slots = 2 * reach + 1
    blank = jax.tree.map(np.zeros_like, first)
    ring = _empty_ring(blank, reach)
    for index, item in enumerate(itertools.chain([first], items, itertools.repeat(blank, reach))):
        ring = _store(ring, np.int32(index % slots), item)
        if index >= reach:
            yield ring, np.int32((index - reach) % slots)


@partial(jax.jit, static_argnames="reach")
def _empty_ring(like: T, reach: int) -> T:
    """Returns a ring buffer of zeros, for items like this one."""
    return jax.tree.map(lambda leaf: jnp.zeros((2 * reach + 1, *leaf.shape), leaf.dtype), like)


@partial(jax.jit, donate_argnames="ring")
def _store(ring: T, slot: jax.Array, item: T) -> T:
    def store(stack: jax.Array, leaf: jax.Array) -> jax.Array:
        return jax.lax.dynamic_update_index_in_dim(stack, leaf, slot, 0)

    return jax.tree.map(store, ring, item)
