"""What every command shares: one-line errors, exit statuses and the progress bar."""

import argparse
import atexit
import contextlib
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

from ovs_jax.cli.interrupts import run_interruptibly
from ovs_jax.errors import InputError, printable

if TYPE_CHECKING:
    from ovs_jax.runtime.devices import Cluster


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def run(program: str, action: Callable[[], int | None]) -> int:
    """The exit status of `action`. A bad input or an interruption ends it with one line."""
    logging.basicConfig(format=f"{program}: %(message)s")
    os.environ.setdefault("SVT_LOG", "1")  # The AV1 encoder prints a banner otherwise.
    gc.set_threshold(50_000)  # Importing and tracing make a million objects that all stay alive.
    atexit.register(gc.freeze)  # Collecting them on the way out would take half a second.

    def reporting_errors() -> int:
        try:
            return action() or 0
        except (InputError, OSError) as error:
            complain(program, describe_error(error))
            return 1

    return run_interruptibly(program, reporting_errors)


def describe_error(error: InputError | OSError) -> str:
    """Its cause, without an error number."""
    return (
        f"{error.filename}: {error.strerror}"
        if isinstance(error, OSError) and error.filename
        else str(error)
    )


def complain(program: str, message: str) -> None:
    """One line on stderr."""
    print(f"{program}: {printable(message)}", file=sys.stderr)


def share_cores(*, mostly_codecs: bool) -> None:
    """Limit the libraries' threads, before they load: the stages already run side by side."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    if mostly_codecs:  # XLA's idle threads would spin on their cores.
        import cv2

        os.environ.setdefault("PJRT_NPROC", str(max(cv2.getNumberOfCPUs() // 2, 1)))


def cluster_of(options: argparse.Namespace) -> "Cluster":
    """What the options of `add_cluster_options` say."""
    from ovs_jax.runtime.devices import Cluster

    return Cluster(
        options.distributed, options.coordinator, options.num_processes, options.process_id
    )


@contextlib.contextmanager
def needs_train_extra() -> Iterator[None]:
    """Say how to get a missing library, instead of a traceback."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; in the project's folder, run: pip install '.[train]'"
        ) from error


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float, int | None], None]]:
    """A callback that draws frames done and time left on a terminal. Nothing is drawn before its first call."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar}| {n:.0f}/{total:.0f} frames, {remaining} left"
    bars: list[tqdm] = []
    lock = threading.Lock()

    def advance(frames: float, total: int | None) -> None:
        with lock:
            if not bars:
                shape = layout if total else "{n:.0f} frames"
                bars.append(
                    tqdm(
                        total=total,
                        bar_format=shape,
                        disable=quiet or not sys.stderr.isatty(),
                        leave=False,
                        mininterval=0.2,
                        delay=0.2,
                        smoothing=0.05,
                    )
                )
            if total:  # A header may promise too few.
                bars[0].total = max(total, bars[0].n + frames)
            bars[0].update(frames)

    try:
        yield advance
    finally:
        for bar in bars:
            bar.close()
