"""Other ways to show a frame's border: black, tinted, as a mask, or beside the input."""

import numpy as np

from ovs_jax.frames import Levels, Planes
from ovs_jax.orientation import Orientation
from ovs_jax.pipeline.doubtful import doubtful_pixels, is_doubtful
from ovs_jax.pipeline.record import FrameRecord
from ovs_jax.warps.meshes import outside


def paint(
    planes: Planes, warp: np.ndarray, levels: Levels, black: bool, view: str | None
) -> Planes:
    """Paints over the part of an output frame that lay outside its input frame.

    Args:
        planes: The output frame. Any alpha plane is left as it is.
        warp: Its warp.
        levels: What the planes' numbers mean.
        black: Whether that part turns black.
        view: With "tint" it is then tinted. With "mask" it turns white, and the rest black.
    """
    if not black and view not in ("tint", "mask"):
        return planes
    masks = {shape: outside(warp, shape) for shape in {plane.shape for plane in planes}}
    white, magenta, _ = _palette(levels)

    def paint_plane(index: int, plane: np.ndarray) -> np.ndarray:
        mask = masks[plane.shape]
        if view == "mask":
            return np.where(mask, white[index], levels.black[index]).astype(plane.dtype)
        border = levels.black[index] if black else plane[mask]
        painted = plane.copy()
        painted[mask] = border / 2 + magenta[index] / 2 if view == "tint" else border
        return painted

    colors = [paint_plane(index, plane) for index, plane in enumerate(planes[:3])]
    return (*colors, *planes[3:])


def mark_doubt(record: FrameRecord, levels: Levels) -> FrameRecord:
    """Turns the tint of a finished frame from magenta to yellow where its border is doubtful."""
    if not is_doubtful(record.move, record.canvas):
        return record
    marked = record.with_planes(tuple(plane.copy() for plane in record.frame.planes))
    planes = marked.picture[:3]
    shapes = {plane.shape for plane in planes}
    masks = {shape: doubtful_pixels(record.move, shape, record.canvas) for shape in shapes}
    _, magenta, yellow = _palette(levels)
    for index, plane in enumerate(planes):
        mask = masks[plane.shape]
        plane[mask] = np.maximum(plane[mask] + (yellow[index] - magenta[index]) / 2, 0)
    return marked


def beside(original: Planes, result: Planes, orientation: Orientation) -> Planes:
    """Joins two frames, so that a player shows the original on the left."""
    axis = 0 if orientation.swaps_axes else 1
    stored_rightward = orientation.inverse().vectors(np.array([1, 0]))
    first, second = (original, result) if stored_rightward.sum() > 0 else (result, original)
    full_length = first[0].shape[axis]

    def join(first_plane: np.ndarray, second_plane: np.ndarray) -> np.ndarray:
        # Two subsampled planes of an odd frame hold one line too many.
        subsampling = round(full_length / first_plane.shape[axis])
        lines = np.arange(2 * full_length // subsampling)
        return np.concatenate([first_plane, second_plane], axis).take(lines, axis)

    return tuple(map(join, first, second))


def _palette(levels: Levels) -> tuple[tuple[float, ...], ...]:
    """Returns white, magenta and yellow, each as a level for every colour plane."""
    dark = levels.black[0]
    light = levels.peak - dark * 1.25  # Video's white is 235 where its black is 16.
    if levels.yuv:
        white = (light, *levels.black[1:3])
        return white, (0.4 * light, 0.8 * light, 0.9 * light), (0.9 * light, dark, 0.62 * light)
    return (light, light, light), (light, dark, light), (light, light, dark)
