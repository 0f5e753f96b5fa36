"""A whole evaluation: chooses the rows, runs this host's clips, and writes the results in every form."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from ovs_jax.errors import InputError
from ovs_jax.evaluation import methods, summary
from ovs_jax.evaluation.dataset import EvaluationClip, attach_peers, find_clips
from ovs_jax.evaluation.fingerprint import versions, weights_digest
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.report import html_report
from ovs_jax.evaluation.runner import Record, run_clips
from ovs_jax.evaluation.table import as_csv, as_latex, as_markdown, as_text
from ovs_jax.evaluation.vidstab import require_vidstab
from ovs_jax.runtime import devices
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.types import Model
from ovs_jax.video.folders import find_videos
from ovs_jax.weights.load import load_model

VERSION = 1  # Of results.json.


@dataclass(frozen=True)
class Evaluation:
    """What to evaluate. The names are those of `evaluate.py`'s options."""

    nus_dir: Path
    out_dir: Path
    max_frames: int | None
    preset: str | None
    weights: Path | None
    stabilizers: list[str]
    peers: list[str]
    vidstab: bool
    ablations: list[str]
    checkpoints: list[Path]
    true_border: bool
    deepstab_dir: Path | None
    validation_pairs: int


def evaluate(job: Evaluation) -> int:
    """Run it, and on process 0 print and write the results. Returns how many records failed."""
    clips, model = find_clips(job.nus_dir), load_model(job.preset, job.weights)
    attach_peers(clips, job.peers)
    for clip in clips:  # Another implementation of one of our own stabilisers.
        for name in set(clip.peers) & {*job.stabilizers, model.config.stabilizer.name}:
            clip.peers[f"{name} (peer)"] = clip.peers.pop(name)
    rows = _rows(job, model, clips)
    if job.deepstab_dir:
        find_videos(job.deepstab_dir)
    kept = job.out_dir / "cache"
    kept.mkdir(parents=True, exist_ok=True)
    crops = {}
    if job.deepstab_dir and jax.process_index() == 0:
        from ovs_jax.evaluation.crops import score_crops  # Needs the `train` extra.

        crops = score_crops(job.deepstab_dir, methods.alignment_rows(model), job.validation_pairs)
    own = clips[jax.process_index() :: jax.process_count()]
    with tqdm(total=len(own) * len(rows), unit="run", leave=False, disable=None) as bar:
        records = run_clips(own, rows, job.max_frames, kept, bar.update)
    order = {(clip.category, clip.name): place for place, clip in enumerate(clips)}
    records = sorted(
        (each for part in devices.gather_json(records) for each in part),
        key=lambda each: order[each["category"], each["clip"]],
    )
    if jax.process_index() == 0:
        _publish(job, model, records, crops)
    return sum("error" in record for record in records)


def _rows(job: Evaluation, model: Model, clips: list[EvaluationClip]) -> list[Method]:
    if job.vidstab:
        require_vidstab()
    rows = methods.baselines(job.vidstab)
    rows += [
        Method(name, methods.MAIN, "peer")
        for name in dict.fromkeys(name for clip in clips for name in clip.peers)
    ]
    for stabilizer in dict.fromkeys(job.stabilizers or [model.config.stabilizer.name]):
        rows += methods.stabilizer_rows(model, stabilizer)
    if methods.ALIGNMENT in job.ablations or job.deepstab_dir:
        rows += methods.alignment_rows(model)
    if methods.ITERATIONS in job.ablations:
        rows += methods.iteration_rows(model)
    rows += methods.checkpoint_rows(model, job.preset, job.checkpoints)
    rows += [methods.true_border_row(model)] * job.true_border
    names = [row.name for row in rows]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two rows are named {twice[0]!r}; name the peer with --peers NAME=DIR")
    return rows


def _publish(
    job: Evaluation, model: Model, records: list[Record], crops: dict[str, dict[str, float]]
) -> None:
    settings = json.loads(json.dumps(dataclasses.asdict(job), default=str))
    about: dict[str, Any] = {
        "versions": versions(),
        "settings": {
            **settings,
            "pipeline": dataclasses.asdict(model.config),
            "weights_digest": weights_digest(model),
        },
    }
    averaged = summary.means(records)
    tables = summary.tables(records, averaged, crops)
    overview = [table for table in tables if not table.title.startswith("Each clip")]
    flat = [{key: value for key, value in record.items() if key != "view"} for record in records]
    columns = list(dict.fromkeys(key for record in flat for key in record))
    stamp = json.dumps(about)
    results = {
        "format_version": VERSION,
        **about,
        "clips": flat,
        "means": averaged,
        "validation_crops": crops,
    }
    files = {
        "results.json": json.dumps(results, indent=1, allow_nan=False),
        "results.csv": as_csv(columns, ([record.get(key) for key in columns] for record in flat)),
        "results.md": "\n".join(
            [*map(as_markdown, tables), f"## Versions and settings\n\n    {stamp}\n"]
        ),
        "results.tex": "\n".join([f"% {stamp}", *map(as_latex, overview)]),
        "report.html": html_report(overview, records, about),
    }
    for name, text in files.items():
        with complete_or_absent(job.out_dir / name) as partial:
            partial.write_text(text, encoding="utf-8")
    print(
        *map(as_text, overview),
        f"Each clip's figures are in {job.out_dir}: {', '.join(files)}",
        sep="\n",
    )
