"""Stabilisers, one to a file. Each turns a stream of steps into a stream of warps, one for one."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.stabilizers.dense import dense
from ovs_jax.types import Canvas, Step

Stabilizer = Callable[[Iterable[Step], Canvas, Config], Iterator[np.ndarray]]
STABILIZERS: dict[str, Stabilizer] = {"dense": dense}


def find_stabilizer(name: str) -> Stabilizer:
    """The stabiliser of that name."""
    if name not in STABILIZERS:
        raise InputError(f"there is no stabilizer {name!r}; choose from {', '.join(STABILIZERS)}")
    return STABILIZERS[name]
