"""Times a config's training step on generated pairs, and reports its peak memory. Needs no data and no weights.

python benchmarks/train_step.py configs/paper_fine.yaml [KEY=VALUE ...] [steps=N]
"""

import resource
import sys
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np

from ovs_jax.cli.train import parse_overrides
from ovs_jax.runtime import devices
from ovs_jax.training.batches import batches
from ovs_jax.training.config import load_train_config
from ovs_jax.training.step import new_state, train_step
from ovs_jax.weights.networks import initialize


def main() -> None:
    config = load_train_config(Path(sys.argv[1]), parse_overrides(sys.argv[2:]))
    networks, key = config.pipeline.networks().items(), jax.random.key(0, impl="rbg")
    start = jax.jit(
        lambda: new_state({name: initialize(name, sizes, key) for name, sizes in networks}, config)
    )
    state, batch = devices.replicate(start()), devices.scatter(next(batches((), config, [0])))
    update, seconds = devices.on_all_devices(partial(train_step, config=config), donate=True), []
    for _ in range(1 + (config.steps or 20)):
        began = time.perf_counter()
        state, report = jax.block_until_ready(
            update(state, batch, np.zeros(jax.local_device_count(), np.int32))
        )
        seconds.append(time.perf_counter() - began)
    rate = config.batch / float(np.median(seconds[1:]))
    # A CPU reports no device memory; there it is the whole process's, which Linux counts in KiB.
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{jax.device_count()} × {jax.devices()[0].device_kind}, batch {config.batch}, loss {report['loss'][0]:.4f}"
    )
    print(
        f"first step {seconds[0]:.0f} s, then {rate:.3g} pairs a second; peak memory {peak / 2**30:.1f} GiB"
    )
    print(
        f"{config.epochs} epochs of {config.epoch} pairs would take {config.epochs * config.epoch / rate / 3600:.1f} h"
    )


if __name__ == "__main__":
    main()
