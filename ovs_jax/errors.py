"""The error that a user can act on."""

import math
from typing import Any


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line and names the cause."""


class DamagedInputError(InputError):
    """Part of the input could not be read. The result for the readable part has been saved."""


def check_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """Returns a user's value as a float, if it is a finite number within these bounds."""
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    is_scalar = is_number and not getattr(value, "ndim", 0)
    if not is_scalar or not math.isfinite(value):
        raise InputError(f"{name} must be a number, not {value!r}")
    if not least <= float(value) <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"between {least:g} and {most:g}"
        raise InputError(f"{name} must be {bounds}, not {float(value):g}")
    return float(value)


def printable(text: str) -> str:
    """Returns text as one line, with any control characters spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
