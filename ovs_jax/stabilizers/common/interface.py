"""The type of a stabiliser. docs/stabilizers.md shows how to write one."""

from collections.abc import Callable, Iterable, Iterator

from ovs_jax.geometry import Canvas
from ovs_jax.types import FrameMotion, Model, Move

# Yields one move for every motion, in order. It may read ahead.
Stabilizer = Callable[[Iterable[FrameMotion], Canvas, Model], Iterator[Move]]
