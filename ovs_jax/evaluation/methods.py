"""The methods that an evaluation can compare. Each is a row of one of the tables."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.hosts import WarpFormat
from ovs_jax.evaluation.scope import pipeline_name
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model
from ovs_jax.weights.load import load_model

# How a stabilised frame is cropped:
#   "cropped": to the largest rectangle that every frame fills by itself.
#   "ovs": to the largest rectangle that every frame fills with its neighbours' help.
#   "ovs*": not at all. Pixels that no frame saw take their nearest seen one.
CropMode = Literal["cropped", "ovs", "ovs*"]

# The tables that a method can belong to, as results.json names them.
MAIN = "main"
ALIGNMENT = "alignment"
ITERATIONS = "iterations"
CHECKPOINTS = "checkpoints"
TRUE_BORDER = "border"
SPOILED = "spoiled"

# The names of the baselines.
INPUT = "input"
VIDSTAB = "vid.stab"

OWN_PATH = "own path"  # The name of the spoiled-frames test's row.

# What a row has in place of the name of one of our pipelines.
NO_PIPELINE = "none"
EXTERNAL = "external"


@dataclass(frozen=True)
class Method:
    """One way to get a result for a clip."""

    name: str
    table: str
    kind: Literal["input", "vidstab", "peer", "host", "ovs", "true border", "spoiled"]
    stabilizer: Model | None = None  # Makes the warps, unless a host gave them.
    synthesis: Model | None = None  # Fills the border.
    crop_mode: CropMode = "ovs*"
    pipeline: str | None = None  # Its name in the tables. None stands for the evaluation's own.
    given_by: str = ""  # The name of a peer or a host among a clip's.
    warp_format: WarpFormat = field(default_factory=WarpFormat)  # Of a host's arrays.

    @property
    def is_as_given(self) -> bool:
        """Whether this is another method's result with nothing added."""
        return self.kind == "peer" or (self.kind == "host" and self.crop_mode == "cropped")

    def given_file(self, clip: EvaluationClip) -> Path | None:
        """Returns the video or the warps that a peer or a host made of a clip, if it has any."""
        files = {"peer": clip.peers, "host": clip.hosts}.get(self.kind, {})
        return files.get(self.given_by)

    def applies_to(self, clip: EvaluationClip) -> bool:
        """Tells whether the method can be scored on a clip."""
        return not self.given_by or self.given_file(clip) is not None


def baselines(vidstab: bool) -> list[Method]:
    """Returns a row for the untouched input, and one for vid.stab if it is wanted."""
    rows = [Method(INPUT, MAIN, "input", pipeline=NO_PIPELINE)]
    if vidstab:
        rows.append(Method(VIDSTAB, MAIN, "vidstab", pipeline=EXTERNAL))
    return rows


def peer_rows(clips: Iterable[EvaluationClip], stabilizers: Collection[str]) -> list[Method]:
    """Returns a row for every peer, marked as one if it has the name of one of `stabilizers`."""
    rows = []
    for peer in dict.fromkeys(name for clip in clips for name in clip.peers):
        name = f"{peer} (peer)" if peer in stabilizers else peer
        rows.append(Method(name, MAIN, "peer", pipeline=EXTERNAL, given_by=peer))
    return rows


def host_rows(
    model: Model, formats: Mapping[str, WarpFormat], stabilizers: Collection[str]
) -> list[Method]:
    """Returns Table 1's rows for each host in `formats`: as given, with OVS, and with OVS*.

    A host is marked as one if it has the name of one of `stabilizers`.
    """
    rows = []
    for host, warp_format in formats.items():
        name = f"{host} (host)" if host in stabilizers else host
        row = Method(name, MAIN, "host", model, model, given_by=host, warp_format=warp_format)
        for row_name, mode in _crop_modes(name).items():
            pipeline = EXTERNAL if mode == "cropped" else None
            rows.append(dataclasses.replace(row, name=row_name, crop_mode=mode, pipeline=pipeline))
    return rows


def stabilizer_rows(model: Model, name: str) -> list[Method]:
    """Returns Table 1's rows for the named stabiliser: alone, with OVS, and with OVS*."""
    find_stabilizer(name)  # Refuses an unknown name.
    model = load_model(model, settings={"stabilizer.name": name})
    return [
        Method(row_name, MAIN, "ovs", stabilizer=model, synthesis=model, crop_mode=crop_mode)
        for row_name, crop_mode in _crop_modes(name).items()
    ]


def alignment_rows(model: Model) -> list[Method]:
    """Returns Table 2's rows, which switch the coarse and the fine stage on and off."""

    def row(name: str, coarse: str, fine: bool) -> Method:
        synthesis = _with_settings(model, "coarse", kind=coarse)
        synthesis = _with_settings(synthesis, "fine", enabled=fine)
        return _ablation_row(name, ALIGNMENT, model, synthesis)

    return [
        row("one homography", coarse="homography", fine=False),
        row("coarse only", coarse="mesh", fine=False),
        row("fine only", coarse="none", fine=True),
        row("coarse and fine", coarse="mesh", fine=True),
    ]


def iteration_rows(model: Model) -> list[Method]:
    """Returns Table 3's rows, which vary the rounds of the iterative schedule."""
    rows = []
    for rounds in (0, 5, 10, 15):
        synthesis = _with_settings(model, "synthesis", schedule="iterative", rounds=rounds)
        rows.append(_ablation_row(f"{rounds} iterations", ITERATIONS, model, synthesis))
    return rows


def checkpoint_rows(model: Model, preset: str | None, checkpoints: Iterable[Path]) -> list[Method]:
    """Returns Table 6's rows, which fill the border with the weights of each checkpoint."""
    rows = []
    for path in dict.fromkeys(checkpoints):
        row = _ablation_row(f"weights {path}", CHECKPOINTS, model, load_model(preset, path))
        rows.append(dataclasses.replace(row, pipeline=pipeline_name(preset, path)))
    return rows


def true_border_row(model: Model) -> Method:
    """Returns the true-border test, which gives a record for OVS* and one for each baseline."""
    return Method("true border", TRUE_BORDER, "true border", synthesis=model)


def spoiled_row(model: Model) -> Method:
    """Returns the spoiled-frames test, along the path of the model's own stabiliser."""
    return Method(OWN_PATH, SPOILED, "spoiled", stabilizer=model, synthesis=model)


def _crop_modes(name: str) -> dict[str, CropMode]:
    """Returns the crop modes of a stabiliser's three rows, by their names."""
    return {name: "cropped", f"{name}+OVS": "ovs", f"{name}+OVS*": "ovs*"}


def _ablation_row(name: str, table: str, stabilizer: Model, synthesis: Model) -> Method:
    """Returns a +OVS row. A table's rows share `stabilizer`, so only their synthesis differs."""
    return Method(name, table, "ovs", stabilizer, synthesis, crop_mode="ovs")


def _with_settings(model: Model, section: str, **settings: Any) -> Model:
    """Returns the model with some settings of one section of its config replaced."""
    old_section = getattr(model.config, section)
    changes = {section: dataclasses.replace(old_section, **settings)}
    return model._replace(config=dataclasses.replace(model.config, **changes))
