"""A picture of the camera's path, before and after stabilising."""

from pathlib import Path

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.orientation import Orientation
from ovs_jax.pipeline.journal import CameraPaths
from ovs_jax.runtime.files import complete_or_absent

Color = tuple[int, int, int]  # BGR.

# The size of one panel's axes, and the margins around them, in pixels.
_WIDTH, _HEIGHT = 1100, 200
_LEFT, _TOP, _RIGHT, _BOTTOM = 70, 36, 30, 28
_INK = (50, 50, 50)
_AXES = (180, 180, 180)
_BEFORE = (40, 130, 235)
_AFTER = (170, 90, 20)
_EASED = (232, 232, 232)
_TITLES = ("Right, % of the frame", "Up, % of the frame", "Roll, degrees")
_LEGEND = {"before": _BEFORE, "after": _AFTER, "grey: eased off": _INK}
_FRACTION_BITS = 4  # OpenCV draws lines between fixed-point positions.


def check_plot(path: Path) -> None:
    """Refuses a name that is not a picture's."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path}: the plot's name must end in .png or .jpg")


def write_plot(paths: CameraPaths, path: Path, orientation: Orientation) -> None:
    """Saves a panel for each of x, y and roll over time, as a player shows the clip."""

    def upright(poses: np.ndarray) -> np.ndarray:
        right, down = 100 * orientation.vectors(poses[:, :2]).T
        roll = -poses[:, 2] if orientation.mirrored else poses[:, 2]
        return np.stack([right, -down, np.degrees(roll)])

    curves = zip(_TITLES, upright(paths.before), upright(paths.after), strict=True)
    panels = [_draw_panel(paths, title, before, after) for title, before, after in curves]
    for place, (name, color) in enumerate(_LEGEND.items()):
        _draw_text(panels[0], name, _WIDTH - 250 + 80 * place, 24, color)
    _, encoded = cv2.imencode(path.suffix.lower(), np.vstack(panels))
    with complete_or_absent(path) as partial:
        partial.write_bytes(encoded.tobytes())


def _draw_panel(
    paths: CameraPaths, title: str, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    image = np.full((_TOP + _HEIGHT + _BOTTOM, _LEFT + _WIDTH + _RIGHT, 3), 255, np.uint8)
    low = min(before.min(), after.min()) - 0.05
    high = max(before.max(), after.max()) + 0.05
    seconds = max(paths.time[-1], 1e-3)
    xs = _LEFT + paths.time / seconds * _WIDTH

    columns = np.arange(_LEFT, _LEFT + _WIDTH + 1)
    image[_TOP : _TOP + _HEIGHT, columns[np.interp(columns, xs, paths.eased) > 0.5]] = _EASED
    cv2.rectangle(image, (_LEFT, _TOP), (_LEFT + _WIDTH, _TOP + _HEIGHT), _AXES)
    for values, color, thickness in ((before, _BEFORE, 1), (after, _AFTER, 2)):
        ys = _TOP + (high - values) / (high - low) * _HEIGHT
        points = (np.stack([xs, ys], -1) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(image, [points], False, color, thickness, cv2.LINE_AA, _FRACTION_BITS)

    _draw_text(image, title, _LEFT, 24)
    for share in np.linspace(0, 1, 5):
        time_label = f"{share * seconds:.1f} s"
        _draw_text(image, time_label, _LEFT + share * _WIDTH - 18, _TOP + _HEIGHT + 20)
        _draw_text(image, f"{high - share * (high - low):.1f}", 14, _TOP + share * _HEIGHT + 5)
    return image


def _draw_text(image: np.ndarray, text: str, x: float, y: float, color: Color = _INK) -> None:
    origin = (round(x), round(y))
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)
