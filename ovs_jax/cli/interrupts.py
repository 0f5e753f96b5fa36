"""Ends a command cleanly on Ctrl-C, SIGTERM or a closed terminal. It imports next to nothing."""

import _thread
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows lacks the last.
_STATUS = 130
# A repeated signal is ignored for this long, so that it cannot cut the clean-up short.
_CLEANING_SECONDS = 5


def run_interruptibly(program: str, action: Callable[[], int]) -> int:
    """Returns the exit status of `action`. A signal unwinds it, which removes its partial files."""
    interrupted_at = -math.inf

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted_at
        if _is_importing(frame):  # An extension module can crash if its loading is interrupted.
            threading.Timer(0.05, _thread.interrupt_main, [number]).start()
        elif time.monotonic() > interrupted_at + _CLEANING_SECONDS:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    ending = [number for number in signal.Signals if number.name in _ENDING_SIGNALS]
    # One that is ignored already, as under nohup, stays so.
    signals = [number for number in ending if signal.getsignal(number) != signal.SIG_IGN]
    afterwards = {number: signal.signal(number, interrupt) for number in signals}
    try:
        return action()
    except KeyboardInterrupt:
        afterwards = dict.fromkeys(signals, signal.SIG_IGN)
        print(f"{program}: interrupted", file=sys.stderr)
        return _STATUS
    finally:
        for number, handler in afterwards.items():
            if signal.getsignal(number) is interrupt:
                signal.signal(number, handler)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") != "importlib._bootstrap":
        frame = frame.f_back
    return frame is not None
