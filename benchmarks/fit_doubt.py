"""Fits the coefficients of `ovs_jax/stabilizers/common/doubt.py` to the faults in real clips.

Run it when the border's synthesis changes. It labels the samples that the unsteered path shows in
the spoiled-frames test.

python benchmarks/fit_doubt.py CLIPS [--max_frames N]
"""

import argparse
from pathlib import Path

import cv2
import jax
import numpy as np
import scipy

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.evaluation import spoiled
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.geometry import rescale
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.runtime.ring_buffer import slide
from ovs_jax.stabilizers.common.coordinates import as_pairs, frame_center
from ovs_jax.stabilizers.common.doubt import DoubtCues, doubt_cues
from ovs_jax.stabilizers.common.rays import border_rays
from ovs_jax.types import Model
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

NEWTON_STEPS = 10
find_cues = jax.jit(doubt_cues, static_argnames="canvas")


def label_samples(frames: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cues (samples, cues) of a clip's shown samples, and which are faulty.

    A clip with black bars gives none.
    """
    records, warps = spoiled.stabilize_without_rim(frames, model)
    cues = [np.zeros((0, len(DoubtCues._fields)))]
    labels = [np.zeros(0, bool)]
    if any(any(record.bars) for record in records):
        return cues[0], labels[0]
    canvas = records[0].canvas
    samples = as_pairs(border_rays(canvas).samples() + frame_center(canvas))
    samples = rescale(samples, canvas.size, warps.size)
    rings = slide((record.motion for record in records), model.config.synthesis.reach)
    for index, (ring, center) in enumerate(rings):
        masks = spoiled.find_faults(records[index], frames[index], warps.maps(index))
        in_output = warps.to_output(index, samples).astype(np.float32)
        at_samples = cv2.remap(
            np.dstack(masks).astype(np.uint8), in_output, None, cv2.INTER_NEAREST
        )
        is_faulty, is_scored = np.moveaxis(at_samples > 0, -1, 0)
        cues.append(np.stack(find_cues(ring, center, canvas), -1)[is_scored])
        labels.append(is_faulty[is_scored])
    return np.concatenate(cues), np.concatenate(labels)


def fit(clips: list[tuple[np.ndarray, np.ndarray]]) -> DoubtCues[float]:
    """Fits a logistic regression, in which a clip weighs as the root of its number of samples."""
    cues, labels = map(np.concatenate, zip(*clips, strict=True))
    counts = np.array([len(clip_labels) for _, clip_labels in clips])
    weights = np.repeat(counts, counts) ** -0.5
    coefficients = np.zeros(cues.shape[1])
    for _ in range(NEWTON_STEPS):
        doubt = scipy.special.expit(cues @ coefficients)
        gradient = cues.T @ (weights * (doubt - labels))
        hessian = (cues.T * weights * doubt * (1 - doubt)) @ cues
        coefficients -= np.linalg.solve(hessian, gradient)
    return DoubtCues._make(coefficients.round(2).tolist())


def main() -> None:
    """Prints the coefficients."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--max_frames", type=int, default=spoiled.FRAMES)
    options = parser.parse_args()
    cache_compiled_code()

    model = load_model(settings={"stabilizer.steering": False})
    labelled = []
    for clip in find_clips(options.clips):
        frames = np.stack(list(open_source(clip.path).rgb(options.max_frames, WIDTH)))
        labelled.append(label_samples(frames, model))
    print(fit(labelled))


if __name__ == "__main__":
    main()
