"""The stabilisers, one to a file. Each yields one `Move` for every `FrameMotion` that it reads."""

from typing import Any

from ovs_jax.errors import InputError
from ovs_jax.plugins import register
from ovs_jax.stabilizers import dense, dut, meshflow, tripod, yu
from ovs_jax.stabilizers.common.interface import Stabilizer
from ovs_jax.stabilizers.common.learned import LearnedStabilizer
from ovs_jax.stabilizers.from_module import learned_stabilizer

STABILIZERS: dict[str, Stabilizer] = {
    "dense": dense.stabilize,
    "meshflow": meshflow.stabilize,
    "dut": LearnedStabilizer(dut.stabilize, dut.measure_paths, dut.initialize, dut.correct),
    "yu": LearnedStabilizer(yu.stabilize, yu.measure_paths, yu.initialize, yu.correct),
    "tripod": tripod.stabilize,
}


def register_stabilizer(name: str, stabilizer: Any) -> None:
    """Registers a `Stabilizer` function, or a Flax module that `stage: NAME` can then train.

    `from_module.learned_stabilizer` says what the module takes and gives.
    """
    if isinstance(stabilizer, type):  # The module's class, whose fields take their defaults.
        stabilizer = stabilizer()
    is_module = hasattr(stabilizer, "init") and hasattr(stabilizer, "apply")
    entry = learned_stabilizer(name, stabilizer) if is_module else stabilizer
    register(STABILIZERS, name, entry, source=stabilizer)


def find_stabilizer(name: str) -> Stabilizer:
    """Returns the stabiliser of that name, or raises an `InputError` that lists the choices."""
    if name not in STABILIZERS:
        choices = f"choose from {', '.join(STABILIZERS)}, or register it with --plugin"
        raise InputError(f"there is no stabilizer {name!r}; {choices}")
    return STABILIZERS[name]


def learned_stabilizers() -> dict[str, LearnedStabilizer]:
    """Returns the entries of `STABILIZERS` that have a network to train."""
    return {
        name: stabilizer
        for name, stabilizer in STABILIZERS.items()
        if isinstance(stabilizer, LearnedStabilizer)
    }
