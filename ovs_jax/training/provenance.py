"""A workdir's account of its run: the settings in config.yaml, and all else in run.json."""

import dataclasses
import datetime
import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
import yaml

from ovs_jax.errors import InputError
from ovs_jax.runtime.files import reading
from ovs_jax.runtime.source import source_digest
from ovs_jax.runtime.storage import absolute, as_path
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.start import given_variables


@dataclasses.dataclass(frozen=True)
class Input:
    """Something that a run reads: where it was, and a digest of what it held."""

    paths: list[str]
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What run.json holds."""

    data: Input | None  # None if all samples are generated.
    weights: Input | None  # Those of `init.weights` and `init.pwc`, if any are given.
    starts: list[dict[str, Any]]  # The step, the code and the hardware of each start of the run.


def describe_data(data_dir: Path | None, config: TrainConfig) -> Input | None:
    """Returns the account of a run's clips."""
    if config.data.source == "scenes" or data_dir is None:
        return None
    from ovs_jax.data.builders import fingerprint  # tensorflow-datasets takes seconds to import.

    return Input([str(absolute(data_dir))], fingerprint(data_dir))


def new_provenance(data: Input | None, config: TrainConfig) -> Provenance:
    """Returns the account of a run that has not started."""
    return Provenance(data, _describe_weights(config), starts=[])


def resumed_provenance(workdir: Path, data: Input | None, config: TrainConfig) -> Provenance:
    """Returns a run's account, if `data` and `config.init` hold what it began with.

    Either may have moved. The starting weights are not needed again, so they may also be left out
    or have been deleted. A run of an earlier release has no account, and is taken on trust.
    """
    path = workdir / "run.json"
    if not path.exists():
        return Provenance(data, weights=None, starts=[])
    with reading(path, "a run's record") as file:
        stored = json.load(file)
        inputs = [Input(**stored[key]) if stored[key] else None for key in ("data", "weights")]
        saved = Provenance(inputs[0], inputs[1], list(stored["starts"]))

    if saved.data and data and saved.data.fingerprint != data.fingerprint:
        clips = f"other clips, then in {saved.data.paths[0]}"
        raise InputError(f"{workdir}: holds a run on {clips}; choose another workdir")
    knows_its_start = saved.starts[0]["step"] == 0
    if knows_its_start and _has_other_weights(saved.weights, config):
        origin = ", ".join(saved.weights.paths) if saved.weights else "none"
        advice = "choose another workdir, or leave init.weights out to resume"
        raise InputError(f"{workdir}: holds a run from other init.weights ({origin}); {advice}")
    return saved


def write_provenance(workdir: Path, saved: Provenance, config: TrainConfig, step: int) -> None:
    """Writes both files on process 0, with one more start at `step`."""
    if jax.process_index() != 0:
        return
    start = {
        "step": step,
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "source_digest": source_digest(),
        "versions": {name: metadata.version(name) for name in ("ovs-jax", "jax", "flax", "optax")},
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "hosts": jax.process_count(),
    }
    account = dataclasses.replace(saved, starts=[*saved.starts, start])
    (workdir / "run.json").write_text(json.dumps(dataclasses.asdict(account), indent=2) + "\n")
    settings = json.loads(json.dumps(dataclasses.asdict(config)))  # YAML would tag the tuples.
    (workdir / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))


def _weights_paths(config: TrainConfig) -> list[str]:
    return [path for path in (*config.init.weights, config.init.pwc) if path]


def _describe_weights(config: TrainConfig) -> Input | None:
    paths = _weights_paths(config)
    if not paths:
        return None
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(given_variables(config)):
        digest.update(np.asarray(leaf).tobytes())
    return Input(paths, digest.hexdigest()[:16])


def _has_other_weights(saved: Input | None, config: TrainConfig) -> bool:
    """Tells whether `config.init` gives networks that are not those that a run began with."""
    paths = _weights_paths(config)
    if saved and paths == saved.paths and not all(as_path(path).exists() for path in paths):
        return False
    given = _describe_weights(config)
    return given is not None and (saved is None or given.fingerprint != saved.fingerprint)
