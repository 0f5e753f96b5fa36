"""The methods that an evaluation can compare. Each is a row of one of the tables."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ovs_jax.evaluation.dataset import EvaluationClip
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

# The names of the baselines.
INPUT = "input"
VIDSTAB = "vid.stab"


@dataclass(frozen=True)
class Method:
    """One way to get a result for a clip."""

    name: str
    table: str
    kind: Literal["input", "vidstab", "peer", "ovs", "true border"]
    stabilizer: Model | None = None  # Makes the warps, for the kind "ovs".
    synthesis: Model | None = None  # Fills the border, for the kinds "ovs" and "true border".
    crop_mode: CropMode = "ovs*"


def baselines(vidstab: bool) -> list[Method]:
    """Returns a row for the untouched input, and one for vid.stab if it is wanted."""
    rows = [Method(INPUT, MAIN, "input")]
    if vidstab:
        rows.append(Method(VIDSTAB, MAIN, "vidstab"))
    return rows


def peer_rows(clips: Iterable[EvaluationClip]) -> list[Method]:
    """Returns a row for every other method that has a video for any of the clips."""
    names = dict.fromkeys(name for clip in clips for name in clip.peers)
    return [Method(name, MAIN, "peer") for name in names]


def stabilizer_rows(model: Model, name: str) -> list[Method]:
    """Returns Table 1's rows for the named stabiliser: alone, with OVS, and with OVS*."""
    find_stabilizer(name)  # Refuses an unknown name.
    model = load_model(model, settings={"stabilizer.name": name})
    crop_modes: dict[str, CropMode] = {
        name: "cropped",
        f"{name}+OVS": "ovs",
        f"{name}+OVS*": "ovs*",
    }
    return [
        Method(row_name, MAIN, "ovs", stabilizer=model, synthesis=model, crop_mode=crop_mode)
        for row_name, crop_mode in crop_modes.items()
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
    return [
        _ablation_row(f"weights {path}", CHECKPOINTS, model, load_model(preset, path))
        for path in dict.fromkeys(checkpoints)
    ]


def true_border_row(model: Model) -> Method:
    """Returns the true-border test, which gives a record for OVS* and one for each baseline."""
    return Method("true border", TRUE_BORDER, "true border", synthesis=model)


def _ablation_row(name: str, table: str, stabilizer: Model, synthesis: Model) -> Method:
    """Returns a +OVS row. A table's rows share `stabilizer`, so only their synthesis differs."""
    return Method(name, table, "ovs", stabilizer, synthesis, crop_mode="ovs")


def _with_settings(model: Model, section: str, **settings: Any) -> Model:
    """Returns the model with some settings of one section of its config replaced."""
    old_section = getattr(model.config, section)
    changes = {section: dataclasses.replace(old_section, **settings)}
    return model._replace(config=dataclasses.replace(model.config, **changes))
