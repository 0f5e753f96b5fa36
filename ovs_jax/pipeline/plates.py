"""Builds a clean plate of each view that a tripod holds, at the frames' full size.

It takes one more reading of the clip, which runs ahead of rendering. So a frame's border can show
what the camera sees only seconds later, as well as all that it saw before.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.chained.follow import BACKWARD, FORWARD
from ovs_jax.frames import Clip
from ovs_jax.geometry import Canvas
from ovs_jax.motion.plate import Plate, PlateChange, add_frame
from ovs_jax.motion.thumbnails import thumbnail
from ovs_jax.pipeline.decode import with_pixels
from ovs_jax.pipeline.record import FrameRecord, Records
from ovs_jax.runtime.streams import peek, with_neighbors
from ovs_jax.types import Hold
from ovs_jax.warps.meshes import centers, dense

_FRAMES_AHEAD = 300
_MOST_SPEED = 0.6  # Analysis pixels a frame. What moves faster through the view is not scenery.


class FullPlate(NamedTuple):
    """A plate at two sizes. Values are float32 shares of the full range."""

    small: Plate  # At the analysis size, where it is decided what is scenery.
    planes: tuple[np.ndarray, ...]  # Each has the size of a frame's plane.
    origin: np.ndarray  # (H, W, 2): where each of the small plate's values lay in its frame.


def scout_plates(records: Records, clip: Clip) -> tuple[Records, Iterable[FullPlate]]:
    """Returns stabilised records as they are, and each one's plate if they hold views."""
    first, records = peek(records)
    if first.move.hold is None:
        return records, ()
    records, scouted = itertools.tee(records)
    return records, _plates(with_pixels(scouted, clip), clip.levels.peak)


def warp_image(image: np.ndarray, warp: np.ndarray, interpolation: int) -> np.ndarray:
    """Warps an image (H, W, ...) by a mesh, as in `Move.warp`. Its edges repeat outward."""
    points = _shown_points(warp, image.shape)
    warped = cv2.remap(image, points, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return warped.reshape(image.shape)


def warp_mask(mask: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Warps a boolean mask (H, W). It is false wherever the warp looks at or past its edge."""
    framed = np.pad(mask[1:-1, 1:-1], 1)
    return warp_image(framed.view(np.uint8), warp, cv2.INTER_NEAREST) > 0


def enlarge(field: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Resizes a float32 field (rows, columns) to a plane's size, bilinearly."""
    return cv2.resize(field, like.shape[::-1])


def _plates(records: Records, peak: float) -> Iterator[FullPlate]:
    """Yields for each record its view's plate, once that has seen `_FRAMES_AHEAD` more frames."""
    plate: FullPlate | None = None
    waiting = 0
    for before, record, after in with_neighbors(records):
        plate = _add_frame(plate, record, _still_mask(before, record, after), peak)
        waiting += 1
        is_last = after is None or _hold(after).is_new
        while waiting > (0 if is_last else _FRAMES_AHEAD):
            waiting -= 1
            yield plate
        if is_last:
            plate = None


def _still_mask(
    before: FrameRecord | None, record: FrameRecord, after: FrameRecord | None
) -> np.ndarray:
    """Marks the pixels (H, W) of a frame's view whose flow is the one that scenery would have."""
    canvas = record.canvas
    hold = _hold(record)
    if after is not None and not _hold(after).is_new:
        flow, other = after.motion.link.flows[FORWARD], after
    elif before is not None and not hold.is_new:
        flow, other = record.motion.link.flows[BACKWARD], before
    else:
        return np.ones(canvas.size, bool)
    measured = warp_image(_to_pixels(np.asarray(flow), canvas), hold.warp, cv2.INTER_LINEAR)
    if_still = dense(_hold(other).warp - hold.warp, canvas.size) * canvas.size[::-1]
    return np.linalg.norm(measured - if_still, axis=-1) < _MOST_SPEED


def _add_frame(
    plate: FullPlate | None, record: FrameRecord, is_still: np.ndarray, peak: float
) -> FullPlate:
    """Shows a plate the part of one more frame that a mask (H, W) of the view marks."""
    canvas = record.canvas
    warp = _hold(record).warp
    points = _shown_points(warp, canvas.size)
    small = thumbnail(record.picture, canvas.size).astype(np.float32) / peak
    small = warp_image(small, warp, cv2.INTER_LINEAR)

    def aligned(plane: np.ndarray) -> np.ndarray:
        return warp_image(plane.astype(np.float32) / peak, warp, cv2.INTER_CUBIC)

    if plate is None:
        plate = FullPlate(Plate.empty(small), tuple(map(aligned, record.picture)), points)
    assert record.motion.link.overlay is not None
    overlay = _to_pixels(record.motion.link.overlay.astype(np.float32), canvas)
    # An overlay shows only once the camera moves, and by then the plate may hold it.
    held_overlay = cv2.remap(overlay, plate.origin, None, cv2.INTER_NEAREST) > 0
    small_plate = plate.small._replace(age=plate.small.age * ~held_overlay)

    is_scenery = is_still & warp_mask(overlay == 0, warp)
    depth = cv2.distanceTransform(is_scenery.view(np.uint8), cv2.DIST_C, 3)
    small_plate, change = add_frame(small_plate, small, depth)
    if not change.share.any():
        return plate._replace(small=small_plate)
    planes = tuple(
        _paste(old, aligned(new), change, index)
        for index, (old, new) in enumerate(zip(plate.planes, record.picture, strict=True))
    )
    origin = np.where(change.share[..., None] == 1, points, plate.origin)
    return FullPlate(small_plate, planes, origin)


def _paste(old: np.ndarray, new: np.ndarray, change: PlateChange, index: int) -> np.ndarray:
    """Changes the plane of that index as the small plate changed."""
    gain, offset = change.exposure
    exposed = gain[index] * new + enlarge(offset[..., index], old)
    return old + enlarge(change.share, old) * (exposed - old)


def _shown_points(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Returns the (x, y) pixels (H, W, 2) that a warp shows, of a picture of that size."""
    to_pixels = np.array([[size[1], 0, -0.5], [0, size[0], -0.5]])
    return cv2.transform(dense(warp, size) + centers(size), to_pixels)


def _to_pixels(field: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Interpolates a field (rows, columns, ...) from the canvas's grid to the picture's pixels."""
    pixels = cv2.resize(field, canvas.padded_size[::-1])
    return pixels[canvas.pad : canvas.pad + canvas.height, canvas.pad : canvas.pad + canvas.width]


def _hold(record: FrameRecord) -> Hold:
    assert record.move.hold is not None
    return record.move.hold
