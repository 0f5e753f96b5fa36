"""The commands that score, show and export. Each imports only its own part of the library."""

import itertools
import json
from argparse import Namespace
from pathlib import Path

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.cli.running import progress_bar
from ovs_jax.errors import printable
from ovs_jax.runtime.files import check_output


def score(options: Namespace) -> None:
    """`ovs-jax score`."""
    from ovs_jax.evaluation.score_files import score_videos

    scores = score_videos(options.input, options.output)
    if options.json:
        print(json.dumps(scores))
    else:
        for name, value in scores.items():
            print(f"{name:<15}{'cannot be measured' if value is None else round(value, 4)}")


def demo(options: Namespace) -> None:
    """`ovs-jax demo`."""
    names = (
        Path(f"ovs-demo{f'-{number}' if number > 1 else ''}.mp4") for number in itertools.count(1)
    )
    output = options.output or next(
        name for name in names if options.overwrite or not name.exists()
    )
    check_output(output, overwrite=options.overwrite)
    from ovs_jax.demo import FRAMES, demo_frames
    from ovs_jax.video.writer import write_rgb

    cache_compiled_code()
    with progress_bar(options.quiet) as progress:
        write_rgb(demo_frames(lambda frames: progress(frames, FRAMES)), output)
    if not options.quiet:
        print(
            f"Wrote {printable(str(output))}: the input, the usual cropped result, and the full-frame result."
        )


def benchmark(options: Namespace) -> int:
    """`ovs-jax benchmark`."""
    from ovs_jax.evaluation import benchmark

    cache_compiled_code()
    if options.speed:
        return benchmark.print_speed(
            options.folder, options.preset, options.weights, options.speed, options.max_frames
        )
    return benchmark.print_quality(
        options.folder, options.preset, options.weights, options.max_frames
    )


def export(options: Namespace) -> None:
    """`ovs-jax export`."""
    check_output(options.output, options.workdir, overwrite=options.overwrite)
    from ovs_jax.weights.file import write_weights
    from ovs_jax.weights.load import read_model

    write_weights(read_model(options.workdir), options.output, half=options.half)
    if not options.quiet:
        print(f"Wrote {printable(str(options.output))}")
