"""Stabilisers, one to a file. Each turns a stream of steps into a stream of moves, one for one."""

from collections.abc import Callable, Iterable, Iterator

from ovs_jax.errors import InputError
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers import dense, dut, meshflow, tripod, yu
from ovs_jax.types import FrameMotion, Model, Move

Stabilizer = Callable[[Iterable[FrameMotion], Canvas, Model], Iterator[Move]]
STABILIZERS: dict[str, Stabilizer] = {
    "dense": dense.dense,
    "meshflow": meshflow.meshflow,
    "dut": dut.dut,
    "yu": yu.yu,
    "tripod": tripod.tripod,
}
LEARNED = {"dut": dut, "yu": yu}  # Each has `TAPS`, `paths` and `correct`.


def find_stabilizer(name: str) -> Stabilizer:
    """The stabiliser of that name."""
    if name not in STABILIZERS:
        raise InputError(f"there is no stabilizer {name!r}; choose from {', '.join(STABILIZERS)}")
    return STABILIZERS[name]
