"""Makes a model that can run from the user's choice of preset, weights and settings."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from ovs_jax.config import DEFAULT_PRESET, Config, read_preset
from ovs_jax.errors import InputError
from ovs_jax.runtime.storage import as_path
from ovs_jax.settings import build, merge
from ovs_jax.types import Model, Variables
from ovs_jax.weights.file import read_weights
from ovs_jax.weights.networks import check_variables, networks

Preset = str | Config | Model | None
_SHIPPED = Path(__file__).parents[1] / "presets"
# A network works only at the settings that it was trained with.
_SECTIONS_OF_THE_WEIGHTS = ("canvas", "coarse", "fine", "fusion", "precision")


def load_model(
    preset: Preset = None,
    weights: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Returns a pipeline with its networks. Each argument overrides those before it.

    Args:
        preset: A preset's name, a `Config`, or a `Model`.
        weights: A training workdir, or an exported file. It brings its own pipeline, so a preset
            that is given with it chooses only the schedule and the stabiliser.
        settings: Values under dotted keys, such as "fine.steps". None switches a network off.
    """
    if weights is None:
        values, variables, shipped_name = _open_preset(preset)
    else:
        values, variables = _open_weights(Path(weights), preset)
        shipped_name = None
    config = build(Config, values, settings or {})

    variables = {**_shipped_variables(config, shipped_name), **variables}
    if missing := [name for name in networks(config) if name not in variables]:
        names = ", ".join(missing)
        advice = "train them and pass --weights"
        raise InputError(f"this preset needs trained weights ({names}); {advice}")
    return Model(config, jax.device_put({name: variables[name] for name in networks(config)}))


def read_model(path: str | Path) -> Model:
    """Reads and checks a workdir's best checkpoint, a numbered checkpoint, or an exported file."""
    path = as_path(path)
    if path.is_dir():
        from ovs_jax.weights.workdir import read_checkpoint  # Orbax takes seconds to import.

        model = read_checkpoint(path)
    elif path.is_file():
        model = read_weights(path)
    else:
        raise InputError(f"{path}: no such weights file or workdir")
    for name, network in networks(model.config).items():
        check_variables(name, network, model.variables.get(name, {}), path)
    return model


def _open_preset(preset: Preset) -> tuple[dict[str, Any], Variables, str | None]:
    """Returns a preset's settings, any variables that it holds, and its shipped weights' name."""
    if isinstance(preset, Model):
        return dataclasses.asdict(preset.config), preset.variables, None
    if isinstance(preset, Config):
        return dataclasses.asdict(preset), {}, None
    values, shipped_name = read_preset(preset or DEFAULT_PRESET)
    if shipped_name:
        # The file knows how its networks were trained, as with normalised features.
        trained = dataclasses.asdict(_read_shipped(shipped_name).config.fine)
        fine = {key: trained[key] for key in ("flow_network", "network")}
        values = merge(values, {"fine": fine})
    return values, {}, shipped_name


def _open_weights(path: Path, preset: Preset) -> tuple[dict[str, Any], Variables]:
    """Returns the settings and the variables of trained weights, laid over a preset if given."""
    trained = read_model(path)
    values = dataclasses.asdict(trained.config)
    if preset is None:
        return values, trained.variables
    base = read_preset(preset)[0] if isinstance(preset, str) else _open_preset(preset)[0]
    return {**base, **{key: values[key] for key in _SECTIONS_OF_THE_WEIGHTS}}, trained.variables


def _shipped_variables(config: Config, shipped_name: str | None) -> Variables:
    """Returns the shipped networks that fit a pipeline: its preset's, and its stabiliser's."""
    variables = {}
    for name, network in networks(config).items():
        file_name = name if name == config.stabilizer.name else shipped_name
        if file_name and (_SHIPPED / f"{file_name}.npz").is_file():
            shipped = _read_shipped(file_name)
            available = networks(shipped.config)
            if name in available and available[name].settings == network.settings:
                variables[name] = shipped.variables[name]
    return variables


@functools.cache
def _read_shipped(name: str) -> Model:
    return read_weights(_SHIPPED / f"{name}.npz")
