"""Opens users' files, and writes outputs that never harm what is already on disk."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ovs_jax.errors import InputError


def check_output(path: Path, *inputs: Path, overwrite: bool) -> None:
    """Refuses an output that is an input under any name, or that exists without `overwrite`."""
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path}: the output would replace the input; choose another name")
    if path.is_file() and any(_is_frame_of(path, given) for given in inputs):
        raise InputError(
            f"{path}: the output would replace one of the input's frames; choose another name"
        )
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name the output file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file")
    if (path.exists() or path.is_symlink()) and not overwrite:
        raise InputError(f"{path}: already exists; pass --overwrite to replace it")
    if not path.absolute().parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path.absolute().parent, os.W_OK):
        raise InputError(f"{path}: the folder {path.parent} cannot be written to")


def _is_frame_of(path: Path, folder: Path) -> bool:
    """Tells whether a file is a picture in an input folder. Of all outputs, only a plot can be."""
    return (
        folder.is_dir()
        and path.resolve().parent.samefile(folder)
        and path.suffix.lower() in (".png", ".jpg", ".jpeg")
    )


@contextlib.contextmanager
def reading(path: Path, expected: str) -> Iterator[BinaryIO]:
    """Opens a user's file. Any error in the block becomes one line that says what was expected."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        with file:
            yield file
    except InputError:
        raise
    except Exception as error:  # Parsers of zip and .npy files raise a dozen kinds at damage.
        raise InputError(f"{path}: not {expected}, or a damaged one") from error


def check_version(version: int, newest: int, path: Path) -> None:
    """Refuses what a later release stored."""
    if version > newest:
        versions = f"has format version {version}, and this release reads up to {newest}"
        raise InputError(f"{path}: {versions}; upgrade ovs-jax")


@contextlib.contextmanager
def complete_or_absent(path: Path) -> Iterator[Path]:
    """Gives a hidden file to write to. It becomes `path` if the block ends well, or else goes."""
    partial = path.absolute().with_name(f".ovs-{secrets.token_hex(6)}.partial")
    partial.touch(exist_ok=False)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
