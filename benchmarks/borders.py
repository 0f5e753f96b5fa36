"""Runs the true-border test on several presets, and on `standard` with one part taken away.

python benchmarks/borders.py CLIPS [--max_frames N] [--rows NAME ...] [--only CATEGORY/CLIP ...]
"""

import argparse
from pathlib import Path

import numpy as np

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.evaluation.table import Table, as_text, format_number
from ovs_jax.evaluation.true_border import FRAMES, true_borders
from ovs_jax.metrics.per_frame import WIDTH
from ovs_jax.types import Model
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

MEASURES = ("psnr", "ssim", "flicker", "border_sharpness")
ABLATIONS = {
    "fixed affinities": {"fine.network": None},
    "no propagation": {"fine.steps": 0},
    "no slow update": {"fine.slow_update": 0},
    "fusion by formula": {"fusion.network": None},
    "no networks": {"fine.network": None, "fusion.network": None},
}


def load_row(name: str) -> Model:
    """Returns the model of a preset, or of an ablation."""
    if name in ABLATIONS:
        return load_model("standard", settings=ABLATIONS[name])
    return load_model(name)


def main() -> None:
    """Prints a row of means for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clips", type=Path)
    add("--max_frames", type=int, default=FRAMES)
    add("--rows", nargs="+", default=["standard", *ABLATIONS], help="presets and ablations")
    add("--only", nargs="+", metavar="CATEGORY/CLIP", help="of the folder's clips")
    options = parser.parse_args()
    cache_compiled_code()

    models = {name: load_row(name) for name in options.rows}
    results = []
    for clip in find_clips(options.clips):
        if not options.only or f"{clip.category}/{clip.name}" in options.only:
            frames = np.stack(list(open_source(clip.path).rgb(options.max_frames, WIDTH)))
            results.append(true_borders(frames, models))

    rows = []
    for name in ("mosaic", *models):
        means = [np.mean([clip[name][measure] for clip in results]) for measure in MEASURES]
        gains = [clip[name]["psnr"] - clip["mosaic"]["psnr"] for clip in results]
        rows.append([name, *map(format_number, (*means, np.mean(gains), min(gains)))])
    header = ["", *MEASURES, "over mosaic", "worst clip"]
    print(as_text(Table(f"Means over {len(results)} clips", header, rows)))


if __name__ == "__main__":
    main()
