"""Fills a tripod's border from the clean plate of its view.

The plate shows only scenery. So where something crosses the frame's edge, the border stays as the
schedule drew it from the nearby frames, which carry that thing on.
"""

import cv2
import numpy as np
import scipy

from ovs_jax.frames import Planes
from ovs_jax.motion.exposure import fit_exposure, mismatch
from ovs_jax.motion.thumbnails import thumbnail
from ovs_jax.pipeline.plates import FullPlate, enlarge, warp_image, warp_mask
from ovs_jax.types import Move
from ovs_jax.warps.meshes import at_points, centers, outside

# The mismatch at the frame's edge at which the plate begins to give way, and at which it has.
_LEAST_MISMATCH, _MOST_MISMATCH = 1.5, 2.5
_FEATHER = (5, 5)  # Analysis pixels.
_INVERSION_ITERATIONS = 8


def fill_from_plate(
    planes: Planes, unseen: np.ndarray, move: Move, plate: FullPlate, peak: float
) -> tuple[Planes, np.ndarray]:
    """Redraws the border of an output frame. The frame's own pixels stay as they are.

    Args:
        planes: The output frame, as a schedule drew it.
        unseen: (H, W), true where none of the nearby frames saw a pixel.
        move: The frame's.
        plate: The plate of its view.
        peak: The highest level that a plane can hold.

    Returns:
        The planes, and the mask (H, W) of the pixels that the plate has not seen either.
    """
    scenery, scenery_planes, is_known = _as_shown(plate, move)
    height, width = is_known.shape
    is_own = warp_mask(np.ones_like(is_known), move.warp)
    drawn = thumbnail(planes, (height, width)).astype(np.float32) / peak
    is_shared = is_own & is_known
    if not is_shared.any():
        return planes, unseen
    exposure = fit_exposure(scenery, drawn, is_shared)
    crossing = _crossing(mismatch(exposure.apply(scenery), drawn, is_shared), is_shared)
    unseen_share = cv2.resize(
        unseen.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
    )
    plate_share = np.maximum(1 - crossing, _feathered(unseen_share > 0)) * is_known

    borders = {shape: outside(move.warp, shape) for shape in {plane.shape for plane in planes}}
    filled = []
    for index, (plane, source) in enumerate(zip(planes, scenery_planes, strict=True)):
        border = borders[plane.shape]
        offset = enlarge(exposure.offset[..., index], plane)[border]
        exposed = peak * (exposure.gain[index] * source[border] + offset)
        share = enlarge(plate_share, plane)[border]
        values = share * exposed + (1 - share) * plane[border]
        filled.append(plane.copy())
        filled[-1][border] = values if plane.dtype.kind == "f" else values.clip(0, peak).round()
    return tuple(filled), unseen & (enlarge(plate_share, unseen) < 0.5)


def _as_shown(plate: FullPlate, move: Move) -> tuple[np.ndarray, Planes, np.ndarray]:
    """Returns a plate's small image, its planes and its small mask, as the output shows them.

    They need warping only if the view has been dragged or zoomed.
    """
    assert move.hold is not None
    is_known = plate.small.age > 0
    if np.array_equal(move.warp, move.hold.warp):
        return plate.small.image, plate.planes, is_known
    vertices = centers(move.warp.shape)
    to_plate = np.zeros_like(move.warp)
    for _ in range(_INVERSION_ITERATIONS):
        to_plate = move.warp - at_points(move.hold.warp, vertices + to_plate).astype(np.float32)
    planes = tuple(warp_image(plane, to_plate, cv2.INTER_CUBIC) for plane in plate.planes)
    image = warp_image(plate.small.image, to_plate, cv2.INTER_LINEAR)
    return image, planes, warp_mask(is_known, to_plate)


def _crossing(mismatches: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Returns (H, W), in 0..1: whether something has moved at the nearest pixel of a mask."""
    moved = (mismatches - _LEAST_MISMATCH) / (_MOST_MISMATCH - _LEAST_MISMATCH)
    nearest = scipy.ndimage.distance_transform_edt(
        ~is_shared, return_distances=False, return_indices=True
    )
    return _feathered(moved.clip(0, 1)[tuple(nearest)])


def _feathered(share: np.ndarray) -> np.ndarray:
    """Softens the outline of a mask or a share (H, W), outward only."""
    widened = cv2.dilate(share.astype(np.float32), np.ones(_FEATHER, np.uint8))
    return cv2.blur(widened, _FEATHER)
