"""The exported weights file: a NumPy .npz of plain arrays, with its pipeline's settings as JSON."""

import dataclasses
from pathlib import Path

import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.runtime.archives import read_archive, write_archive
from ovs_jax.runtime.files import check_version, reading
from ovs_jax.settings import build
from ovs_jax.types import Model, Variables
from ovs_jax.weights.frozen import with_frozen, without_frozen

FORMAT = "ovs-jax weights"
VERSION = 3


def write_weights(model: Model, path: Path, *, half: bool = False) -> None:
    """Saves a model's networks, except a frozen encoder. With `half`, parameters are float16."""
    header = {"format": FORMAT, "version": VERSION, "config": dataclasses.asdict(model.config)}
    arrays = {}
    for key_path, value in jax.tree.leaves_with_path(without_frozen(model.variables, model.config)):
        names = [part.key for part in key_path]  # The network, the collection, and the layers.
        is_halved = half and names[1] == "params"
        arrays["/".join(names)] = np.asarray(value, np.float16 if is_halved else np.float32)
    write_archive(path, header, arrays, compress=True)


def read_weights(path: Path) -> Model:
    """Loads a file that `write_weights` saved. Nothing in it can run, or be imported."""
    with reading(path, "an ovs-jax weights file") as file:
        header, arrays = read_archive(file)
        if header["format"] != FORMAT:
            raise ValueError("it is another kind of archive")
        check_version(int(header["version"]), VERSION, path)
        config = build(Config, header["config"])
        variables = _unflatten(arrays)
    try:
        return Model(config, with_frozen(variables, config))
    except KeyError as error:
        raise InputError(f"{path}: does not fit the fine network's configured size") from error


def _unflatten(arrays: dict[str, np.ndarray]) -> Variables:
    """Nests arrays by their names. Flax could, but importing it takes longer than a short clip."""
    variables: Variables = {}
    for key, value in arrays.items():
        *parents, name = key.split("/")
        tree = variables
        for parent in parents:
            tree = tree.setdefault(parent, {})
        tree[name] = value.astype(np.float32)
    return variables
