"""Reads and checks an experiment's config file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ovs_jax.config import read_preset
from ovs_jax.errors import InputError
from ovs_jax.migrations import migrate_train_overrides, migrate_train_settings
from ovs_jax.settings import build, merge, parse_yaml
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import find_loss, find_stage, trained_networks


def load_train_config(path: Path, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """Reads a YAML file, and then applies `overrides`, whose keys are dotted.

    A file may say `extends: other.yaml` to start from a file beside it, and `preset: NAME` to start
    its `pipeline` from a preset, without the preset's stabiliser.
    """
    config = build(TrainConfig, _read_file(path), migrate_train_overrides(overrides or {}))
    stage = find_stage(config)
    find_loss(config)
    if not trained_networks(config):
        advice = f"set pipeline.{stage.network_setting} and switch its stage on"
        raise InputError(f"the {config.stage} stage has nothing to train: {advice}")
    canvas = config.pipeline.canvas
    is_off_grid = any(length % canvas.stride for length in (*config.data.crop, canvas.pad))
    if is_off_grid and not stage.takes_sequences:
        multiples = f"multiples of pipeline.canvas.stride, {canvas.stride}"
        raise InputError(f"data.crop and pipeline.canvas.pad must be {multiples}")
    return config


def _read_file(path: Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Returns a file's settings over those that it starts from. `extending` led to this file."""
    if path.resolve() in extending:
        raise InputError(f"{path}: extends itself")
    values = migrate_train_settings(parse_yaml(path.read_bytes(), str(path)))
    if "preset" in values:
        pipeline, _ = read_preset(str(values.pop("preset")))
        values = merge({"pipeline": {**pipeline, "stabilizer": {}}}, values)
    if "extends" in values:
        base = _read_file(path.parent / str(values.pop("extends")), (*extending, path.resolve()))
        values = merge(base, values)
    return values
