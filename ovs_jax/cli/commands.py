"""The commands that score, show and export. Each imports only its own part of the library."""

import itertools
import json
from argparse import Namespace
from pathlib import Path

from ovs_jax.cli.running import progress_bar
from ovs_jax.errors import printable
from ovs_jax.runtime.files import check_output
from ovs_jax.runtime.storage import as_path


def score(options: Namespace) -> None:
    """Runs `ovs-jax score`."""
    from ovs_jax.evaluation.score_files import score_videos

    scores = score_videos(options.input, options.output)
    if options.json:
        print(json.dumps(scores))
    else:
        for name, value in scores.items():
            print(f"{name:<15}{'cannot be measured' if value is None else round(value, 4)}")


def demo(options: Namespace) -> None:
    """Runs `ovs-jax demo`."""
    output = options.output or _demo_name(options.overwrite)
    check_output(output, overwrite=options.overwrite)
    from ovs_jax.demo import FRAMES, demo_frames
    from ovs_jax.video.writer import write_rgb

    with progress_bar(options.quiet) as progress:
        write_rgb(demo_frames(lambda frames: progress(frames, FRAMES)), output)
    if not options.quiet:
        views = "the input, the usual cropped result, and the full-frame result"
        print(f"Wrote {printable(str(output))}: {views}.")


def benchmark(options: Namespace) -> int:
    """Runs `ovs-jax benchmark`."""
    from ovs_jax.evaluation.benchmark import print_quality, print_speed

    clips_and_model = (options.folder, options.preset, options.weights)
    if options.speed:
        return print_speed(*clips_and_model, options.speed, options.max_frames, options.plugin)
    return print_quality(*clips_and_model, options.max_frames)


def export(options: Namespace) -> None:
    """Runs `ovs-jax export`."""
    check_output(options.output, options.workdir, overwrite=options.overwrite)
    from ovs_jax.weights.file import write_weights
    from ovs_jax.weights.load import read_model
    from ovs_jax.weights.workdir import find_checkpoint, read_header

    source = as_path(options.workdir)
    origin = ""
    if source.is_dir():
        source = find_checkpoint(source)
        scores = read_header(source).get("validation") or {}
        figures = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
        origin = f" from step {source.name} ({figures or 'not validated'})"
    write_weights(read_model(source), options.output, half=options.half)
    if not options.quiet:
        print(printable(f"Wrote {options.output}{origin}"))


def _demo_name(overwrite: bool) -> Path:
    """Returns ovs-demo.mp4, or the first of ovs-demo-2.mp4, ... that may be written."""
    numbered = (Path(f"ovs-demo-{number}.mp4") for number in itertools.count(2))
    names = itertools.chain([Path("ovs-demo.mp4")], numbered)
    return next(name for name in names if overwrite or not name.exists())
