"""Table 2's PSNR and SSIM, which score one alignment of the paper's validation crops."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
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
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.training.batches import VALIDATION_SEED
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import make_pair_sample, synthesize, training_canvas
from ovs_jax.training.stages.pair_validation import score_pair, summarize_pairs
from ovs_jax.types import Model

_PAD = 80  # The paper's.
_KEYPOINTS_ONLY = Config(fine=FineConfig(enabled=False))
_synthesize = jax.jit(synthesize, static_argnames="config")


def score_crops(folder: Path, rows: Sequence[Method], pairs: int) -> dict[str, dict[str, float]]:
    """Returns each row's scores on the same `pairs` crops of a folder's validation clips."""
    data = DataConfig()
    examples = prepare(folder, data)["validation"]
    crops = (draw_pair(examples, number, VALIDATION_SEED, data, _PAD) for number in range(pairs))
    models = {row.name: row.synthesis for row in rows if row.synthesis}
    scores = score_pairs(crops, _PAD, models)
    return {name: summarize_pairs(table) for name, table in scores.items()}


def score_pairs(
    pairs: Iterable[Pair], pad: int, models: Mapping[str, Model]
) -> dict[str, np.ndarray]:
    """Hides `pad` pixels around some pairs, and returns each model's rows from `score_pair`."""

    def score_all(pair: Pair) -> list[np.ndarray]:
        height, width = (side - 2 * pad for side in pair.reference.shape[:2])
        canvas = Canvas(height, width, pad, stride=1)
        # One estimate of the camera's motion chooses the pixels that all models are scored on.
        camera = make_pair_sample(pair, canvas, _KEYPOINTS_ONLY).camera
        return [_score(pair, camera, canvas, model) for model in models.values()]

    by_pair = np.array(list(parallel_map(score_all, pairs)))
    return dict(zip(models, by_pair.swapaxes(0, 1), strict=True))


def _score(pair: Pair, camera: np.ndarray, canvas: Canvas, model: Model) -> np.ndarray:
    canvas_config = dataclasses.replace(model.config.canvas, pad=canvas.pad)
    pipeline = dataclasses.replace(model.config, canvas=canvas_config)
    config = TrainConfig(pipeline=pipeline, data=DataConfig(crop=canvas.size))
    sample = make_pair_sample(pair, training_canvas(config), pipeline)
    synthesized = to_numpy(_synthesize(model.variables, sample, config))
    return score_pair(sample._replace(camera=camera), synthesized, config).row
