"""Orbax checkpoints under WORKDIR/checkpoints: the latest two, and the best by validation."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers

from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.runtime.files import check_version
from ovs_jax.settings import build
from ovs_jax.training.config import TrainConfig
from ovs_jax.types import Model, Variables

VERSION = 3
_FREE_ON_RESUMING = (
    "steps",
    "epochs",
    "validate_every",
    "log_every",
    "remat",
    "data.cache_dir",
    "data.workers",
    "init.",
)


def open_checkpoints(workdir: Path) -> ocp.CheckpointManager:
    """The manager of a run's checkpoints. It clears away any that a killed run left half written."""
    keep = [
        checkpoint_managers.LatestN(2),
        checkpoint_managers.BestN(
            get_metric_fn=_merit, n=1, keep_checkpoints_without_metrics=False
        ),
    ]
    options = ocp.CheckpointManagerOptions(
        preservation_policy=checkpoint_managers.AnyPreservationPolicy(keep),
        best_fn=_merit,
        cleanup_tmp_directories=True,
    )
    return ocp.CheckpointManager(workdir.absolute() / "checkpoints", options=options)


def save(
    manager: ocp.CheckpointManager,
    step: int,
    variables: Variables,
    optimizer: Any,
    config: TrainConfig,
    scores: dict[str, float] | None,
) -> None:
    """Start saving NumPy trees. `scores` are the validation's, if there was one."""
    header = {"version": VERSION, "config": dataclasses.asdict(config), "validation": scores}
    items = ocp.args.Composite(
        variables=ocp.args.StandardSave(variables),
        optimizer=ocp.args.StandardSave(optimizer),
        header=ocp.args.JsonSave(header),
    )
    manager.save(step, args=items, metrics=scores, force=True)


def as_started(manager: ocp.CheckpointManager, step: int, config: TrainConfig) -> TrainConfig:
    """The settings to resume with. A run of format 1 or 2 keeps what the presets have changed since it started."""
    header, pipeline = _header(Path(manager.directory) / str(step)), config.pipeline
    if header["version"] > 2 or not pipeline.fine.halved:
        return config
    saved = build(Config, header["config"]["pipeline"])
    fine = dataclasses.replace(pipeline.fine, halved=False)
    synthesis = dataclasses.replace(pipeline.synthesis, sources=saved.synthesis.sources)
    return dataclasses.replace(
        config, pipeline=dataclasses.replace(pipeline, fine=fine, synthesis=synthesis)
    )


def restore(
    manager: ocp.CheckpointManager, step: int, shapes: tuple[Variables, Any], config: TrainConfig
) -> tuple[Variables, Any]:
    """A step's variables and optimiser, provided that `config` continues the same experiment."""
    folder = Path(manager.directory) / str(step)
    header = _header(folder)
    saved = dict(_flattened(dataclasses.asdict(build(TrainConfig, header["config"]))))
    for key, value in _flattened(dataclasses.asdict(config)):
        if saved.get(key) != value and not key.startswith(_FREE_ON_RESUMING):
            raise InputError(
                f"{folder.parents[1]}: holds a run with {key}={saved.get(key)}, not {value}; choose another workdir"
            )
    variables, optimizer = jax.tree.map(
        lambda leaf: np.zeros(leaf.shape, leaf.dtype), tuple(shapes)
    )
    is_unnamed = header["version"] == 1  # Its one optimiser is not under its network's name.
    items = ocp.args.Composite(
        variables=ocp.args.StandardRestore(variables),
        optimizer=ocp.args.StandardRestore(optimizer[config.stage] if is_unnamed else optimizer),
    )
    try:
        restored = manager.restore(step, args=items)
    except (
        Exception
    ) as error:  # Orbax and TensorStore raise many kinds, plain `Exception` among them.
        raise InputError(
            f"{folder}: the checkpoint is damaged; move it away to resume from the one before"
        ) from error
    return restored["variables"], {config.stage: restored["optimizer"]} if is_unnamed else restored[
        "optimizer"
    ]


def read_best(workdir: Path) -> Model:
    """The networks of the checkpoint that validated best, or of the latest if none was validated.
    Given one numbered checkpoint folder, that checkpoint."""
    folders = (
        [workdir]
        if (workdir / "header").is_dir()
        else [each for each in workdir.glob("checkpoints/*") if each.name.isdecimal()]
    )
    if not folders:
        raise InputError(f"{workdir}: holds no checkpoint")
    headers = {folder: _header(folder) for folder in folders}
    best = max(
        folders,
        key=lambda folder: (
            _merit(headers[folder]["validation"] or {}),
            len(folder.name),
            folder.name,
        ),
    )
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            variables = checkpointer.restore(best.absolute() / "variables")
    except Exception as error:  # As in `restore`.
        raise InputError(f"{best}: the checkpoint is damaged") from error
    return Model(build(Config, headers[best]["config"]["pipeline"]), variables)


def _merit(scores: Mapping[str, float]) -> tuple[bool, float]:
    """Ranks validations: by endpoint error for flow, by PSNR for borders, and otherwise by the loss.

    A flow run that release 0.5 began holds PSNRs too. Any endpoint error outranks them.
    """
    if "endpoint" in scores:
        return True, -scores["endpoint"]
    return False, scores["psnr"] if "psnr" in scores else -scores.get(
        "loss", scores.get("teacher", np.inf)
    )


def _header(folder: Path) -> dict[str, Any]:
    try:
        header = dict(json.loads((folder / "header" / "metadata").read_bytes()))
        version = int(header["version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: not an ovs-jax checkpoint, or a damaged one") from error
    check_version(version, VERSION, folder)
    return header


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from (
            _flattened(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else [(prefix + key, value)]
        )
