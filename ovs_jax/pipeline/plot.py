"""A picture of the camera's path before and after."""

from pathlib import Path

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.orientation import Orientation
from ovs_jax.pipeline.journal import CameraPaths
from ovs_jax.runtime.files import complete_or_absent

_WIDTH, _HEIGHT, _LEFT, _TOP = 1100, 200, 70, 36  # Of one panel, and its margins.
_INK, _BEFORE, _AFTER, _EASED = (50, 50, 50), (40, 130, 235), (170, 90, 20), (232, 232, 232)  # BGR


def check_plot(path: Path) -> None:
    """Refuse a name that is not a picture's."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: the plot's name must end in .png or .jpg")


def write_plot(paths: CameraPaths, path: Path, orientation: Orientation) -> None:
    """Three panels over time, as a player shows the clip."""

    def upright(values: np.ndarray) -> np.ndarray:
        right, down = 100 * orientation.vectors(values[:, :2]).T
        roll = -values[:, 2] if orientation.mirrored else values[:, 2]
        return np.stack([right, -down, np.degrees(roll)])

    titles = ("Right, % of the frame", "Up, % of the frame", "Roll, degrees")
    panels = [
        _panel(paths, *each)
        for each in zip(titles, upright(paths.before), upright(paths.after), strict=True)
    ]
    for place, (name, color) in enumerate(
        (("before", _BEFORE), ("after", _AFTER), ("grey: eased off", _INK))
    ):
        _write(panels[0], name, _WIDTH - 250 + 80 * place, 24, color)
    with complete_or_absent(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix.lower(), np.vstack(panels))[1].tobytes())


def _panel(paths: CameraPaths, title: str, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    image = np.full((_TOP + _HEIGHT + 28, _LEFT + _WIDTH + 30, 3), 255, np.uint8)
    low, high = min(before.min(), after.min()) - 0.05, max(before.max(), after.max()) + 0.05
    seconds = max(paths.time[-1], 1e-3)
    xs = _LEFT + paths.time / seconds * _WIDTH
    image[_TOP : _TOP + _HEIGHT, _LEFT:][:, : _WIDTH + 1][
        :, np.interp(np.arange(_WIDTH + 1) + _LEFT, xs, paths.eased) > 0.5
    ] = _EASED
    cv2.rectangle(image, (_LEFT, _TOP), (_LEFT + _WIDTH, _TOP + _HEIGHT), (180, 180, 180))
    for values, color, thickness in ((before, _BEFORE, 1), (after, _AFTER, 2)):
        points = np.stack([xs, _TOP + (high - values) / (high - low) * _HEIGHT], -1)
        cv2.polylines(
            image, [(points * 16).astype(np.int32)], False, color, thickness, cv2.LINE_AA, 4
        )
    _write(image, title, _LEFT, 24)
    for share in np.linspace(0, 1, 5):
        _write(image, f"{share * seconds:.1f} s", _LEFT + share * _WIDTH - 18, _TOP + _HEIGHT + 20)
        _write(image, f"{high - share * (high - low):.1f}", 14, _TOP + share * _HEIGHT + 5)
    return image


def _write(
    image: np.ndarray, text: str, x: float, y: float, color: tuple[int, int, int] = _INK
) -> None:
    cv2.putText(
        image, text, (round(x), round(y)), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA
    )
