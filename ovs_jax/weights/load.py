"""From the user's choice of preset, weights and settings to a model that can run."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ovs_jax.config import DEFAULT_PRESET, Config, read_preset
from ovs_jax.errors import InputError
from ovs_jax.settings import build, merge
from ovs_jax.types import Model
from ovs_jax.weights.file import read_weights

Preset = str | Config | Model | None
# Networks hold only at the settings they learnt with.
_OF_THE_WEIGHTS = ("canvas", "coarse", "fine", "fusion", "precision")


def load_model(
    preset: Preset = None,
    weights: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """The pipeline for a preset's name, a `Config`, or a `Model` as it is.

    `weights` is a training workdir or an exported file. It brings its own pipeline; a preset given with it
    chooses only the schedule and the stabiliser. `settings` have dotted keys, and those that are None are ignored.
    """
    variables, shipped = preset.variables if isinstance(preset, Model) else {}, None
    if isinstance(preset, Model | Config):
        values = dataclasses.asdict(preset.config if isinstance(preset, Model) else preset)
    else:
        values, shipped = read_preset(preset or DEFAULT_PRESET)
        if (
            shipped and weights is None
        ):  # A preset gives its networks' sizes, and their file how they were trained.
            fine = dataclasses.asdict(_shipped(shipped).config.fine)
            values = merge(
                values, {"fine": {key: fine[key] for key in ("flow_network", "network")}}
            )
    if weights is not None:
        trained = read_model(Path(weights))
        own, variables = dataclasses.asdict(trained.config), trained.variables
        values = own if preset is None else {**values, **{key: own[key] for key in _OF_THE_WEIGHTS}}
    config = build(
        Config, values, {key: value for key, value in (settings or {}).items() if value is not None}
    )
    for name, sizes in config.networks().items():
        file = name if name == config.stabilizer.name else weights is None and shipped
        if name not in variables and file and _shipped(file).config.networks().get(name) == sizes:
            variables = {**variables, name: _shipped(file).variables[name]}
    if missing := [name for name in config.networks() if name not in variables]:
        raise InputError(
            f"this preset needs trained weights ({', '.join(missing)}); train them and pass --weights"
        )
    return Model(config, jax.device_put({name: variables[name] for name in config.networks()}))


@functools.cache
def _shipped(name: str) -> Model:
    return read_weights(Path(__file__).parents[1] / "presets" / f"{name}.npz")


def read_model(path: Path) -> Model:
    """The best checkpoint of a workdir, or the contents of an exported file."""
    # Imported here: Flax and Orbax take seconds, and the shipped weights need neither.
    from ovs_jax.weights.networks import check_variables

    if path.is_dir():
        from ovs_jax.training.checkpoints import read_best

        model = read_best(path)
    elif path.is_file():
        model = read_weights(path)
    else:
        raise InputError(f"{path}: no such weights file or workdir")
    for name, sizes in model.config.networks().items():
        check_variables(name, sizes, model.variables.get(name, {}), path)
    return model
