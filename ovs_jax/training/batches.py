"""Training samples, and the batches of them that this host's devices take."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.errors import InputError
from ovs_jax.motion.observe import Evidence, describe, gather_evidence, observe
from ovs_jax.pipeline.streams import parallel_map
from ovs_jax.training.config import TrainConfig
from ovs_jax.types import Canvas, View

VALIDATION_SEED = (0, 1)  # The same pairs for every run; training seeds are (seed, 0).


class Sample(NamedTuple):
    """One pair, as the pipeline would meet it, and what the pipeline should make of it."""

    truth: np.ndarray  # I^g: the reference with its true border, 8-bit.
    neighbor: np.ndarray  # Only its centre, 8-bit.
    views: tuple[View, View]  # The two centres on the canvas's grid.
    evidence: Evidence
    camera: np.ndarray  # (3, 3): the similarity from reference to neighbour, whichever stages are on.
    flow: np.ndarray | None  # From centre to centre, for the flow stage.


def training_canvas(data: DataConfig, pipeline: Config) -> Canvas:
    """The canvas whose picture is the centre crop."""
    return Canvas(*data.crop, pipeline.canvas.pad, pipeline.canvas.stride)


def open_splits(data_dir: Path | None, config: DataConfig) -> dict[str, Sequence[Any]]:
    """The prepared runs of frames; none when every pair is generated."""
    if config.source == "scenes":
        return {"train": (), "validation": ()}
    if data_dir is None:
        raise InputError("give --data_dir, or data.source=scenes to train on generated scenes")
    from ovs_jax.data.builders import prepare  # tensorflow-datasets is in the `train` extra, and slow to import.

    return prepare(data_dir, config)


def make_sample(pair: Pair, canvas: Canvas, pipeline: Config, *, with_flow: bool = False) -> Sample:
    """Hide the pair's borders, and measure what is left."""
    center = (slice(canvas.pad, canvas.pad + canvas.height), slice(canvas.pad, canvas.pad + canvas.width))
    reference, neighbor = (describe(np.ascontiguousarray(image[center]), canvas, pipeline) for image in pair[:2])
    seen = observe(reference, neighbor, pipeline)
    evidence = gather_evidence(reference, neighbor, seen.matches, canvas.stride, pipeline)
    flow = (_teacher_flow(pair) if pair.flow is None else pair.flow)[center] if with_flow else None
    return Sample(
        pair.reference,
        pair.neighbor[center],
        (reference.view, neighbor.view),
        evidence,
        seen.similarity.astype(np.float32),
        flow,
    )


def batches(
    runs: Sequence[Any], config: TrainConfig, steps: Iterable[int], *, validation: bool = False
) -> Iterator[Sample]:
    """This host's share of each step's batch, as (devices, accumulate, pairs, ...).

    Pair i of step s is pair number s × batch + i. Each part of the accumulation is the same set of pairs
    however many devices share it, so batch statistics and updates do not depend on the hardware.
    """
    canvas, devices = training_canvas(config.data, config.pipeline), jax.local_device_count()
    seed = VALIDATION_SEED if validation else (config.seed, 0)
    places = np.arange(config.batch).reshape(config.accumulate, jax.process_count(), devices, -1)
    own = places[:, jax.process_index()].swapaxes(0, 1)

    def sample(number: int) -> Sample:
        pair = draw_pair(runs, number, seed, config.data, canvas.pad)
        return make_sample(pair, canvas, config.pipeline, with_flow=config.stage == "flow")

    numbers = (step * config.batch + int(place) for step in steps for place in own.ravel())
    samples = parallel_map(sample, numbers, min(os.cpu_count() or 1, 2 * own.size), ahead=2 * own.size)
    for group in zip(*[samples] * own.size, strict=True):
        yield jax.tree.map(lambda *leaves: np.stack(leaves).reshape(*own.shape, *leaves[0].shape), *group)


def _teacher_flow(pair: Pair) -> np.ndarray:
    """Real pairs have no true flow; DIS at full effort, on the frames with their borders, stands in."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    return dis.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair[:2]), None)
