"""Table 2's PSNR and SSIM, which score one alignment of the paper's validation crops."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from ovs_jax.config import Config, FineConfig
from ovs_jax.data.builders import prepare
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.evaluation.methods import Method
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.devices import to_numpy
from ovs_jax.training.batches import VALIDATION_SEED
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import make_pair_sample, synthesize, training_canvas
from ovs_jax.training.stages.pair_validation import score_pair, summarize_pairs
from ovs_jax.types import Model

_PAD = 80  # The paper's.
_synthesize = jax.jit(synthesize, static_argnames="config")


def score_crops(folder: Path, rows: Sequence[Method], pairs: int) -> dict[str, dict[str, float]]:
    """Returns each row's scores on the same `pairs` crops of a folder's validation clips."""
    data = DataConfig()
    examples = prepare(folder, data)["validation"]
    models = {row.name: row.synthesis for row in rows if row.synthesis}
    scores: dict[str, list[np.ndarray]] = {name: [] for name in models}
    for number in range(pairs):
        pair = draw_pair(examples, number, VALIDATION_SEED, data, _PAD)
        # One estimate of the camera's motion chooses the pixels that all rows are scored on.
        keypoints_only = Config(fine=FineConfig(enabled=False))
        camera = make_pair_sample(pair, Canvas(*data.crop, _PAD, 1), keypoints_only).camera
        for name, model in models.items():
            scores[name].append(_score(pair, camera, model))
    return {name: summarize_pairs(np.array(table)) for name, table in scores.items()}


def _score(pair: Pair, camera: np.ndarray, model: Model) -> np.ndarray:
    canvas_config = dataclasses.replace(model.config.canvas, pad=_PAD)
    config = TrainConfig(pipeline=dataclasses.replace(model.config, canvas=canvas_config))
    sample = make_pair_sample(pair, training_canvas(config), config.pipeline)
    synthesized = to_numpy(_synthesize(model.variables, sample, config))
    return score_pair(sample._replace(camera=camera), synthesized, config).row
