"""Stacks, indexes and reshapes all arrays of a pytree alike."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


def stack(trees: Sequence[T], batch_shape: tuple[int, ...] | None = None) -> T:
    """Stacks pytrees of NumPy arrays on a new first axis, or on leading axes of `batch_shape`."""
    leading = batch_shape or (len(trees),)

    def stack_leaves(*leaves: np.ndarray) -> np.ndarray:
        return np.stack(leaves).reshape(*leading, *np.shape(leaves[0]))

    return jax.tree.map(stack_leaves, *trees)


def index(tree: T, where: Any) -> T:
    """Returns `array[where]` for each array."""
    return jax.tree.map(lambda array: array[where], tree)


def merge_leading_axes(tree: T) -> T:
    """Reshapes each array from (A, B, ...) to (A × B, ...)."""
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), tree)
