"""The rows that an evaluation can have."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovs_jax.config import Config
from ovs_jax.evaluation.variants import Border
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model
from ovs_jax.weights.load import load_model

MAIN, ALIGNMENT, ITERATIONS, CHECKPOINTS, BORDER = (
    "main",
    "alignment",
    "iterations",
    "checkpoints",
    "border",
)
INPUT, VIDSTAB = "input", "vid.stab"


@dataclass(frozen=True)
class Method:
    """One way to get a result for a clip."""

    name: str
    table: str
    kind: Literal["input", "vidstab", "peer", "ovs", "true border"]
    host: Model | None = None  # Makes the warps.
    synthesis: Model | None = None  # Fills the border.
    border: Border = "ovs*"


def baselines(vidstab: bool) -> list[Method]:
    """The untouched input, and vid.stab if it is wanted."""
    return [Method(INPUT, MAIN, "input"), *[Method(VIDSTAB, MAIN, "vidstab")] * vidstab]


def stabilizer_rows(model: Model, stabilizer: str) -> list[Method]:
    """Table 1: a stabiliser alone, with OVS, and with OVS*."""
    find_stabilizer(stabilizer)
    host = load_model(model, settings={"stabilizer.name": stabilizer})
    rows: tuple[tuple[str, Border], ...] = (("", "cropped"), ("+OVS", "ovs"), ("+OVS*", "ovs*"))
    return [Method(stabilizer + suffix, MAIN, "ovs", host, host, border) for suffix, border in rows]


def alignment_rows(model: Model) -> list[Method]:
    """Table 2. The warps stay the same, so that only the synthesis differs."""
    stages = {
        "one homography": ("homography", False),
        "coarse only": ("mesh", False),
        "fine only": ("none", True),
        "coarse and fine": ("mesh", True),
    }
    return [
        Method(
            name,
            ALIGNMENT,
            "ovs",
            model,
            _changed(_changed(model, "coarse", kind=kind), "fine", enabled=fine),
            "ovs",
        )
        for name, (kind, fine) in stages.items()
    ]


def iteration_rows(model: Model) -> list[Method]:
    """Table 3: rounds of the iterative schedule."""
    return [
        Method(
            f"{rounds} iterations",
            ITERATIONS,
            "ovs",
            model,
            _changed(model, "synthesis", schedule="iterative", rounds=rounds),
            "ovs",
        )
        for rounds in (0, 5, 10, 15)
    ]


def checkpoint_rows(model: Model, preset: str | None, checkpoints: list[Path]) -> list[Method]:
    """Table 6: the same warps, filled with each set of weights."""
    return [
        Method(f"weights {path}", CHECKPOINTS, "ovs", model, load_model(preset, path), "ovs")
        for path in dict.fromkeys(checkpoints)
    ]


def true_border_row(model: Model) -> Method:
    """The true-border test, which gives a row for OVS* and one for each of its baselines."""
    return Method("true border", BORDER, "true border", synthesis=model)


def _changed(model: Model, section: str, **values: object) -> Model:
    changed = dataclasses.replace(getattr(model.config, section), **values)
    config: Config = dataclasses.replace(model.config, **{section: changed})
    return model._replace(config=config)
