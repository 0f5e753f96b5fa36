"""Ends a command cleanly on Ctrl-C, SIGTERM or a closed terminal. It imports next to nothing."""

import math
import signal
import sys
import time
from collections.abc import Callable

_STATUS = 130
_CLEANING_SECONDS = 5  # A repeated signal is ignored for this long, so that it cannot cut the clean-up short.


def run_interruptibly(program: str, action: Callable[[], int]) -> int:
    """Returns the exit status of `action`. A signal unwinds it, so that its partial files are removed."""
    interrupted_at = -math.inf

    def interrupt(number: int, frame: object) -> None:
        nonlocal interrupted_at
        if time.monotonic() > interrupted_at + _CLEANING_SECONDS:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    signals = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    signals = [each for each in signals if signal.getsignal(each) != signal.SIG_IGN]  # As under nohup.
    afterwards = {each: signal.signal(each, interrupt) for each in signals}
    try:
        return action()
    except BaseException:
        # An import that is interrupted may report it as an error of its own.
        if interrupted_at == -math.inf:
            raise
        afterwards = dict.fromkeys(signals, signal.SIG_IGN)
        print(f"{program}: interrupted", file=sys.stderr)
        return _STATUS
    finally:
        for each, handler in afterwards.items():
            if signal.getsignal(each) is interrupt:
                signal.signal(each, handler)
