"""How weights and warps are stored: as a NumPy .npz of plain arrays, with a JSON header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ovs_jax.runtime.files import complete_or_absent

_HEADER = "header.json"


def write_archive(
    path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, compress: bool
) -> None:
    """Writes an archive, whole or not at all."""
    save = np.savez_compressed if compress else np.savez
    entries: dict[str, Any] = {**arrays, _HEADER: json.dumps(header)}
    with complete_or_absent(path) as partial, partial.open("wb") as file:
        save(file, **entries)


def read_archive(file: BinaryIO) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns an archive's header, which is empty in a plain .npz, and its arrays.

    Pickles are refused, so nothing in the file can run.
    """
    arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    return json.loads(str(arrays.pop(_HEADER, "{}"))), arrays
