"""Table 2's PSNR and SSIM: the pair aligner on the paper's validation crops."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.data.builders import prepare
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import draw_pair
from ovs_jax.evaluation.methods import Method
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.training import validation
from ovs_jax.training.batches import VALIDATION_SEED
from ovs_jax.training.objectives import synthesize
from ovs_jax.training.samples import make_sample

_PAD = 80


def score_crops(folder: Path, rows: Sequence[Method], pairs: int) -> dict[str, dict[str, float]]:
    """Each row's scores on the same `pairs` crops of the folder's validation clips, over the same pixels."""
    data = DataConfig()
    runs = prepare(folder, data)["validation"]
    carry = jax.jit(synthesize, static_argnames=("canvas", "pipeline"))
    plain = Canvas(*data.crop, _PAD, 1)
    sparse = dataclasses.replace(Config(), fine=dataclasses.replace(Config().fine, enabled=False))

    def sums(number: int) -> list[np.ndarray]:
        pair, results = draw_pair(runs, number, VALIDATION_SEED, data, _PAD), []
        camera = make_sample(
            pair, plain, sparse
        ).camera  # So that every row scores the same pixels.
        for model in filter(None, (row.synthesis for row in rows)):
            canvas = dataclasses.replace(plain, stride=model.config.canvas.stride)
            sample = make_sample(pair, canvas, model.config)
            carried = jax.tree.map(np.asarray, carry(model.variables, sample, canvas, model.config))
            results.append(
                validation.judge_pair(sample._replace(camera=camera), carried, canvas).sums
            )
        return results

    table = np.array(list(parallel_map(sums, range(pairs), workers=1)))
    return {row.name: validation.summarize_pairs(table[:, index]) for index, row in enumerate(rows)}
