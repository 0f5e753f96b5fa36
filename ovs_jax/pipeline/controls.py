"""What a user can ask of a stabilised clip, with the same names in Python as on the command line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import cv2
import numpy as np

from ovs_jax.config import MOST_SMOOTHING
from ovs_jax.errors import InputError, check_number
from ovs_jax.runtime.files import reading
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model
from ovs_jax.weights.load import Preset, load_model

BORDERS, VIEWS = ("synthesize", "crop", "black"), ("compare", "tint", "mask")
MOST_ZOOM = 4.0
_AXES = ("x", "y", "roll", "zoom")


class Options(TypedDict, total=False):
    """The keywords of `stabilize` and `stabilize_video`; docs/usage.md describes them. None is the default."""

    preset: Preset
    weights: str | Path | None
    stabilizer: str | None
    smoothing: float | None
    smoothing_x: float | None
    smoothing_y: float | None
    smoothing_roll: float | None
    smoothing_zoom: float | None
    tripod: bool | None
    border: Literal["synthesize", "crop", "black"] | None
    max_zoom: float | None
    ignore: Any
    view: Literal["compare", "tint", "mask"] | None


@dataclass(frozen=True)
class Controls:
    """The options, checked."""

    model: Model
    max_zoom: float = 1.0
    black: bool = False  # In place of the synthesised border.
    ignore: np.ndarray | None = None  # Boolean, over the whole frame at any size.
    view: str | None = None


def read_options(options: Options) -> Controls:
    """Check the options, and load what they name."""
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key, choices in (("border", BORDERS), ("view", VIEWS)):
        if given.get(key, choices[0]) not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {given[key]!r}")
    max_zoom = given.get("max_zoom", MOST_ZOOM if given.get("border") == "crop" else 1)
    max_zoom = check_number("max_zoom", max_zoom, 1, MOST_ZOOM)
    for key in given:
        if key.startswith("smoothing"):
            given[key] = check_number(key, given[key], 0, MOST_SMOOTHING)
    if given.get("tripod") and given.setdefault("stabilizer", "tripod") != "tripod":
        raise InputError("tripod is a stabilizer of its own; choose one or the other")
    ignore = _read_mask(given["ignore"]) if "ignore" in given else None
    by_axis = {
        f"stabilizer.{axis}": given[f"smoothing_{axis}"]
        for axis in _AXES
        if f"smoothing_{axis}" in given
    }
    settings = {
        "stabilizer.name": given.get("stabilizer"),
        "stabilizer.smoothing": given.get("smoothing"),
        **by_axis,
    }
    model = load_model(given.get("preset"), given.get("weights"), settings)
    find_stabilizer(name := model.config.stabilizer.name)
    if by_axis and name != "dense":
        raise InputError(f"only the dense stabilizer smooths each axis separately, not {name}")
    return Controls(model, max_zoom, given.get("border") == "black", ignore, given.get("view"))


def _read_mask(mask: Any) -> np.ndarray:
    name = "the mask to ignore"
    if isinstance(mask, str | Path):
        name = str(mask)
        with reading(Path(mask), "a picture") as file:
            mask = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if mask is None:
            raise InputError(f"{name}: not a picture")
    image = np.atleast_3d(np.asarray(mask))
    if (
        np.ndim(mask) not in (2, 3)
        or image.shape[2] > 4
        or not image.size
        or image.dtype.kind not in "biuf"
    ):
        raise InputError(f"{name} must be a picture, not an array of shape {np.shape(mask)}")
    is_painted_on_clear = image.shape[2] == 4 and image[..., 3].min() < image[..., 3].max()
    level = image[..., 3] if is_painted_on_clear else image[..., :3].max(-1)
    ignored = level > (127 if level.dtype == np.uint8 and level.max() > 1 else level.max() / 2)
    if ignored.mean() > 0.95:
        raise InputError(f"{name}: covers nearly all of the frame; white is what is ignored")
    return ignored
