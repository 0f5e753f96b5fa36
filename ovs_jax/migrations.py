"""Reads what earlier releases stored. The rest of the package knows only the current formats.

    Stored        Version  What the next version changed
    weights       1        It added `frozen_encoder`, whose layers a file omits.
                  2        It added `fine.halved`.
    checkpoints   1        It put each optimiser under its network's name.
                  2        It added `fine.halved`, and the presets took it up.
                  3        It renamed four settings, and moved clipping and freezing into Optax.
    warps         1        It added bars that change.

Old weights and warps need no code, since whatever was added has a default that means "as before".
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ovs_jax.config import Config

# Each training setting's old and new name, with the section that it is in.
_RENAMED_SETTINGS = [
    (None, "epoch", "pairs_per_epoch"),
    ("optimizer", "slow", "low_lr_layers"),
    ("data", "memory", "replay_size"),
    ("data", "drawn", "outputs_per_step"),
]


def migrate_train_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Renames the old keys in a training config file, or in a checkpoint's header."""
    migrated = dict(values)
    for section, old, new in _RENAMED_SETTINGS:
        if section is None:
            migrated = _renamed(migrated, old, new)
        elif isinstance(migrated.get(section), Mapping):
            migrated[section] = _renamed(migrated[section], old, new)
    return migrated


def migrate_train_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Renames the old dotted keys among a training command's overrides."""
    migrated = migrate_train_settings(overrides)
    for section, old, new in _RENAMED_SETTINGS:
        migrated = _renamed(migrated, f"{section}.{old}", f"{section}.{new}")
    return migrated


def migrate_resumed_pipeline(asked: Config, saved: Config, version: int) -> Config:
    """Returns the pipeline that a run resumes with.

    A config file takes its pipeline from a preset. A run of version 1 or 2 began before the presets
    halved their grid and took more sources, and it goes on as it began.
    """
    if version > 2 or not asked.fine.halved:
        return asked
    fine = dataclasses.replace(asked.fine, halved=False)
    synthesis = dataclasses.replace(asked.synthesis, sources=saved.synthesis.sources)
    return dataclasses.replace(asked, fine=fine, synthesis=synthesis)


def migrate_optimizer(stored: Any, fresh: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Carries Adam's state over from a checkpoint of version 1 to 3.

    Args:
        stored: The checkpoint's optimiser, as plain lists and dictionaries.
        fresh: Each trained network's optimiser state before any update.
        version: The checkpoint's.

    Returns:
        `fresh` with the stored count and moments, less those of any frozen layers.
    """
    import jax  # Reading a config file must not wait for these.
    import optax

    def stored_where_trained(old: Any, new: Any) -> Any:
        by_path = dict(jax.tree.leaves_with_path(old))
        return jax.tree.map_with_path(lambda path, _: by_path[path], new)

    migrated = {}
    for name, state in fresh.items():
        adam = (stored if version == 1 else stored[name])[0]
        mu = stored_where_trained(adam["mu"], optax.tree.get(state, "mu"))
        nu = stored_where_trained(adam["nu"], optax.tree.get(state, "nu"))
        migrated[name] = optax.tree.set(state, count=adam["count"], mu=mu, nu=nu)
    return migrated


def _renamed(values: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in values.items()}
