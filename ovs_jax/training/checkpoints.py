"""Saves and restores the training state. `weights.workdir` opens the checkpoints' folder."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from ovs_jax import migrations
from ovs_jax.errors import InputError
from ovs_jax.runtime.storage import as_path
from ovs_jax.settings import build, flatten
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import trained_networks
from ovs_jax.training.step import State, state_shapes
from ovs_jax.weights.networks import networks, with_network
from ovs_jax.weights.workdir import VERSION, read_header

# The settings that may change when a run resumes, by the start of their keys. `provenance` checks
# what the paths under `init` hold.
_FREE_ON_RESUMING = (
    "steps",
    "epochs",
    "validate_every",
    "log_every",
    "remat",
    "data.cache_dir",
    "data.workers",
    "init.weights",
    "init.pwc",
)


def save(
    manager: ocp.CheckpointManager,
    state: State,
    config: TrainConfig,
    scores: dict[str, float] | None,
) -> None:
    """Starts to save a state of NumPy arrays. `scores` are its validation's, if it had one."""
    header = {"version": VERSION, "config": dataclasses.asdict(config), "validation": scores}
    items = ocp.args.Composite(
        variables=ocp.args.StandardSave(state.variables),
        optimizer=ocp.args.StandardSave(state.optimizer),
        header=ocp.args.JsonSave(header),
    )
    manager.save(int(state.step), args=items, metrics=scores, force=True)


def restore(
    manager: ocp.CheckpointManager, step: int, config: TrainConfig
) -> tuple[State, TrainConfig]:
    """Returns a step's state and the config to go on with, if `config` is the same experiment."""
    folder = as_path(manager.directory) / str(step)
    header = read_header(folder)
    version = header["version"]
    saved = build(TrainConfig, migrations.migrate_train_settings(header["config"]))
    pipeline = migrations.migrate_resumed_pipeline(config.pipeline, saved.pipeline, version)
    for name, network in networks(saved.pipeline).items():
        if name in networks(pipeline) and name not in trained_networks(config):
            pipeline = with_network(pipeline, network)  # It came with its own settings.
    config = dataclasses.replace(config, pipeline=pipeline)
    _check_same_experiment(saved, config, workdir=folder.parent.parent)
    config = dataclasses.replace(config, init=saved.init)

    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state_shapes(config))
    items = ocp.args.Composite(
        variables=ocp.args.StandardRestore(blank.variables),
        optimizer=ocp.args.StandardRestore(blank.optimizer if version == VERSION else None),
    )
    try:
        restored = manager.restore(step, args=items)
    except Exception as error:  # Orbax and TensorStore raise many kinds, even plain `Exception`.
        advice = "move it away to resume from the one before"
        raise InputError(f"{folder}: the checkpoint is damaged; {advice}") from error
    optimizer = restored["optimizer"]
    if version < VERSION:
        optimizer = migrations.migrate_optimizer(optimizer, blank.optimizer, version)
    return State(blank.step + step, restored["variables"], optimizer), config


def _check_same_experiment(saved: TrainConfig, asked: TrainConfig, workdir: Path) -> None:
    saved_values = dict(flatten(dataclasses.asdict(saved)))
    for key, value in flatten(dataclasses.asdict(asked)):
        if saved_values.get(key) != value and not key.startswith(_FREE_ON_RESUMING):
            difference = f"{key}={saved_values.get(key)}, not {value}"
            raise InputError(f"{workdir}: holds a run with {difference}; choose another workdir")
