"""A whole evaluation: chooses the methods, shares the clips among processes, and publishes."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from ovs_jax.errors import InputError
from ovs_jax.evaluation import methods
from ovs_jax.evaluation.dataset import EvaluationClip, attach_hosts, attach_peers, find_clips
from ovs_jax.evaluation.fingerprint import versions, weights_digest
from ovs_jax.evaluation.hosts import warp_formats
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.publish import publish
from ovs_jax.evaluation.records import Record, clip_key, has_failed
from ovs_jax.evaluation.runner import run_clips
from ovs_jax.evaluation.scope import Scope, pipeline_name
from ovs_jax.evaluation.vidstab import require_vidstab
from ovs_jax.geometry import Size
from ovs_jax.runtime import devices
from ovs_jax.runtime.barrier import wait_for_all_hosts
from ovs_jax.types import Model
from ovs_jax.video.folders import find_videos
from ovs_jax.weights.load import load_model


@dataclass(frozen=True)
class Evaluation:
    """What to evaluate. The fields are the options of `evaluate.py`; see docs/evaluation.md."""

    nus_dir: Path
    out_dir: Path
    max_frames: int | None
    preset: str | None
    weights: Path | None
    stabilizers: list[str]
    peers: list[str]
    hosts: list[str]
    host_conventions: list[tuple[str, str]]  # Each after its host's name, or after "" for all.
    host_made_at: list[tuple[str, Size]]  # Likewise.
    vidstab: bool
    ablations: list[str]
    checkpoints: list[Path]
    true_border: bool
    spoiled: bool
    deepstab_dir: Path | None
    validation_pairs: int


def evaluate(job: Evaluation) -> int:
    """Runs an evaluation, and returns how many records failed. Process 0 publishes the results."""
    clips = find_clips(job.nus_dir)
    model = load_model(job.preset, job.weights)
    attach_peers(clips, job.peers)
    attach_hosts(clips, job.hosts)
    scope = Scope(pipeline_name(job.preset, job.weights), model.config, job.max_frames)
    rows = [
        dataclasses.replace(row, pipeline=row.pipeline or scope.pipeline)
        for row in _choose_methods(job, model, clips)
    ]
    if job.deepstab_dir:
        find_videos(job.deepstab_dir)  # Refuses a bad folder on every process, before any work.
    cache_dir = job.out_dir / "cache"
    cache_dir.mkdir(parents=True, exist_ok=True)
    is_first_process = jax.process_index() == 0

    crop_scores = {}
    if job.deepstab_dir and is_first_process:
        from ovs_jax.evaluation.crops import score_crops  # Needs the `train` extra.

        alignment_rows = methods.alignment_rows(model)
        crop_scores = score_crops(job.deepstab_dir, alignment_rows, job.validation_pairs)

    local_clips = clips[jax.process_index() :: jax.process_count()]
    local_records = run_clips(local_clips, rows, job.max_frames, cache_dir)
    records = _gather_records(local_records, clips)
    if is_first_process:
        publish(job.out_dir, records, crop_scores, scope, _provenance(job, model))
    return sum(map(has_failed, records))


def _choose_methods(job: Evaluation, model: Model, clips: Sequence[EvaluationClip]) -> list[Method]:
    """Returns the rows that the options ask for, in the order of the tables."""
    if job.vidstab:
        require_vidstab()
    rows = methods.baselines(job.vidstab)
    our_names = {*job.stabilizers, model.config.stabilizer.name}
    rows += methods.peer_rows(clips, our_names)
    hosts = dict.fromkeys(name for clip in clips for name in clip.hosts)
    formats = warp_formats(hosts, job.host_conventions, job.host_made_at)
    rows += methods.host_rows(model, formats, our_names)
    for stabilizer in dict.fromkeys(job.stabilizers or [model.config.stabilizer.name]):
        rows += methods.stabilizer_rows(model, stabilizer)
    if methods.ALIGNMENT in job.ablations or job.deepstab_dir:
        rows += methods.alignment_rows(model)
    if methods.ITERATIONS in job.ablations:
        rows += methods.iteration_rows(model)
    rows += methods.checkpoint_rows(model, job.preset, job.checkpoints)
    if job.true_border:
        rows.append(methods.true_border_row(model))
    if job.spoiled:
        rows.append(methods.spoiled_row(model))

    names = [row.name for row in rows]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two rows are named {name!r}; give a peer or a host as NAME=DIR")
    return rows


def _gather_records(local_records: list[Record], clips: Sequence[EvaluationClip]) -> list[Record]:
    """Returns the records of every process, in the order of `clips`."""
    wait_for_all_hosts("clips scored")
    records = itertools.chain.from_iterable(devices.gather_json(local_records))
    positions = {clip.key: position for position, clip in enumerate(clips)}
    return sorted(records, key=lambda record: positions[clip_key(record)])


def _provenance(job: Evaluation, model: Model) -> dict[str, Any]:
    """Returns the versions and the settings that the results came from, ready for JSON."""
    settings = json.loads(json.dumps(dataclasses.asdict(job), default=str))  # Paths become text.
    settings["pipeline"] = dataclasses.asdict(model.config)
    settings["weights_digest"] = weights_digest(model)
    return {"versions": versions(), "settings": settings}
