"""Measures how much longer a real run takes without each kernel of `ovs_jax/ops/cpu`.

python benchmarks/cpu_kernels.py CLIP [KERNEL ...]

The run is `stabilize_video` on CLIP, or for a kernel that serves training, some training steps.
Times are processor seconds after compiling. The runs that are compared go side by side, each in a
process of its own, so that a busy machine slows them alike.
"""

import multiprocessing
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier
from typing import Any, NamedTuple

from train_step import training_steps

import ovs_jax.api.videos
from ovs_jax.cli.process import limit_threads
from ovs_jax.ops import sample
from ovs_jax.ops.cpu import dispatch, propagate, vectors
from ovs_jax.training.experiment import load_train_config

CONFIGS = Path(__file__).parents[1] / "configs/shipped"
STABILIZING_RUNS = 2
TRAINING_STEPS = 5


class Kernel(NamedTuple):
    """A kernel, and how to do without it."""

    module: Any
    name: str  # Of the function or the constant in that module, which brings the kernel in.
    plain: Any  # What replaces it.
    run: str = "stabilize"  # Or the name of a training config.


KERNELS = {
    "gather": Kernel(sample, "weigh_taps", sample.weigh_taps.__wrapped__),
    "vectors": Kernel(vectors, "LEAST_SIDE", 10**9),
    "propagate": Kernel(
        propagate, "with_gathering_gradient", lambda iterate, step: iterate, "paper_fine"
    ),
    "barrier": Kernel(dispatch, "cpu_fusion_barrier", lambda function, *args: function(*args)),
}
BY_DEFAULT = [name for name in KERNELS if name != "barrier"]  # Without it, a run takes too long.


def remove(kernel: Kernel) -> None:
    """Replaces a kernel in every module of the package that has imported it."""
    original = getattr(kernel.module, kernel.name)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("ovs_jax") and vars(module).get(kernel.name) is original:
            setattr(module, kernel.name, kernel.plain)


def time_run(without: str | None, run: str, clip: str, all_compiled: Barrier) -> float:
    """Returns the processor seconds of one run or one step, without the kernel of that name."""
    once: Callable[[], Any]
    with tempfile.TemporaryDirectory() as folder:
        if run == "stabilize":
            once = partial(ovs_jax.stabilize_video, clip, Path(folder, "out.mp4"), overwrite=True)
            count = STABILIZING_RUNS
        else:
            once = partial(next, training_steps(load_train_config(CONFIGS / f"{run}.yaml")))
            count = TRAINING_STEPS
        if without:
            remove(KERNELS[without])
        once()
        all_compiled.wait()
        return timeit.timeit(once, timer=time.process_time, number=count) / count


def time_side_by_side(run: str, names: list[str], clip: str) -> list[float]:
    """Returns a run's seconds with all kernels, and then without each of the named ones."""
    context = multiprocessing.get_context("spawn")
    count = 1 + len(names)
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        timing = partial(time_run, run=run, clip=clip, all_compiled=manager.Barrier(count))
        return list(pool.map(timing, [None, *names]))


def main() -> None:
    """Prints each run's time with its kernel and without."""
    clip, *chosen = sys.argv[1:]
    chosen = chosen or BY_DEFAULT
    limit_threads(mostly_codecs=True)
    for run in dict.fromkeys(KERNELS[name].run for name in chosen):
        names = [name for name in chosen if KERNELS[name].run == run]
        with_all, *times = time_side_by_side(run, names, clip)
        for name, without in zip(names, times, strict=True):
            comparison = f"{with_all:.3g} s with, {without:.3g} s without"
            print(f"{name:<12}{run:<16}{comparison}: {without / with_all - 1:+.0%}", flush=True)


if __name__ == "__main__":
    main()
