"""Paths that are either local or in a Google Cloud Storage bucket, which `etils.epath` reaches."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from ovs_jax.errors import InputError

_BUCKET = re.compile(r"gs:/+")  # `pathlib` folds the two slashes into one.
_OTHER_URL = re.compile(r"\w\w+://")


def as_path(path: str | os.PathLike[str]) -> Path:
    """Returns a local path, or for gs://BUCKET/NAME, an `epath.Path`, which has its interface."""
    text = os.fspath(path)
    if prefix := _BUCKET.match(text):
        from etils import epath  # Commands on local files need not wait for it.

        return cast(Path, epath.Path(f"gs://{text[prefix.end() :]}"))
    if _OTHER_URL.match(text):
        raise InputError(f"{text}: give a local path, or one that starts with gs://")
    return Path(text)


def in_bucket(path: Path) -> bool:
    """Tells whether a path from `as_path` is in a bucket."""
    return _BUCKET.match(os.fspath(path)) is not None


def absolute(path: Path) -> Path:
    """Returns a path that does not depend on the working directory."""
    return path if in_bucket(path) else path.absolute()


def copy_file(source: Path, target: Path) -> None:
    """Copies a file, in pieces, and makes the target's folder if need be."""
    from etils import epath

    target.parent.mkdir(parents=True, exist_ok=True)
    epath.Path(source).copy(target, overwrite=True)


@contextlib.contextmanager
def local_file(path: Path) -> Iterator[Path]:
    """Gives a local file itself, and for one in a bucket, a copy that lasts for the block."""
    if not in_bucket(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy_file(path, copy)
        yield copy
