"""The true-border test: hides a rim of a real clip, synthesises it, and compares it with the truth.

The test has a plain stabiliser of its own, so that every method fills the same border. A warp is
(height, width, 2), and gives the (x, y) in the input frame that each output pixel shows.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.api.arrays import render
from ovs_jax.errors import InputError
from ovs_jax.geometry import pixel_grid
from ovs_jax.metrics import tracking
from ovs_jax.metrics.per_frame import absolute_laplacian
from ovs_jax.metrics.scores import Scores
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.types import Model

# The names of the results.
OVS_STAR = "OVS*"
REPLICATE = "replicate"
MOSAIC = "mosaic"

FRAMES = 90  # Callers test at most this many frames of a clip.
_RIM = (40, 40)  # Pixels hidden at the left and right, and at the top and bottom.
_LEAST_VISIBLE = 32  # Pixels along each side.
_SMOOTHING_SIGMA = 12  # Frames.
_MOSAIC_RADIUS = 15  # Frames on either side.
_MAX_REMAP_POINTS = 30000  # `cv2.remap` refuses a map with a side of 32767 or more.


def true_border(frames: np.ndarray, model: Model) -> dict[str, Scores]:
    """Runs `true_borders` for one model, whose scores are under "OVS*"."""
    return true_borders(frames, {OVS_STAR: model})


def true_borders(frames: np.ndarray, models: Mapping[str, Model]) -> dict[str, Scores]:
    """Runs the test on one clip, for two baselines and for every model.

    Args:
        frames: (frames, height, width, 3), 8-bit RGB.
        models: The pipelines to test, by name.

    Returns:
        The `border_scores` of "replicate", of "mosaic", and of each model under its name.
    """
    visible = hide_rim(frames, _RIM)
    visible_size = visible.shape[1:3]
    similarities, homographies = _pair_motions(visible)
    warps = _stabilizing_warps(similarities, visible_size)

    outputs: dict[str, Iterable[np.ndarray]] = {
        REPLICATE: map(_remap, visible, warps),
        MOSAIC: _mosaic(visible, warps, homographies),
    }
    for name, model in models.items():
        outputs[name] = render(visible, warps, preset=model)

    truths = []
    masks = []
    for frame, warp in zip(frames, warps, strict=True):
        truth, mask = true_frame(frame, warp, _RIM)
        truths.append(truth)
        masks.append(mask)
    return {name: border_scores(output, truths, masks) for name, output in outputs.items()}


def hide_rim(frames: np.ndarray, rim: tuple[int, int]) -> np.ndarray:
    """Cuts a rim of (x, y) pixels off each side of frames (frames, height, width, 3)."""
    rim_x, rim_y = rim
    visible = frames[:, rim_y:-rim_y, rim_x:-rim_x]
    if min(visible.shape[1:3]) < _LEAST_VISIBLE:
        least = f"{2 * rim_x + _LEAST_VISIBLE}x{2 * rim_y + _LEAST_VISIBLE}"
        raise InputError(f"a test that hides a rim needs frames of at least {least} pixels")
    return np.ascontiguousarray(visible)


def true_frame(
    frame: np.ndarray, warp: np.ndarray, rim: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Applies the warp of a frame without its rim to the whole frame.

    Args:
        frame: (whole height, whole width, 3).
        warp: (height, width, 2), in the pixels of what `hide_rim` leaves.
        rim: The (x, y) pixels that were hidden.

    Returns:
        What the output should show (height, width, 3), and the mask (height, width) of its pixels
        that lie in the rim.
    """
    in_whole_frame = warp + np.array(rim, np.float32)
    is_in_rim = ~_inside(warp, warp.shape[:2]) & _inside(in_whole_frame, frame.shape[:2])
    return _remap(frame, in_whole_frame), is_in_rim


def border_scores(
    outputs: Iterable[np.ndarray], truths: Sequence[np.ndarray], masks: Sequence[np.ndarray]
) -> Scores:
    """Scores the masked pixels of a clip, pooled over its frames.

    Args:
        outputs: The frames to score, (height, width, 3) in 8-bit RGB.
        truths: What they should show, in the same format.
        masks: The pixels to score in each frame, (height, width).

    Returns:
        "psnr" in dB; "ssim"; "flicker", the error's mean change from one frame to the next in 8-bit
        levels; and "border_sharpness", the output's detail over the truth's.
    """
    pixels = squared_error = ssim = detail = true_detail = 0.0
    flicker_pixels = error_change = 0.0
    previous_error = np.zeros(truths[0].shape, np.int16)
    previous_mask = np.zeros_like(masks[0])
    for output, truth, mask in zip(outputs, truths, masks, strict=True):
        error = output.astype(np.int16) - truth
        channels = error.shape[-1]
        output_gray = cv2.cvtColor(output, cv2.COLOR_RGB2GRAY)
        truth_gray = cv2.cvtColor(truth, cv2.COLOR_RGB2GRAY)
        pixels += mask.sum()
        squared_error += np.square(error[mask], dtype=float).sum() / channels
        ssim += ssim_map(output_gray, truth_gray)[mask].sum()
        detail += absolute_laplacian(output_gray)[mask].sum()
        true_detail += absolute_laplacian(truth_gray)[mask].sum()

        in_both = mask & previous_mask
        flicker_pixels += in_both.sum()
        error_change += np.abs(error[in_both] - previous_error[in_both]).sum() / channels
        previous_error = error
        previous_mask = mask
    return {
        "psnr": psnr(squared_error / pixels) if pixels else None,
        "ssim": float(ssim / pixels) if pixels else None,
        "flicker": float(error_change / flicker_pixels) if flicker_pixels else None,
        "border_sharpness": float(detail / true_detail) if true_detail else None,
    }


def _pair_motions(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits a similarity and a homography from each frame to the next.

    Args:
        frames: (frames, height, width, 3), 8-bit RGB.

    Returns:
        The similarities and the homographies, (frames - 1, 3, 3) each. Failed fits are identities.
    """
    grays = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    similarities = np.tile(np.eye(3), (len(frames) - 1, 1, 1))
    homographies = similarities.copy()
    for index in range(len(frames) - 1):
        corners = tracking.find_corners(grays[index])
        moved, valid = tracking.track_points(grays[index], grays[index + 1], corners, window=21)
        similarity = tracking.fit_similarity(corners[valid], moved[valid])
        if similarity is not None:
            similarities[index] = similarity
        homography = tracking.fit_homography(corners[valid], moved[valid])
        if homography is not None:
            homographies[index] = homography
    return similarities, homographies


def _stabilizing_warps(similarities: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Returns warps that smooth the camera's accumulated zoom, roll and shift with a Gaussian.

    Points are complex numbers x + iy here. A similarity is then a product and a sum, and the
    logarithm of its factor holds the log zoom and the roll, which add up over frames.

    Args:
        similarities: (frames - 1, 3, 3), from each frame to the next.
        size: The frames' (height, width).

    Returns:
        (frames, height, width, 2), float32.
    """
    height, width = size
    center = complex(width - 1, height - 1) / 2
    scale_rotation = similarities[:, 0, 0] + 1j * similarities[:, 1, 0]
    translation = similarities[:, 0, 2] + 1j * similarities[:, 1, 2]
    center_shift = scale_rotation * center + translation - center
    motions = np.stack([np.log(scale_rotation), center_shift], axis=-1)
    path = np.cumsum(np.vstack([np.zeros(2), motions]), axis=0)

    margin = 4 * _SMOOTHING_SIGMA  # An odd reflection continues a steady pan past both ends.
    extended = np.pad(path, [(margin, margin), (0, 0)], mode="reflect", reflect_type="odd")
    smooth_path = gaussian_filter1d(extended, _SMOOTHING_SIGMA, axis=0)[margin:-margin]

    grid = pixel_grid(height, width).astype(np.float64)
    from_center = grid[..., 0] + 1j * grid[..., 1] - center
    warps = []
    for log_scale_rotation, shift in path - smooth_path:
        positions = np.exp(log_scale_rotation) * from_center + shift + center
        warps.append(positions.astype(np.complex64))
    return np.stack(warps)[..., None].view(np.float32)


def _mosaic(
    frames: np.ndarray, warps: np.ndarray, homographies: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields the mosaic baseline, which takes a border pixel from the nearest frame that sees it.

    Pixels that no frame sees keep the replicated edge.

    Args:
        frames: (frames, height, width, 3).
        warps: (frames, height, width, 2).
        homographies: (frames - 1, 3, 3), from each frame to the next.
    """
    size = frames.shape[1:3]
    for index, warp in enumerate(warps):
        output = _remap(frames[index], warp)
        rows, columns = np.nonzero(~_inside(warp, size))
        for neighbor, to_neighbor in _chain_homographies(homographies, index):
            if not len(rows):
                break
            points = cv2.perspectiveTransform(warp[None, rows, columns], to_neighbor)[0]
            seen = _inside(points, size)
            chunk_count = math.ceil(len(points) / _MAX_REMAP_POINTS)
            for chunk in np.array_split(np.flatnonzero(seen), chunk_count):
                if len(chunk):
                    colors = _remap(frames[neighbor], points[None, chunk])[0]
                    output[rows[chunk], columns[chunk]] = colors
            rows = rows[~seen]
            columns = columns[~seen]
        yield output


def _chain_homographies(homographies: np.ndarray, index: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each neighbour of frame `index`, nearest first, with the homography (3, 3) to it."""
    to_earlier = to_later = np.eye(3)
    for distance in range(1, _MOSAIC_RADIUS + 1):
        earlier = index - distance
        if earlier >= 0:
            to_earlier = np.linalg.inv(homographies[earlier]) @ to_earlier
            yield earlier, to_earlier
        later = index + distance
        if later <= len(homographies):
            to_later = homographies[later - 1] @ to_later
            yield later, to_later


def _remap(frame: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Samples a frame at the points of a warp, replicating its edges."""
    return cv2.remap(frame, warp, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _inside(points: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Returns which points (..., 2) lie within a picture of this (height, width)."""
    height, width = size
    xs = points[..., 0]
    ys = points[..., 1]
    return (xs >= 0) & (xs <= width - 1) & (ys >= 0) & (ys <= height - 1)
