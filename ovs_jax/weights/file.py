"""The exported weights file: a NumPy .npz of plain arrays, with its pipeline's settings as JSON beside them."""

import dataclasses
import functools
import json
from pathlib import Path

import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.runtime.files import check_version, complete_or_absent, reading
from ovs_jax.settings import build
from ovs_jax.types import Model, Variables
from ovs_jax.weights.frozen import with_frozen, without_frozen

FORMAT, VERSION = "ovs-jax weights", 3
_HEADER = "header.json"


def write_weights(model: Model, path: Path, *, half: bool = False) -> None:
    """Save every network of `model`, but for a frozen encoder. With `half`, parameters are float16."""
    header = {"format": FORMAT, "version": VERSION, "config": dataclasses.asdict(model.config)}
    arrays = {
        "/".join(part.key for part in key): np.asarray(
            value, np.float16 if half and key[1].key == "params" else "f4"
        )
        for key, value in jax.tree.leaves_with_path(without_frozen(model.variables, model.config))
    }
    with complete_or_absent(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays, **{_HEADER: np.array(json.dumps(header))})  # type: ignore[arg-type]


def read_weights(path: Path) -> Model:
    """Load a file that `write_weights` saved. Pickles are refused, so nothing in it can run."""
    with reading(path, "an ovs-jax weights file") as file:
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(str(arrays.pop(_HEADER)))
        if header["format"] != FORMAT:
            raise KeyError(FORMAT)
        version, settings = int(header["version"]), header["config"]
        variables = _nested(arrays)
    check_version(version, VERSION, path)
    config = build(Config, settings)
    try:
        return Model(config, with_frozen(variables, config))
    except KeyError as error:
        raise InputError(f"{path}: does not fit the fine network's configured size") from error


def _nested(arrays: dict[str, np.ndarray]) -> Variables:
    """Flax has this, but takes longer to import than a short clip does to steady."""
    variables: Variables = {}
    for key, value in arrays.items():
        *path, name = key.split("/")
        functools.reduce(lambda tree, part: tree.setdefault(part, {}), path, variables)[name] = (
            value.astype(np.float32)
        )
    return variables
