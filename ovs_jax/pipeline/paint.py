"""Other ways to show a frame's border: black, tinted, as a mask, or beside the input."""

import numpy as np

from ovs_jax.frames import Levels, Planes
from ovs_jax.orientation import Orientation
from ovs_jax.warps.file import outside


def paint(
    planes: Planes, warp: np.ndarray, levels: Levels, *, black: bool, view: str | None
) -> Planes:
    """The picture with the part that lay outside its input frame painted over."""
    if not black and view not in ("tint", "mask"):
        return planes
    masks = {shape: outside(warp, shape) for shape in {plane.shape for plane in planes}}
    dark = levels.black[0]
    light = levels.peak - dark * 1.25
    white = (light, *levels.black[1:3]) if levels.yuv else (light,) * 3
    magenta = (0.4 * light, 0.8 * light, 0.9 * light) if levels.yuv else (light, dark, light)

    def painted(plane: np.ndarray, index: int) -> np.ndarray:
        if view == "mask":
            return np.where(masks[plane.shape], white[index], levels.black[index]).astype(
                plane.dtype
            )
        plane, mask = plane.copy(), masks[plane.shape]
        border = levels.black[index] if black else plane[mask]
        plane[mask] = border / 2 + magenta[index] / 2 if view == "tint" else border
        return plane

    return (*(painted(plane, index) for index, plane in enumerate(planes[:3])), *planes[3:])


def beside(original: Planes, result: Planes, orientation: Orientation) -> Planes:
    """The input on the left and the result on the right, once a player has reoriented them."""
    axis = 0 if orientation.swaps_axes else 1
    stored_rightward = orientation.inverse().vectors(np.array([1, 0]))
    first, second = (original, result) if stored_rightward.sum() > 0 else (result, original)

    def joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        # Two subsampled planes of an odd frame hold one line too many.
        length = 2 * first[0].shape[axis] // round(first[0].shape[axis] / a.shape[axis])
        return np.concatenate([a, b], axis).take(np.arange(length), axis)

    return tuple(map(joined, first, second))
