"""Validates the coarse and the fine stage, by the border that one alignment gives."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from jax import Array

from ovs_jax.alignment.align import Alignment
from ovs_jax.alignment.extrapolate import extrapolate
from ovs_jax.alignment.iterative import nearest_fill
from ovs_jax.geometry import Canvas
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import PairSample, padded_neighbor, training_canvas
from ovs_jax.training.stages.pictures import error_colors, kernel_centers
from ovs_jax.training.stages.stage import Pictures, SampleScore, Validation
from ovs_jax.types import View
from ovs_jax.warps.pictures import flow_colors

# The values at which the pictures' colours saturate.
_LARGEST_ERROR = 64  # In 8-bit levels.
_LONGEST_FINE_FLOW = 4  # In pixels.
_LONGEST_COARSE_FLOW = 32


class PairOutput(NamedTuple):
    """What the aligner made of a pair."""

    synthesized: View  # Î^e and M̂^e.
    flow: Array  # The last stage's, (rows, columns, 2) in pixels.
    kernel_centers: Array | None  # Of the affinities, if the fine stage is on.


def pair_outputs(alignment: Alignment, samples: PairSample, config: TrainConfig) -> PairOutput:
    """Extrapolates a batch's neighbours, and keeps what the pictures show of their alignment."""
    synthesized = extrapolate(padded_neighbor(samples, training_canvas(config)), alignment)
    if alignment.affinities is None:
        return PairOutput(synthesized, alignment.aligned_to_neighbor, None)
    centers = kernel_centers(alignment.affinities.affinity)
    return PairOutput(synthesized, alignment.aligned_to_ref, centers)


def score_pair(sample: PairSample, synthesized: View, config: TrainConfig) -> SampleScore:
    """Scores the border pixels that the neighbour saw.

    Those that the aligner left empty take their nearest filled pixel, so covering less never pays.
    The row holds their number, their squared error, their SSIM, and the number that were filled.
    """
    canvas = training_canvas(config)
    image, is_filled = _with_border(sample, synthesized, canvas)
    complete = nearest_fill(image, is_filled)

    scored = scored_pixels(sample.camera, canvas)
    grays = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (complete, sample.truth)]
    ssim = ssim_map(*grays)[scored].sum(dtype=float)
    squared_error = np.square(complete[scored].astype(float) - sample.truth[scored]).sum() / 3
    row = np.array([scored.sum(), squared_error, ssim, is_filled[scored].sum()])
    return SampleScore(row, motion=scored.sum())


def draw_pair_pictures(sample: PairSample, output: PairOutput, config: TrainConfig) -> Pictures:
    """Draws the result beside the truth, its error, the flow, and where the affinities lean."""
    canvas = training_canvas(config)
    image, is_filled = _with_border(sample, output.synthesized, canvas)
    error = np.abs(np.asarray(output.synthesized.image) * 255 - sample.truth).mean(-1)
    is_covered = np.asarray(output.synthesized.mask)[..., 0] > 0.5
    is_expected = is_covered | scored_pixels(sample.camera, canvas)

    def on_canvas(vectors: Array, longest: float) -> np.ndarray:
        colors = flow_colors(np.asarray(vectors, np.float32), longest)
        return cv2.resize(colors, canvas.padded_size[::-1], interpolation=cv2.INTER_NEAREST)

    pictures = {
        "synthesised_and_true": np.hstack([image * is_filled[..., None], sample.truth]),
        "error": error_colors(error * is_expected, _LARGEST_ERROR),
    }
    if output.kernel_centers is None:
        return {**pictures, "flow": on_canvas(output.flow, _LONGEST_COARSE_FLOW)}
    flow = on_canvas(output.flow, _LONGEST_FINE_FLOW)
    return {**pictures, "flow": flow, "affinities": on_canvas(output.kernel_centers, longest=1)}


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


def pair_validation(forward: Callable[..., PairOutput]) -> Validation:
    """Returns the validation of a stage whose `forward` ends in `pair_outputs`."""

    def score(sample: PairSample, output: PairOutput, config: TrainConfig) -> SampleScore:
        return score_pair(sample, output.synthesized, config)

    return Validation(forward, score, summarize_pairs, draw_pair_pictures)


def _with_border(
    sample: PairSample, synthesized: View, canvas: Canvas
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the 8-bit reference in its synthesised border, and the mask of what is filled."""
    is_filled = _interior(canvas) | (np.asarray(synthesized.mask)[..., 0] > 0.5)
    border = np.clip(np.nan_to_num(synthesized.image) * 255 + 0.5, 0, 255).astype(np.uint8)
    return np.where(_interior(canvas)[..., None], sample.truth, border), is_filled


def _interior(canvas: Canvas) -> np.ndarray:
    return np.pad(np.ones(canvas.size, bool), canvas.pad)
