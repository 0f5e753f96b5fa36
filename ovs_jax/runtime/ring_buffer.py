"""A sliding window over a stream, held on the device as a ring so that its memory and shapes never change."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")


def slide(items: Iterable[T], reach: int, ring: T | None = None) -> Iterator[tuple[T, np.int32]]:
    """For each item (a pytree of arrays), the stack of the items within `reach` of it, and its own slot.

    The item k places later is at slot (own + k) modulo the stack's length. Slots before the first item and
    after the last are zeros. Each stack is overwritten by the next, so use it before asking for another.
    The first overwrites `ring`, if one from `empty_ring` is given.
    """
    items = iter(items)
    first = next(items, None)
    if first is None:
        return
    length = 2 * reach + 1
    blank = jax.tree.map(np.zeros_like, first)
    ring = empty_ring(blank, reach) if ring is None else ring
    for index, item in enumerate(itertools.chain([first], items, itertools.repeat(blank, reach))):
        ring = _store(ring, np.int32(index % length), item)
        if index >= reach:
            yield ring, np.int32((index - reach) % length)


@partial(jax.jit, static_argnames="reach")
def empty_ring(like: T, reach: int) -> T:
    """A stack of zeros for items like this one."""
    return jax.tree.map(lambda leaf: jnp.zeros((2 * reach + 1, *leaf.shape), leaf.dtype), like)


@partial(jax.jit, donate_argnames="ring")
def _store(ring: T, slot: jax.Array, item: T) -> T:
    return jax.tree.map(
        lambda stack, new: jax.lax.dynamic_update_index_in_dim(stack, new, slot, 0), ring, item
    )
