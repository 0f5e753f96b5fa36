"""Validation on held-out clips: how well a stage's border, flow or path matches what it should be."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from ovs_jax.alignment.iterative import nearest_fill
from ovs_jax.geometry import Canvas
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.runtime import devices
from ovs_jax.training.batches import batches
from ovs_jax.training.border import draw_windows
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.flow import (
    EndpointErrors,
    FlowSample,
    endpoint_errors,
    estimate_flow,
    flow_picture,
)
from ovs_jax.training.log import Log
from ovs_jax.training.losses import border_errors, teacher_miss
from ovs_jax.training.objectives import synthesize
from ovs_jax.training.paths import path_loss
from ovs_jax.training.samples import Sample, training_canvas
from ovs_jax.training.windows import Window
from ovs_jax.types import Variables, View

_PICTURES = 4


class SampleResult(NamedTuple):
    """One validation sample."""

    sums: np.ndarray  # A row for its stage's summary.
    picture: np.ndarray | None  # What the stage made, beside the truth.


def validator(
    runs: Sequence[Any], config: TrainConfig, log: Log
) -> Callable[[Variables, int], dict[str, float]]:
    """A function that scores the replicated variables of a step, and logs the scores with a picture."""
    forward, judge, summarize = _method(config)
    run = devices.on_all_devices(
        lambda variables, batch: jax.lax.map(partial(forward, variables), batch)
    )

    @functools.cache
    def held_out() -> list[Any]:
        return list(
            batches(
                runs,
                config,
                range(math.ceil(config.validation_pairs / config.batch)),
                validation=True,
            )
        )

    def validate(variables: Variables, step: int) -> dict[str, float]:
        sums: list[np.ndarray] = []
        pictures: list[np.ndarray] = []
        for batch in held_out():
            both = (batch, devices.local_copies(run(variables, batch)))
            for index in np.ndindex(jax.tree.leaves(batch)[0].shape[:3]):
                result = judge(*jax.tree.map(lambda leaf, index=index: leaf[index], both))
                sums.append(result.sums)
                pictures += (
                    [result.picture]
                    if result.picture is not None and len(pictures) < _PICTURES
                    else []
                )
        scores = summarize(
            np.reshape(devices.gather(np.array(sums, np.float32)), (-1, len(sums[0])))
        )
        log.scalars(step, "validation", scores)
        if pictures:
            log.picture(step, "validation/synthesised_and_true", np.vstack(pictures))
        return scores

    return validate


def _method(
    config: TrainConfig,
) -> tuple[Callable[..., Any], Callable[..., SampleResult], Callable[..., dict[str, float]]]:
    """What the devices compute of a batch, how each sample of that is judged, and how all are summed up."""

    def windows(variables: Variables, part: Window) -> Any:
        drawn, flows, _ = draw_windows(variables, part, config)
        errors = jax.vmap(border_errors)(drawn, part.tiles)
        return drawn, {**errors, "teacher": jax.vmap(teacher_miss)(flows, part.lesson)}

    if config.stage == "border":
        return windows, judge_window, summarize_windows
    if config.stage == "flow":
        return partial(estimate_flow, pipeline=config.pipeline), judge_flow, summarize_flows
    if config.takes_runs:
        names = ("loss", "smoothness", "shape", "content")
        return (
            jax.vmap(partial(path_loss, config=config), (None, 0)),
            lambda _, terms: SampleResult(np.array([terms[name] for name in names]), None),
            lambda sums: dict(zip(names, sums.mean(0).tolist(), strict=True)),
        )
    canvas = training_canvas(config.data, config.pipeline)
    pairs = jax.vmap(partial(synthesize, canvas=canvas, pipeline=config.pipeline), (None, 0))
    return pairs, partial(judge_pair, canvas=canvas), summarize_pairs


def judge_flow(sample: FlowSample, estimate: np.ndarray) -> SampleResult:
    """Scores one estimated flow, beside its baselines."""
    return SampleResult(np.array(endpoint_errors(sample, estimate)), flow_picture(sample, estimate))


def summarize_flows(sums: np.ndarray) -> dict[str, float]:
    """Returns the mean over samples of each endpoint error."""
    return EndpointErrors(*sums.mean(0).tolist())._asdict()


def judge_window(window: Window, result: tuple[np.ndarray, dict[str, np.ndarray]]) -> SampleResult:
    """Score a window's tiles. The picture has a row of tiles for each output frame."""
    drawn, errors = result
    outputs, _, tiles, pixels = drawn.shape
    side = math.isqrt(pixels)
    shown = (
        np.clip(np.concatenate([drawn, window.tiles.truth], 2), 0, 255)
        * np.tile(window.tiles.scored, (1, 2, 1))[:, None]
    )
    picture = (
        shown.reshape(outputs, 3, 2 * tiles, side, side)
        .transpose(0, 3, 2, 4, 1)
        .reshape(outputs * side, -1, 3)
    )
    sums = (
        np.array([1, psnr(errors["square"] + 0.1), errors["flicker"], errors["sharpness"]])
        * window.tiles.scored.any()
    )
    return SampleResult(np.append(sums, errors["teacher"]), picture.astype(np.uint8))


def summarize_windows(sums: np.ndarray) -> dict[str, float]:
    """The means over windows, as the true-border test's are over clips."""
    count, *totals, teacher = map(float, sums.sum(0, dtype=float))
    means = {
        name: total / max(count, 1)
        for name, total in zip(("psnr", "flicker", "sharpness"), totals, strict=True)
    }
    return {**(means if count else {}), "teacher": teacher / len(sums)}


def judge_pair(sample: Sample, carried: View, canvas: Canvas) -> SampleResult:
    """Score the pixels that the neighbour saw. Those that the aligner left empty take their nearest filled pixel,
    so that covering less never pays."""
    own, scored = (
        np.pad(np.ones(canvas.size, bool), canvas.pad),
        scored_pixels(sample.camera, canvas),
    )
    reached = own | (np.asarray(carried.mask)[..., 0] > 0.5)
    image = np.where(
        own[..., None],
        sample.truth,
        np.clip(np.nan_to_num(carried.image) * 255 + 0.5, 0, 255).astype(np.uint8),
    )
    filled = nearest_fill(image, reached)
    similarity = ssim_map(
        *(cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (filled, sample.truth))
    )
    error = np.square(filled[scored].astype(float) - sample.truth[scored]).sum() / 3
    sums = np.array(
        [scored.sum(), error, similarity[scored].sum(dtype=float), reached[scored].sum()]
    )
    return SampleResult(sums, np.hstack([image * reached[..., None], sample.truth]))


def scored_pixels(camera: np.ndarray, canvas: Canvas) -> np.ndarray:
    """The border pixels that the neighbour saw, going by the camera's similarity: the same for every network."""
    shift = np.array([[1, 0, -canvas.pad], [0, 1, -canvas.pad], [0, 0, 1]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    seen = cv2.warpPerspective(
        np.ones(canvas.size, np.uint8), camera @ shift, canvas.padded_size[::-1], flags=flags
    )
    return (seen > 0) & ~np.pad(np.ones(canvas.size, bool), canvas.pad)


def summarize_pairs(sums: np.ndarray) -> dict[str, float]:
    """The scores of all pairs' pixels pooled, as in the true-border test.
    A mean of each pair's PSNR would be ruled by still pairs, whose border is one easy pixel wide."""
    pixels, error, similarity, reached = map(float, sums.sum(0, dtype=float))
    pixels = max(pixels, 1)
    return {"psnr": psnr(error / pixels), "ssim": similarity / pixels, "coverage": reached / pixels}
