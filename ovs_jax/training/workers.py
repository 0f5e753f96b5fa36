"""Worker processes for making samples, which on many cores is bound by the interpreter's lock."""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import cv2

from ovs_jax.runtime.streams import parallel_map

T = TypeVar("T")
_function: Callable[[int], Any]  # In a worker.


def process_map(
    function: Callable[[int], T], numbers: Iterable[int], workers: int, ahead: int
) -> Generator[T, None, None]:
    """`map` in other processes, in order. Results come back through files: a pipe is too slow for them."""
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.
    with tempfile.TemporaryDirectory() as folder:
        task = Path(folder, "task")
        task.write_bytes(pickle.dumps(function))
        with ProcessPoolExecutor(workers, context, _start, (task,)) as pool:

            def fetch(number: int) -> T:
                path = Path(folder, str(number))
                pool.submit(_work, number, path).result()
                with path.open("rb") as file:
                    path.unlink()
                    return pickle.load(file)

            yield from parallel_map(fetch, numbers, workers + 2, ahead)


def _start(task: Path) -> None:
    global _function
    for number in (
        signal.SIGINT,
        signal.SIGTERM,
    ):  # The trainer saves first, and then ends its workers.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cv2.setNumThreads(1)
    _function = pickle.loads(task.read_bytes())


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _work(number: int, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(_function(number), file, protocol=5)
