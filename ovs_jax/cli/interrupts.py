"""Ends a command cleanly on Ctrl-C, SIGTERM or a closed terminal. It imports next to nothing."""

import _thread
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

_STATUS = 130
_CLEANING_SECONDS = (
    5  # A repeated signal is ignored for this long, so that it cannot cut the clean-up short.
)


def run_interruptibly(program: str, action: Callable[[], int]) -> int:
    """Returns the exit status of `action`. A signal unwinds it, so that its partial files are removed."""
    interrupted_at = -math.inf

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted_at
        if _is_importing(
            frame
        ):  # An extension module that is interrupted while it loads can crash.
            threading.Timer(0.05, _thread.interrupt_main, [number]).start()
        elif time.monotonic() > interrupted_at + _CLEANING_SECONDS:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    signals = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    signals = [
        each for each in signals if signal.getsignal(each) != signal.SIG_IGN
    ]  # As under nohup.
    afterwards = {each: signal.signal(each, interrupt) for each in signals}
    try:
        return action()
    except KeyboardInterrupt:
        afterwards = dict.fromkeys(signals, signal.SIG_IGN)
        print(f"{program}: interrupted", file=sys.stderr)
        return _STATUS
    finally:
        for each, handler in afterwards.items():
            if signal.getsignal(each) is interrupt:
                signal.signal(each, handler)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") != "importlib._bootstrap":
        frame = frame.f_back
    return frame is not None
