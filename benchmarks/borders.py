"""The true-border test for several pipelines at once: presets, or `standard` with one part taken away.

python benchmarks/borders.py CLIPS [--max_frames N] [--rows NAME ...] [--only CATEGORY/CLIP ...]
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.config import Config
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.evaluation.table import Table, as_text, figure
from ovs_jax.evaluation.true_border import FRAMES, true_borders
from ovs_jax.metrics.scores import WIDTH
from ovs_jax.settings import build
from ovs_jax.types import Model
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

ABLATIONS = {
    "fixed affinities": {"fine.network": None},
    "no propagation": {"fine.steps": 0},
    "no slow update": {"fine.slow_update": 0},
    "fusion by formula": {"fusion.network": None},
    "no networks": {"fine.network": None, "fusion.network": None},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--max_frames", type=int, default=FRAMES)
    parser.add_argument(
        "--rows", nargs="+", default=["standard", *ABLATIONS], help="presets and ablations"
    )
    parser.add_argument("--only", nargs="+", metavar="CATEGORY/CLIP", help="of the folder's clips")
    options = parser.parse_args()
    cache_compiled_code()
    standard = load_model("standard")
    models = {
        name: load_model(
            Model(build(Config, asdict(standard.config), ABLATIONS[name]), standard.variables)
        )
        if name in ABLATIONS
        else load_model(name)
        for name in options.rows
    }
    results = {
        f"{clip.category}/{clip.name}": true_borders(
            np.stack(list(open_source(clip.path).rgb(options.max_frames, WIDTH))), models
        )
        for clip in find_clips(options.clips)
        if not options.only or f"{clip.category}/{clip.name}" in options.only
    }
    measures, rows = ("psnr", "ssim", "flicker", "border_sharpness"), []
    for name in ("mosaic", *models):
        gains = [clip[name]["psnr"] - clip["mosaic"]["psnr"] for clip in results.values()]
        means = [
            np.mean([clip[name][measure] for clip in results.values()]) for measure in measures
        ]
        rows.append([name, *map(figure, (*means, np.mean(gains), min(gains)))])
    print(
        as_text(
            Table(
                f"Means over {len(results)} clips",
                ["", *measures, "over mosaic", "worst clip"],
                rows,
            )
        )
    )


if __name__ == "__main__":
    main()
