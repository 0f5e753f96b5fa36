"""What a user can ask of the pipeline, with the same names in Python and on the command line."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import cv2
import numpy as np

from ovs_jax.config import MOST_SMOOTHING
from ovs_jax.errors import InputError, check_number
from ovs_jax.geometry import Size
from ovs_jax.runtime.files import reading
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model
from ovs_jax.weights.load import Preset, load_model

MOST_ZOOM = 4.0
_CHOICES = {"border": ("synthesize", "crop", "black"), "view": ("compare", "tint", "mask")}
_AXES = ("x", "y", "roll", "zoom")
_MOST_IGNORED = 0.95  # Of the frame. A mask that covers more has probably been inverted.


class Options(TypedDict, total=False):
    """The keywords of `stabilize` and `stabilize_video`, which docs/usage.md describes."""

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
    steering: bool | None
    ignore: Any
    view: Literal["compare", "tint", "mask"] | None


@dataclass(frozen=True)
class Controls:
    """The options, checked and loaded."""

    model: Model
    max_zoom: float = 1.0
    black: bool = False  # Whether the border is black, in place of the synthesised one.
    ignore: np.ndarray | None = None  # Boolean, over the whole frame, at any size.
    view: str | None = None
    pad: int = 0  # Pixels by which the output is larger than the input, on every side.


def read_options(options: Options) -> Controls:
    """Checks the options and loads what they name. One that is None takes its default."""
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for key, choices in _CHOICES.items():
        if key in given and given[key] not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {given[key]!r}")
    default_zoom = MOST_ZOOM if given.get("border") == "crop" else 1
    max_zoom = check_number("max_zoom", given.get("max_zoom", default_zoom), 1, MOST_ZOOM)
    settings = _stabilizer_settings(given)
    ignore = _read_mask(given["ignore"]) if "ignore" in given else None

    model = load_model(given.get("preset"), given.get("weights"), settings)
    name = model.config.stabilizer.name
    find_stabilizer(name)
    if name != "dense" and any(f"smoothing_{axis}" in given for axis in _AXES):
        raise InputError(f"only the dense stabilizer smooths each axis separately, not {name}")
    return Controls(model, max_zoom, given.get("border") == "black", ignore, given.get("view"))


def check_pad(pad: int, size: Size) -> int:
    """Returns a padding, unless it is negative, fractional, or wider than the frame is long."""
    most = max(*size, 256)
    if not 0 <= check_number("pad", pad) <= most or pad != int(pad):
        raise InputError(f"pad must be a whole number of pixels from 0 to {most}, not {pad}")
    return int(pad)


def _stabilizer_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the overrides of `StabilizerConfig` that the options ask for."""
    name = given.get("stabilizer")
    if given.get("tripod"):
        if name not in (None, "tripod"):
            raise InputError("tripod is a stabilizer of its own; choose one or the other")
        name = "tripod"
    settings: dict[str, Any] = {} if name is None else {"stabilizer.name": name}
    for option, value in given.items():
        if option.startswith("smoothing"):
            seconds = check_number(option, value, 0, MOST_SMOOTHING)
            settings[f"stabilizer.{option.removeprefix('smoothing_')}"] = seconds
    if "steering" in given:
        settings["stabilizer.steering"] = given["steering"]
    elif given.get("border") == "crop":  # It shows no border to steer away from.
        settings["stabilizer.steering"] = False
    if "max_zoom" in given:  # The user's zoom is then the only one.
        settings["stabilizer.max_zoom"] = 1
    return settings


def _read_mask(mask: Any) -> np.ndarray:
    """Returns the pixels to ignore (H, W), from a picture's file or from an array."""
    name = "the mask to ignore"
    if isinstance(mask, str | Path):
        name = str(mask)
        with reading(Path(mask), "a picture") as file:
            mask = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if mask is None:
            raise InputError(f"{name}: not a picture")
    image = np.atleast_3d(np.asarray(mask))
    has_picture_shape = np.ndim(mask) in (2, 3) and image.shape[2] <= 4 and image.size > 0
    if not has_picture_shape or image.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a picture, not an array of shape {np.shape(mask)}")

    is_painted_on_clear = image.shape[2] == 4 and image[..., 3].min() < image[..., 3].max()
    level = image[..., 3] if is_painted_on_clear else image[..., :3].max(-1)
    is_8_bit = level.dtype == np.uint8 and level.max() > 1
    ignored = level > (127 if is_8_bit else level.max() / 2)
    if ignored.mean() > _MOST_IGNORED:
        raise InputError(f"{name}: covers nearly all of the frame; white is what is ignored")
    return ignored
