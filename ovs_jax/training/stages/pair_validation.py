"""Validates the coarse and the fine stage, by the border that one alignment gives."""

import cv2
import numpy as np

from ovs_jax.alignment.iterative import nearest_fill
from ovs_jax.geometry import Canvas
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import PairSample, synthesize, training_canvas
from ovs_jax.training.stages.stage import SampleScore, Validation
from ovs_jax.types import View


def score_pair(sample: PairSample, synthesized: View, config: TrainConfig) -> SampleScore:
    """Scores the border pixels that the neighbour saw.

    Those that the aligner left empty take their nearest filled pixel, so covering less never pays.
    The row holds their number, their squared error, their SSIM, and the number that were filled.
    """
    canvas = training_canvas(config)
    is_filled = _interior(canvas) | (np.asarray(synthesized.mask)[..., 0] > 0.5)
    border = np.clip(np.nan_to_num(synthesized.image) * 255 + 0.5, 0, 255).astype(np.uint8)
    image = np.where(_interior(canvas)[..., None], sample.truth, border)
    complete = nearest_fill(image, is_filled)

    scored = scored_pixels(sample.camera, canvas)
    grays = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (complete, sample.truth)]
    ssim = ssim_map(*grays)[scored].sum(dtype=float)
    squared_error = np.square(complete[scored].astype(float) - sample.truth[scored]).sum() / 3
    row = np.array([scored.sum(), squared_error, ssim, is_filled[scored].sum()])
    return SampleScore(row, np.hstack([image * is_filled[..., None], sample.truth]))


def scored_pixels(camera: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the mask of the border that the neighbour saw, going by the camera's similarity."""
    unpad = np.array([[1, 0, -canvas.pad], [0, 1, -canvas.pad], [0, 0, 1]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    neighbor = np.ones(canvas.size, np.uint8)
    seen = cv2.warpPerspective(neighbor, camera @ unpad, canvas.padded_size[::-1], flags=flags)
    return (seen > 0) & ~_interior(canvas)


def summarize_pairs(rows: np.ndarray) -> dict[str, float]:
    """Pools all pairs' pixels. A mean of PSNRs would be ruled by still pairs' easy borders."""
    pixels, squared_error, ssim, filled = rows.sum(0, dtype=float).tolist()
    pixels = max(pixels, 1)
    return {
        "psnr": psnr(squared_error / pixels),
        "ssim": ssim / pixels,
        "coverage": filled / pixels,
    }


def _interior(canvas: Canvas) -> np.ndarray:
    return np.pad(np.ones(canvas.size, bool), canvas.pad)


VALIDATION = Validation(synthesize, score_pair, summarize_pairs)
