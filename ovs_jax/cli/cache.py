"""Keeps compiled code between runs, in a folder that mends itself and has a size limit."""

import contextlib
import functools
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

import platformdirs

MOST_BYTES = 2**30
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")


def cache_compiled_code() -> None:
    """Keeps XLA's code and our traces in the user's cache folder, unless JAX is given another."""
    import jax

    from ovs_jax.runtime.jit import keep_traces

    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    folder = chosen or str(platformdirs.user_cache_path("ovs-jax") / "xla")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    keep_traces(None if "://" in folder else Path(folder))  # JAX's own may be in a bucket.
    if not chosen:  # Other programs may share a folder that the user chose.
        prune(Path(folder), MOST_BYTES)
    warnings.showwarning = functools.partial(_mend_or_show, Path(folder), warnings.showwarning)


def prune(folder: Path, most_bytes: int) -> None:
    """Deletes the files that were used longest ago, until the rest fit."""

    def last_use(entry: os.DirEntry) -> float:
        return max(entry.stat().st_atime, entry.stat().st_mtime)

    with contextlib.suppress(OSError):  # It may not exist yet, or another run may be pruning it.
        total = 0
        for entry in sorted(os.scandir(folder), key=last_use, reverse=True):
            total += entry.stat().st_size
            if total > most_bytes:
                Path(entry.path).unlink()


def _mend_or_show(
    folder: Path, show: Any, message: Warning | str, *details: Any, **named: Any
) -> None:
    """Shows a warning, unless it is of a damaged entry. That is deleted, and JAX stores it anew."""
    damaged = _UNREADABLE.match(str(message))
    if damaged is None:
        show(message, *details, **named)
        return
    function_name = glob.escape(damaged[1])  # The warning does not say which of its entries.
    with contextlib.suppress(OSError):
        for entry in folder.glob(f"{function_name}-*-cache"):
            entry.unlink()
