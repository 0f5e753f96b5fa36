"""The true-border test: hide a rim of a real clip, synthesise it, and compare it with what was hidden."""

import math
from collections.abc import Iterable, Iterator, Mapping

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.api.arrays import render
from ovs_jax.errors import InputError
from ovs_jax.metrics import tracking
from ovs_jax.metrics.scores import Scores, laplacian
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.types import Model

RIM = 40  # Pixels.
FRAMES = 90  # Of each clip.
_SIGMA, _MOSAIC_REACH = 12, 15  # Frames.


def true_border(frames: np.ndarray, model: Model) -> dict[str, Scores]:
    """The border's scores under "OVS*", beside the baselines "replicate" and "mosaic"."""
    return true_borders(frames, {"OVS*": model})


def true_borders(frames: np.ndarray, models: Mapping[str, Model]) -> dict[str, Scores]:
    """The scores of the baselines, and of each model under its name."""
    if min(frames.shape[1:3]) < 2 * RIM + 32:
        raise InputError(
            f"the true-border test needs frames of at least {2 * RIM + 32} pixels a side"
        )
    visible = np.ascontiguousarray(frames[:, RIM:-RIM, RIM:-RIM])
    similarities, homographies = pair_motions(visible)
    warps = similarity_warps(similarities, visible.shape[1:3])
    outputs: dict[str, Iterable[np.ndarray]] = {
        "replicate": map(_remap, visible, warps),
        "mosaic": mosaic(visible, warps, homographies),
        **{name: render(visible, warps, preset=model) for name, model in models.items()},
    }
    truth = [_remap(frame, warp + RIM) for frame, warp in zip(frames, warps, strict=True)]
    masks = [
        ~_inside(warp, visible.shape[1:3]) & _inside(warp + RIM, frames.shape[1:3])
        for warp in warps
    ]
    return {name: border_scores(output, truth, masks) for name, output in outputs.items()}


def pair_motions(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A similarity and a homography from each frame to the next, (T - 1, 3, 3) each."""
    grays = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    motions = np.zeros((2, len(frames) - 1, 3, 3)) + np.eye(3)
    for t in range(len(frames) - 1):
        corners = tracking.find_corners(grays[t])
        moved, kept = tracking.track(grays[t], grays[t + 1], corners, window=21)
        for kind, fit in enumerate((tracking.fit_similarity, tracking.fit_homography)):
            if (motion := fit(corners[kept], moved[kept])) is not None:
                motions[kind, t] = motion
    return motions[0], motions[1]


def similarity_warps(motions: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The warps (T, H, W, 2) of a plain stabiliser: summed shift, roll and zoom, smoothed by a Gaussian."""
    center = complex(size[1] - 1, size[0] - 1) / 2
    a, b = (motions[:, 0, column] + 1j * motions[:, 1, column] for column in (0, 2))
    path = np.cumsum(
        np.vstack([np.zeros(2), np.stack([np.log(a), a * center + b - center], -1)]), 0
    )
    margin = 4 * _SIGMA
    extended = np.pad(path, [(margin, margin), (0, 0)], mode="reflect", reflect_type="odd")
    shake = path - gaussian_filter1d(extended, _SIGMA, axis=0)[margin:-margin]
    pixels = np.arange(size[1]) + 1j * np.arange(size[0])[:, None] - center
    shown = np.stack(
        [(np.exp(turn) * pixels + shift + center).astype(np.complex64) for turn, shift in shake]
    )
    return shown[..., None].view(np.float32)


def mosaic(frames: np.ndarray, warps: np.ndarray, homographies: np.ndarray) -> Iterator[np.ndarray]:
    """The baseline: chained homographies, the nearest frame that sees a pixel, and replicated edges for the rest."""
    size = frames.shape[1:3]
    for t, warp in enumerate(warps):
        output = _remap(frames[t], warp)
        rows, columns = np.nonzero(~_inside(warp, size))
        chained = {-1: np.eye(3), 1: np.eye(3)}
        for distance, sign in ((k, sign) for k in range(1, _MOSAIC_REACH + 1) for sign in (-1, 1)):
            other = t + sign * distance
            if 0 <= other < len(frames) and len(rows):
                step = homographies[other - 1] if sign > 0 else np.linalg.inv(homographies[other])
                chained[sign] = step @ chained[sign]
                points = cv2.perspectiveTransform(warp[None, rows, columns], chained[sign])[0]
                seen = _inside(points, size)
                for part in np.array_split(
                    np.flatnonzero(seen), math.ceil(len(seen) / 30000)
                ):  # remap's limit
                    if len(part):
                        output[rows[part], columns[part]] = _remap(
                            frames[other], points[None, part]
                        )[0]
                rows, columns = rows[~seen], columns[~seen]
        yield output


def border_scores(
    outputs: Iterable[np.ndarray], truths: list[np.ndarray], masks: list[np.ndarray]
) -> Scores:
    """PSNR, SSIM, flicker and sharpness over the masked pixels of a clip."""
    pixels = squared = similar = detail = true_detail = lasting = change = 0.0
    last_error, last_mask = np.zeros(truths[0].shape, np.int16), np.zeros_like(masks[0])
    for output, truth, mask in zip(outputs, truths, masks, strict=True):
        error = output.astype(np.int16) - truth
        grays = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (output, truth)]
        pixels += mask.sum()
        squared += np.square(error[mask], dtype=float).sum() / 3
        similar += ssim_map(*grays)[mask].sum()
        detail += laplacian(grays[0])[mask].sum()
        true_detail += laplacian(grays[1])[mask].sum()
        both = mask & last_mask
        lasting += both.sum()
        change += np.abs(error[both] - last_error[both]).sum() / 3
        last_error, last_mask = error, mask
    return {
        "psnr": psnr(squared / pixels) if pixels else None,
        "ssim": float(similar / pixels) if pixels else None,
        "flicker": float(change / lasting) if lasting else None,
        "border_sharpness": float(detail / true_detail) if true_detail else None,
    }


def _remap(frame: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return cv2.remap(frame, warp, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    return (x >= 0) & (x <= size[1] - 1) & (y >= 0) & (y <= size[0] - 1)
