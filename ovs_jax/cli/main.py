"""The `ovs-jax` command's arguments. Nothing heavy is imported before they have been read."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from ovs_jax.cli import commands, convert
from ovs_jax.cli.running import Parser, run, share_cores
from ovs_jax.config import DEFAULT_PRESET, StabilizerConfig, preset_names

_EXAMPLES = """examples:
  ovs-jax demo
  ovs-jax stabilize shaky.mp4 -o steady.mp4
  ovs-jax stabilize shaky.mp4 -o steadier.mp4 --smoothing 1.5
  ovs-jax stabilize shaky.mp4 -o trial.mp4 --start 1:30 --end 1:35 --view compare
  ovs-jax stabilize *.mov -o steady/
  ovs-jax refill shaky.mp4 cropped_by_another_tool.mp4 -o full.mp4
  ovs-jax expand shaky.mp4 -o wide.mp4 --pad 80
  ovs-jax score shaky.mp4 steady.mp4
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    options = build_parser().parse_args(arguments)
    return run("ovs-jax", lambda: options.command(options))


def run_process() -> int:
    """`main` as a process of its own. If all goes well, it skips the tenth of a second that unloading XLA takes."""
    options = build_parser().parse_args()

    def command() -> int | None:
        is_light = options.command is convert.stabilize and options.preset in (
            None,
            "fast",
            "standard",
        )
        share_cores(mostly_codecs=is_light and not options.weights)
        return options.command(options)

    if status := run("ovs-jax", command):
        return status
    print(end="", flush=True)
    os._exit(0)


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = Parser(
        prog="ovs-jax",
        description="Stabilise video without cropping it: borders are filled from neighbouring frames.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action="version", version=f"ovs-jax {metadata.version('ovs-jax')}"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        action: Callable[[argparse.Namespace], int | None], summary: str
    ) -> argparse.ArgumentParser:
        examples = [line for line in _EXAMPLES.splitlines() if f" {action.__name__}" in line]
        subparser = subparsers.add_parser(
            action.__name__,
            help=summary,
            description=summary,
            epilog="\n".join(["examples:", *examples]) if examples else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(command=action)
        return subparser

    stabilize = command(convert.stabilize, "steady a clip and keep its full frame")
    stabilize.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="IN",
        help="videos, folders of videos, or folders of images",
    )
    output = "its ending picks the container; for several inputs, a folder"
    stabilize.add_argument("-o", "--output", required=True, metavar="OUT", help=output)
    _add_controls(stabilize)
    _add_encoding(stabilize)
    add_cluster_options(stabilize)

    refill = command(
        convert.refill, "make another stabiliser's cropped or black-bordered result full-frame"
    )
    _add_files(refill)
    refill.add_argument(
        "stabilized", type=Path, metavar="STABILIZED", help="that stabiliser's result for IN"
    )

    render = command(convert.render, "apply saved warps, or another program's, and fill the border")
    _add_files(render)
    render.add_argument(
        "--warps",
        type=Path,
        required=True,
        metavar="FILE",
        help="from --save-warps, or a NumPy array",
    )
    conventions = "matrix, inverse-matrix, pixels, grid, grid-corners or mesh (default: matrix or pixels, by shape)"
    render.add_argument("--convention", metavar="NAME", help=conventions)
    render.add_argument(
        "--made-at", type=_size, metavar="WxH", help="the picture whose pixels the warps count in"
    )

    expand = command(convert.expand, "widen every frame with what its neighbours saw")
    _add_files(expand)
    expand.add_argument(
        "--pad", type=int, default=80, help="pixels to add on each side (default: 80)"
    )

    score = command(commands.score, "measure a stabilised video against its input")
    score.add_argument("input", type=Path, metavar="IN")
    score.add_argument("output", type=Path, metavar="OUT")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    demo = command(
        commands.demo,
        "shake a generated scene, and show it beside its cropped and full-frame results",
    )
    demo.add_argument(
        "-o", "--output", type=Path, help="default: ovs-demo.mp4, numbered if that exists"
    )
    _add_switches(demo)

    benchmark = command(
        commands.benchmark, "measure quality or speed on a folder of clips, beside vid.stab"
    )
    benchmark.add_argument(
        "folder", type=Path, metavar="FOLDER", help="a folder of clips, or one clip"
    )
    add_pipeline_options(benchmark)
    benchmark.add_argument(
        "--speed", type=int, metavar="HEIGHT", help="time whole runs at this height, e.g. 1080"
    )
    benchmark.add_argument(
        "--max-frames", type=positive, default=150, metavar="N", help="of each clip (default: 150)"
    )

    export = command(commands.export, "save a training run's best networks as one weights file")
    export.add_argument("workdir", type=Path, metavar="WORKDIR")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz")
    export.add_argument("--half", action="store_true", help="store parameters as float16")
    _add_switches(export)
    return parser


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """The options that choose a pipeline."""
    parser.add_argument(
        "--preset",
        choices=preset_names(),
        help=f"default: {DEFAULT_PRESET}, or the one that --weights carries",
    )
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="PATH",
        help="a training workdir, or an exported weights file",
    )


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """The options that make one job of several hosts."""
    group = parser.add_argument_group("several hosts")
    group.add_argument(
        "--distributed", action="store_true", help="find the other hosts of a TPU pod or Slurm job"
    )
    group.add_argument(
        "--coordinator", metavar="HOST:PORT", help="elsewhere: the address of process 0"
    )
    group.add_argument("--num_processes", type=positive, metavar="N")
    group.add_argument("--process_id", type=int, metavar="I")


def positive(text: str) -> int:
    """An argument that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"expected seconds, M:SS or H:MM:SS, not {text!r}")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def _size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return positive(height), positive(width)


def _add_controls(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("motion").add_argument
    smoothing = f"motion quicker than this is removed (default: {StabilizerConfig.smoothing})"
    add("--smoothing", type=float, metavar="SECONDS", help=smoothing)
    for axis in ("x", "y", "roll", "zoom"):
        add(
            f"--smoothing-{axis}",
            type=float,
            metavar="SECONDS",
            help=f"for {axis} alone; 0 leaves it as filmed",
        )
    add("--tripod", action="store_true", help="hold each shot on one view")
    add("--stabilizer", metavar="NAME", help="dense, meshflow, dut or yu (default: the preset's)")
    add(
        "--ignore",
        type=Path,
        metavar="MASK.png",
        help="a picture that is white where motion is not to be measured",
    )
    add = parser.add_argument_group("border").add_argument
    add("--border", choices=("synthesize", "crop", "black"), help="default: synthesize")
    add(
        "--max-zoom",
        type=float,
        metavar="Z",
        help="hide the border by zooming, up to Z (e.g. 1.05); fill the rest",
    )
    add = parser.add_argument_group("trying and inspecting").add_argument
    add(
        "--start",
        type=_seconds,
        metavar="TIME",
        help="only the part from here: seconds, M:SS or H:MM:SS",
    )
    add("--end", type=_seconds, metavar="TIME", help="only the part up to here")
    views = (
        "write input and result side by side, tint the synthesised pixels, or write only their mask"
    )
    add("--view", choices=("compare", "tint", "mask"), help=views)
    add(
        "--plot", type=Path, metavar="FILE.png", help="also draw the camera's path before and after"
    )
    add(
        "--save-warps",
        type=Path,
        metavar="FILE.npz",
        help="also save the warps, for `render` or for Python",
    )


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a video, or a folder of images")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="its ending picks the container",
    )
    _add_encoding(parser)


def _add_encoding(parser: argparse.ArgumentParser) -> None:
    add_pipeline_options(parser)
    add = parser.add_argument_group("encoding").add_argument
    add(
        "--codec", help="h264, hevc, vp9, av1, prores, ffv1 or an FFmpeg encoder (default: to suit)"
    )
    add("--crf", type=float, metavar="N", help="lower is better and larger (default: 17 for H.264)")
    add("--encoder-preset", metavar="NAME", help="the encoder's effort (default: veryfast)")
    _add_switches(parser)
    parser.add_argument(
        "--json", action="store_true", help="print each file's summary as one line of JSON"
    )


def _add_switches(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("-q", "--quiet", action="store_true", help="print nothing but problems")
