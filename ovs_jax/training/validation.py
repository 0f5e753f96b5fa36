"""Validation: how well one neighbour's pixels, carried into the reference's border, match the true border."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.evaluation.similarity import psnr, ssim_map
from ovs_jax.pipeline.iterative import nearest_fill
from ovs_jax.training.batches import Sample
from ovs_jax.types import Canvas, View


class BorderResult(NamedTuple):
    """One validation pair."""

    sums: np.ndarray  # Scored pixels, their squared error, their SSIM, and how many the aligner reached.
    picture: np.ndarray  # The synthesised canvas beside the true one.


def judge(sample: Sample, carried: View, scored: np.ndarray, canvas: Canvas) -> BorderResult:
    """Score the `scored` pixels. Those that the aligner left empty take their nearest filled pixel, so that
    covering less never pays."""
    own = np.pad(np.ones(canvas.size, bool), canvas.pad)
    reached = own | (np.asarray(carried.mask)[..., 0] > 0.5)
    image = np.where(
        own[..., None], sample.truth, np.clip(np.nan_to_num(carried.image) * 255 + 0.5, 0, 255).astype(np.uint8)
    )
    filled = nearest_fill(image, reached)
    similarity = ssim_map(*(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (filled, sample.truth)))
    error = np.square(filled[scored].astype(float) - sample.truth[scored]).sum() / 3
    sums = np.array([scored.sum(), error, similarity[scored].sum(dtype=float), reached[scored].sum()])
    return BorderResult(sums, np.hstack([image * reached[..., None], sample.truth]))


def scored_pixels(camera: np.ndarray, canvas: Canvas) -> np.ndarray:
    """The border pixels that the neighbour saw, going by the camera's similarity: the same for every network."""
    shift = np.array([[1, 0, -canvas.pad], [0, 1, -canvas.pad], [0, 0, 1]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    seen = cv2.warpPerspective(np.ones(canvas.size, np.uint8), camera @ shift, canvas.padded_size[::-1], flags=flags)
    return (seen > 0) & ~np.pad(np.ones(canvas.size, bool), canvas.pad)


def summarize(sums: np.ndarray) -> dict[str, float]:
    """The scores of all pairs' pixels pooled, as in the true-border test, from rows of `BorderResult.sums`.
    A mean of each pair's PSNR would be ruled by still pairs, whose border is one easy pixel wide."""
    pixels, error, similarity, reached = map(float, sums.sum(0, dtype=float))
    pixels = max(pixels, 1)
    return {"psnr": psnr(error / pixels), "ssim": similarity / pixels, "coverage": reached / pixels}
