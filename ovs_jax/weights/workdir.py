"""A training run's Orbax checkpoints, under WORKDIR/checkpoints: the latest two, and the best."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers

from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.runtime.files import check_version
from ovs_jax.runtime.storage import absolute
from ovs_jax.settings import build
from ovs_jax.types import Model

VERSION = 4
# Checkpoints are ranked by the first of these scores that they have. The sign says which way is up.
RANKING = (("endpoint", -1), ("psnr", 1), ("teacher", -1), ("loss", -1))


def open_checkpoints(workdir: Path, *, clean: bool = False) -> ocp.CheckpointManager:
    """Opens a run's checkpoints for training.

    With `clean`, a thread clears away any that were left half written. Closing does not wait for
    it, and it prints a traceback if the process ends at once.
    """
    latest = checkpoint_managers.LatestN(2)
    best = checkpoint_managers.BestN(
        get_metric_fn=rank, n=1, keep_checkpoints_without_metrics=False
    )
    options = ocp.CheckpointManagerOptions(
        preservation_policy=checkpoint_managers.AnyPreservationPolicy([latest, best]),
        best_fn=rank,
        cleanup_tmp_directories=clean,
    )
    return ocp.CheckpointManager(absolute(workdir) / "checkpoints", options=options)


def find_checkpoint(path: Path) -> Path:
    """Returns a numbered checkpoint's folder as it is, and for a workdir, that of its best."""
    return path if (path / "header").is_dir() else _best_checkpoint(path)


def read_checkpoint(path: Path) -> Model:
    """Reads the networks of one numbered checkpoint, or of a workdir's best."""
    folder = find_checkpoint(path)
    config = build(Config, read_header(folder)["config"]["pipeline"])
    try:
        with ocp.StandardCheckpointer() as checkpointer:
            return Model(config, checkpointer.restore(absolute(folder) / "variables"))
    except Exception as error:  # Orbax and TensorStore raise many kinds, even plain `Exception`.
        raise InputError(f"{folder}: the checkpoint is damaged") from error


def read_header(folder: Path) -> dict[str, Any]:
    """Returns a checkpoint's `version`, its `config` as stored, and its `validation` scores."""
    try:
        header = dict(json.loads((folder / "header" / "metadata").read_bytes()))
        version = int(header["version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: not an ovs-jax checkpoint, or a damaged one") from error
    check_version(version, VERSION, folder)
    return header


def _best_checkpoint(workdir: Path) -> Path:
    """Returns the checkpoint that validated best, or the latest if none was validated."""
    checkpoints = workdir / "checkpoints"
    steps = []
    if checkpoints.is_dir():
        options = ocp.CheckpointManagerOptions(best_fn=rank, read_only=True)
        try:
            with ocp.CheckpointManager(absolute(checkpoints), options=options) as manager:
                steps = [manager.best_step(), manager.latest_step()]
        except Exception as error:  # As in `read_checkpoint`.
            raise InputError(f"{workdir}: a checkpoint is damaged") from error
    for step in steps:
        if step is not None:
            return checkpoints / str(step)
    raise InputError(f"{workdir}: holds no checkpoint")


def rank(scores: Mapping[str, float]) -> tuple[float, float]:
    """Returns a key that is greater for a better validation. A score that is NaN is the worst."""
    for place, (name, sign) in enumerate(RANKING):
        if name in scores:
            return -place, -math.inf if math.isnan(scores[name]) else sign * scores[name]
    return -math.inf, 0
