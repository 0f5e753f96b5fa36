"""Samples for the stages that train on one pair of frames."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.config import Config
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import Pair
from ovs_jax.motion.observe import Evidence, describe, measure
from ovs_jax.training.teacher import teacher_flow
from ovs_jax.types import Canvas, View


class Sample(NamedTuple):
    """One pair, as the pipeline would meet it, and what the pipeline should make of it."""

    truth: np.ndarray  # I^g: the reference with its true border, 8-bit.
    neighbor: np.ndarray  # Only its centre, 8-bit.
    views: tuple[View, View]  # The two centres on the canvas's grid.
    evidence: Evidence
    camera: np.ndarray  # (3, 3): the similarity from reference to neighbour, whichever stages are on.


class FlowSample(NamedTuple):
    """Two 8-bit pictures, and the flow from the first to the second where `known` is 1."""

    first: np.ndarray
    second: np.ndarray
    flow: np.ndarray
    known: np.ndarray


def training_canvas(data: DataConfig, pipeline: Config) -> Canvas:
    """The canvas whose picture is the centre crop."""
    return Canvas(*data.crop, pipeline.canvas.pad, pipeline.canvas.stride)


def make_sample(pair: Pair, canvas: Canvas, pipeline: Config) -> Sample:
    """Hide the pair's borders, and measure what is left."""
    center = (slice(canvas.pad, canvas.pad + canvas.height), slice(canvas.pad, canvas.pad + canvas.width))
    reference, neighbor = (describe(np.ascontiguousarray(image[center]), canvas, pipeline) for image in pair[:2])
    views, evidence, similarities, _ = measure(reference, neighbor, canvas, pipeline)
    return Sample(pair.reference, pair.neighbor[center], views, evidence, similarities[0])


def make_flow_sample(pair: Pair, rng: np.random.Generator, canvas: Canvas) -> FlowSample:
    """Mostly what Eq. 1 gives the network: what two centres share, on black, one roughly aligned to the other.
    Otherwise the whole frames as they are."""
    first, second = (np.ascontiguousarray(image) for image in pair[:2])
    flow = teacher_flow(first, second, np.eye(3), finest=0) if pair.flow is None else pair.flow
    size = canvas.padded_size[::-1]
    pixels = np.dstack(np.meshgrid(*map(np.arange, size))).astype(np.float32)
    # Most of a real pair moves as one. A known ripple on it gives every part a lesson of its own.
    knots = np.maximum(np.array(canvas.padded_size) // rng.integers(24, 96), 2)
    ripple = rng.normal(0, rng.exponential(1.2), (*knots, 2)).astype(np.float32)
    ripple = cv2.resize(ripple, size, interpolation=cv2.INTER_CUBIC)
    first = cv2.remap(first, pixels + ripple, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    flow = ripple + cv2.remap(flow, pixels + ripple, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.3:
        return FlowSample(first, second, flow, np.ones_like(first[..., :1]))
    points, targets = (each[::16, ::16].reshape(-1, 2) for each in (pixels, pixels + flow))
    rough = np.linalg.lstsq(np.insert(points, 2, 1, 1), targets)[0].T
    error = rng.normal(0, rng.exponential(1.5), (2, 3)) / (*size, 1)
    rough += error - np.outer(error[:, :2] @ size / 2, (0, 0, 1))
    center = np.pad(np.ones(canvas.size, np.uint8), canvas.pad)[..., None]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    aligned, seen = (cv2.warpAffine(each, rough, size, flags=flags) for each in (second, center))
    both = center * np.atleast_3d(seen)
    left_over = cv2.transform(pixels + flow, cv2.invertAffineTransform(rough)) - pixels
    return FlowSample(first * both, aligned * both, left_over, both)
