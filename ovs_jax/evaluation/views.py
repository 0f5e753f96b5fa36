"""What the report shows of a result: its camera path, and pictures of the clip's worst frames.

The worst frames are chosen from the input alone. So all methods show the same ones, and a cached
result stays valid whichever methods stand beside it.
"""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.evaluation.variants import Border
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.metrics.scores import ClipMeasures

# A JSON object. Under "path" are up to 400 points (input frame, x, y), in pixels. Under "worst" are
# the clip's `worst_frames`. Under "pictures" are JPEGs in base 64, by their input frame as text.
View = dict[str, Any]

SYNTHESIZED_COLOR = (255, 0, 255)  # RGB.
UNSEEN_COLOR = (0, 255, 255)
MAX_FRAME_DISTANCE = 2  # A result that lacks a worst frame shows another that is this near.

_SMOOTHING_SIGMA = 22  # Frames. About what the stabilisers smooth by.
_MAX_PATH_POINTS = 400
_MAX_THUMBNAIL_SIDE = 400  # Pixels.
_JPEG_QUALITY = 75
_TINT = 0.2  # Light, so that the border can still be judged.


def worst_frames(shaky: ClipMeasures) -> dict[str, int]:
    """Returns the numbers of an input's hardest frames, each under the reason why."""
    path = shaky.camera_path() * (1, 1, WIDTH / 2)  # Roll counts as the pixels that it moves by.
    margin = 4 * _SMOOTHING_SIGMA  # An odd reflection continues a steady pan past both ends.
    extended = np.pad(path, [(margin, margin), (0, 0)], mode="reflect", reflect_type="odd")
    smoothed = gaussian_filter1d(extended, _SMOOTHING_SIGMA, axis=0)[margin:-margin]
    departure = np.linalg.norm(path - smoothed, axis=1)
    jitter = np.nan_to_num(shaky.column("jitter"))
    return {
        "furthest from the smoothed path": int(departure.argmax()),
        "with the most jitter": int(jitter.argmax()),
    }


def frames_to_picture(worst: Mapping[str, int], shown: np.ndarray | None) -> set[int]:
    """Returns the input frames of which a result needs a picture.

    Args:
        worst: The clip's `worst_frames`. The frame after each is wanted too, so that results at
            half the rate have one in common with the rest.
        shown: (frames,), the input frames that the result shows, or None if it shows all.
    """
    wanted = {number + offset for number in worst.values() for offset in (0, 1)}
    if shown is None:
        return wanted
    return {nearest(shown.tolist(), number) for number in wanted}


def nearest(numbers: Iterable[int], wanted: int) -> int:
    """Returns the number that is nearest to `wanted`."""
    return min(numbers, key=lambda number: abs(number - wanted))


def thumbnail(rgb: np.ndarray, border: Border | None = None) -> str:
    """Returns a small JPEG of an 8-bit picture (H, W, 3) in base 64, with any border marked."""
    scale = min(_MAX_THUMBNAIL_SIDE / max(rgb.shape), 1)
    small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if border is not None:
        synthesized, unseen = border.masks()
        small = _marked(small, synthesized, SYNTHESIZED_COLOR)
        small = _marked(small, unseen, UNSEEN_COLOR)
    bgr = cv2.cvtColor(small, cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return base64.b64encode(jpeg.tobytes()).decode()


def make_view(
    measures: ClipMeasures,
    shown: np.ndarray | None,
    worst: Mapping[str, int],
    pictures: Mapping[int, str],
) -> View:
    """Gathers a result's view. `shown` and `worst` are as for `frames_to_picture`."""
    path = measures.camera_path()[:, :2]
    numbers = np.arange(len(path)) if shown is None else shown[: len(path)]
    stride = 1 + len(path) // _MAX_PATH_POINTS
    points = np.column_stack([numbers, path])[::stride]
    return {
        "path": points.round(1).tolist(),
        "worst": dict(worst),
        "pictures": {str(number): jpeg for number, jpeg in pictures.items()},
    }


def _marked(rgb: np.ndarray, mask: np.ndarray, color: tuple[int, int, int]) -> np.ndarray:
    """Tints the part of a picture under a mask of any size, and draws the mask's inner edge."""
    size = rgb.shape[1::-1]
    small_mask = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5
    beside_rest = cv2.dilate((~small_mask).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    opacity = (small_mask * np.where(beside_rest, 1, _TINT))[..., None]
    return (rgb * (1 - opacity) + opacity * color).round().astype(np.uint8)
