"""Scores the border that one alignment gives, with each of the paper's parts on and off.

python benchmarks/fine_stage.py CLIPS [--weights PATH] [--pairs N] [--layers] [--rows NAME ...]

CLIPS must have taken no part in training. Each pair is two of a clip's frames, one or two apart,
with 40 pixels hidden on every side. With --layers, frames are cut into layers and moved instead.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import jax
import numpy as np

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.evaluation.crops import score_pairs
from ovs_jax.evaluation.methods import alignment_rows
from ovs_jax.evaluation.table import Table, as_text, format_number
from ovs_jax.metrics.similarity import psnr
from ovs_jax.training.stages.pair_validation import summarize_pairs
from ovs_jax.types import Model
from ovs_jax.video.folders import find_videos
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

RIM = 40
FILMED = DataConfig(crop=(280, 560), gap=2)
LAYERED = DataConfig(crop=(280, 560), layers=1, shift=16)
FRAMES_PER_CLIP = 150
SEED = (0, 2)


def draw_pairs(folder: Path, config: DataConfig, count: int) -> Iterator[Pair]:
    """Yields the same pairs on every run, and as many from each clip."""
    examples = []
    for clip in find_videos(folder):
        frames = open_source(clip).rgb(max_frames=FRAMES_PER_CLIP, max_width=640)
        encoded = [cv2.imencode(".bmp", frame[..., ::-1])[1].tobytes() for frame in frames]
        examples.append({"frames": encoded})
    for number in range(count):
        yield draw_pair(examples, number, SEED, config, RIM)


def untrained(model: Model) -> Model:
    """Returns a model whose U-Net gives 0 from both heads, as it did before training."""
    unet = model.variables["fine"]
    heads = {name: unet["params"][name] for name in ("affinity", "refined_flow")}
    params = {**unet["params"], **jax.tree.map(np.zeros_like, heads)}
    return model._replace(variables={**model.variables, "fine": {**unet, "params": params}})


def variants(model: Model) -> dict[str, Model]:
    """Returns Table 2's models, and then the whole model with one part replaced."""
    by_formula = {"fine.network": None}
    return {
        **{row.name: row.synthesis for row in alignment_rows(model)},
        "DIS, formula": load_model(model, settings={**by_formula, "fine.flow_network": None}),
        "flow network, formula": load_model(model, settings=by_formula),
        "untrained U-Net": untrained(model),
    }


def table_row(name: str, scores: np.ndarray) -> list[str]:
    """Returns a model's pooled figures, and the mean of its pairs' PSNRs."""
    by_pair = [psnr(error / pixels) for pixels, error, *_ in scores if pixels]
    return [name, *map(format_number, [*summarize_pairs(scores).values(), np.mean(by_pair)])]


def main() -> None:
    """Prints a row for each model."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("clips", type=Path)
    add("--weights", type=Path, help="by default, those of the `paper` preset")
    add("--pairs", type=int, default=256)
    add("--layers", action="store_true")
    add("--rows", nargs="+", metavar="NAME")
    options = parser.parse_args()
    cache_compiled_code()

    weights = options.weights
    model = load_model(None if weights else "paper", weights, {"precision": "float32"})
    models = variants(model)
    models = {name: models[name] for name in options.rows or models}
    pairs = draw_pairs(options.clips, LAYERED if options.layers else FILMED, options.pairs)
    rows = [table_row(name, scores) for name, scores in score_pairs(pairs, RIM, models).items()]
    header = ["", "PSNR", "SSIM", "coverage", "mean PSNR"]
    print(as_text(Table(f"{options.pairs} pairs", header, rows)))


if __name__ == "__main__":
    main()
