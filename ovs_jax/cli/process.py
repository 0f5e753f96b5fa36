"""The settings that hold for a whole process. Only a command that owns its process makes them."""

import atexit
import contextlib
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator

from ovs_jax.cli.cache import cache_compiled_code

_GC_THRESHOLD = 50_000  # Importing and tracing make a million objects, which all stay alive.


def configure_process(program: str, *, uses_jax: bool = True) -> None:
    """Sets up messages, garbage collection, the cache of compiled code, and SIGTERM's owner."""
    logging.basicConfig(format=f"{program}: %(message)s")
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax and Grain warn of their own plans.
    os.environ.setdefault("SVT_LOG", "1")  # The AV1 encoder prints a banner otherwise.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # Collecting on the way out would take half a second.
    if uses_jax:
        import jax

        cache_compiled_code()
        # On joining a cluster, this service would take SIGTERM from our handlers, and only log it.
        jax.config.update("jax_enable_preemption_service", False)


def use_deterministic_kernels() -> None:
    """Has a GPU sum in a fixed order, as a CPU does. It must precede any use of a device."""
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_deterministic_ops=true".strip()


def limit_threads(*, mostly_codecs: bool) -> None:
    """Limits the libraries' threads, since the pipeline's stages already run side by side.

    It must be called before they are imported.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if mostly_codecs:  # XLA's idle threads would spin on the codecs' cores.
        import cv2

        os.environ.setdefault("PJRT_NPROC", str(max(cv2.getNumberOfCPUs() // 2, 1)))


@contextlib.contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """Gives an event that SIGTERM and Ctrl-C set within the block, in place of interrupting it."""
    signalled = threading.Event()
    numbers = (signal.SIGTERM, signal.SIGINT)
    handlers = [signal.signal(number, lambda *_: signalled.set()) for number in numbers]
    try:
        yield signalled
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
