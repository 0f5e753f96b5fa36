"""Times a config's training step, and reports its peak memory. It needs no data and no weights.

python benchmarks/train_step.py configs/paper_fine.yaml [KEY=VALUE ...] [steps=N]
"""

import argparse
import resource
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np

from ovs_jax.cli.options import Parser
from ovs_jax.cli.running import run
from ovs_jax.cli.train import parse_overrides
from ovs_jax.runtime import devices
from ovs_jax.training.batches import batches
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.step import random_state, train_step


def training_steps(config: TrainConfig) -> Iterator[None]:
    """Takes one more step on the same generated batch each time that it is advanced."""
    state = jax.jit(partial(random_state, config=config))(jax.random.key(0, impl="rbg"))
    state = devices.replicate(state)
    (batch,) = map(devices.scatter, batches((), config, range(1)))
    update = devices.pmap_all(partial(train_step, config=config), donate=True)
    stop_flags = np.zeros(jax.local_device_count(), np.int32)
    while True:
        state, _ = jax.block_until_ready(update(state, batch, stop_flags))
        yield


def peak_bytes() -> int:
    """Returns the first device's peak memory. A CPU reports none, so there it is the process's."""
    statistics = jax.devices()[0].memory_stats() or {}
    of_process = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts KiB.
    return statistics.get("peak_bytes_in_use", of_process)


def measure(config: TrainConfig) -> None:
    """Prints the rate, the memory, and how long the whole run would take."""
    step = partial(next, training_steps(config))
    first, *others = timeit.repeat(step, number=1, repeat=1 + (config.steps or 20))
    rate = config.batch / float(np.median(others))
    hours = config.epochs * config.pairs_per_epoch / rate / 3600
    print(f"{jax.device_count()} × {jax.devices()[0].device_kind}, batch {config.batch}")
    print(f"first step {first:.0f} s, then {rate:.3g} pairs a second")
    print(f"peak memory {peak_bytes() / 2**30:.1f} GiB")
    print(f"{config.epochs} epochs of {config.pairs_per_epoch} pairs would take {hours:.1f} h")


def main() -> int:
    """Reads the arguments, and returns the exit status."""
    parser = Parser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("config", type=Path, help="an experiment, as in configs/")
    options, settings = parser.parse_known_args()

    def action() -> None:
        measure(load_train_config(options.config, parse_overrides(settings)))

    return run(parser.prog, action)


if __name__ == "__main__":
    raise SystemExit(main())
