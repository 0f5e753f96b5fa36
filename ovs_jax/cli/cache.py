"""Keeps compiled code between runs, in a folder that mends itself and has a size limit."""

import contextlib
import functools
import glob
import os
import re
import warnings
from pathlib import Path
from typing import Any

MOST_BYTES = 2**30
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([^']+)'")


def cache_compiled_code() -> None:
    """Has JAX keep its code in the user's cache folder, unless it has been given another."""
    import jax
    import platformdirs

    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    folder = chosen or str(platformdirs.user_cache_path("ovs-jax") / "xla")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if not chosen:  # Other programs may share a folder that the user chose.
        prune(Path(folder), MOST_BYTES)
    if getattr(warnings.showwarning, "func", None) is not _mend_or_show:
        warnings.showwarning = functools.partial(_mend_or_show, Path(folder), warnings.showwarning)


def prune(folder: Path, most_bytes: int) -> None:
    """Deletes the files that were used longest ago, until the rest fit."""
    with contextlib.suppress(
        OSError
    ):  # The folder may not exist yet, or another run may be pruning it.
        files = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
        total = 0
        for stat, path in sorted(files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)):
            total += stat.st_size
            if total > most_bytes:
                Path(path).unlink()


def _mend_or_show(
    folder: Path, show: Any, message: Warning | str, *details: Any, **named: Any
) -> None:
    """Shows a warning, unless it is about a damaged entry. That is deleted, and JAX then stores it anew."""
    damaged = _UNREADABLE.match(str(message))
    if damaged is None:
        return show(message, *details, **named)
    with contextlib.suppress(OSError):
        for entry in folder.glob(
            f"{glob.escape(damaged[1])}-*-cache"
        ):  # The warning names only the function.
            entry.unlink()
