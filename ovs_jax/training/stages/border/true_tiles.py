"""Steadies a window, and picks tiles of its border together with their true pixels.

Points here are complex numbers x + iy, in the pixels of the frames' centres.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.chained.layout import PlaneLayout
from ovs_jax.data.config import DataConfig
from ovs_jax.data.sequences import FrameSequence
from ovs_jax.geometry import Canvas
from ovs_jax.runtime import trees
from ovs_jax.stabilizers.common.solver import CameraMotion, Correction, SmoothingScales, smooth

_SMOOTHING_RANGE = (8, 24)  # In frames.


class TrueTiles(NamedTuple):
    """Border tiles of steadied frames. Outputs come in consecutive twos, with the same tiles."""

    center: np.ndarray  # (outputs,): the reference's place in the window.
    corners: np.ndarray  # (outputs, 4, tiles, 2): what their corners show, in analysis pixels.
    points: np.ndarray  # (outputs, 2, tiles, pixels): the x and the y that each pixel shows.
    truth: np.ndarray  # (outputs, 3, tiles, pixels), 8-bit.
    scored: np.ndarray  # (outputs, tiles, pixels): true outside the centre, where there is truth.


def draw_true_tiles(
    sequence: FrameSequence,
    camera: CameraMotion,
    rng: np.random.Generator,
    canvas: Canvas,
    layout: PlaneLayout,
    config: DataConfig,
) -> TrueTiles:
    """Smooths the camera's path at a random strength, and draws random tiles that look outside.

    Args:
        sequence: The frames, with their rims.
        camera: The centres' motion, in analysis pixels.
        rng: Makes the choices.
        canvas: The centres' canvas.
        layout: The centres' tiles.
        config: Gives the rim, and the numbers of outputs and of tiles.
    """
    height, width = layout.size
    side = layout.tile[0]
    frame_count = len(sequence.frames)
    middle = complex(width - 1, height - 1) / 2
    origins = _complex_grid(np.arange(0, width, side), np.arange(0, height, side))  # Of all tiles.
    pixel_offsets = _complex_grid(np.arange(side), np.arange(side))
    corner_offsets = side * np.array([0, 1, 1j, 1 + 1j])

    camera = camera._replace(shift=camera.shift / layout.analysis_scale)
    scales = SmoothingScales.from_smoothing(rng.uniform(*_SMOOTHING_RANGE))
    correction = smooth(camera, scales, np.zeros(frame_count), Correction.none())

    def shown(t: Any, output_points: np.ndarray) -> np.ndarray:
        """Returns the points of frame t that its steadied output shows."""
        scale_rotation = np.exp(correction.log_scale_rotation[t])
        return scale_rotation * (output_points - middle) + correction.offset[t] + middle

    def depth_outside(points: np.ndarray) -> np.ndarray:
        offsets = points - middle
        return np.maximum(np.abs(offsets.real) - width / 2, np.abs(offsets.imag) - height / 2)

    def tiles_of_output(t: int, tile_origins: np.ndarray) -> TrueTiles:
        points = shown(t, tile_origins[:, None] + pixel_offsets)
        xy = np.stack([points.real, points.imag]).astype(np.float32)
        x, y = xy + config.rim
        frame = sequence.frames[t]
        truth = cv2.remap(frame, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        has_truth = cv2.remap(sequence.mask[t], x, y, cv2.INTER_NEAREST) > 0

        corners = shown(t, tile_origins + corner_offsets[:, None])
        scaled = [corners.real / width * canvas.width, corners.imag / height * canvas.height]
        analysis_corners = np.stack(scaled, -1) + (layout.analysis_scale - 1) / 2
        return TrueTiles(
            center=np.array(t, np.int32),
            corners=analysis_corners.astype(np.float32),
            points=xy,
            truth=np.moveaxis(truth, -1, 0),
            scored=(depth_outside(points) > 0) & has_truth,
        )

    # Every border tile of the window is about as likely as any other. These are (frames, tiles).
    times = np.arange(frame_count - 1)
    depth = depth_outside(shown(times[:, None], origins + corner_offsets.mean()))
    odds = ((depth > -side / 2) & (depth < config.rim)) + 1e-6
    outputs = []
    for t in rng.choice(len(times), config.outputs, p=odds.sum(1) / odds.sum()):
        chosen = origins[rng.choice(len(origins), config.tiles, p=odds[t] / odds[t].sum())]
        outputs += [tiles_of_output(t, chosen), tiles_of_output(t + 1, chosen)]
    return trees.stack(outputs)


def _complex_grid(xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Returns every pairing of an x and a y, row by row."""
    return (xs + 1j * ys[:, None]).ravel()
