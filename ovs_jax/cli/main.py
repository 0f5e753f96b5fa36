"""The `ovs-jax` command's arguments. Nothing heavy is imported before they have been read."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ovs_jax.cli import commands
from ovs_jax.cli.running import Parser, run
from ovs_jax.config import DEFAULT_PRESET, StabilizerConfig, preset_names

_EXAMPLES = """examples:
  ovs-jax demo
  ovs-jax stabilize shaky.mp4 -o steady.mp4
  ovs-jax stabilize shaky.mp4 -o steadier.mp4 --smoothing 1.5
  ovs-jax expand shaky.mp4 -o wide.mp4 --pad 80
  ovs-jax score shaky.mp4 steady.mp4
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    options = build_parser().parse_args(arguments)
    return run("ovs-jax", lambda: options.command(options))


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = Parser(
        prog="ovs-jax",
        description="Stabilise video without cropping it: borders are filled from neighbouring frames.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"ovs-jax {metadata.version('ovs-jax')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=getattr(commands, name))
        return subparser

    stabilize = command("stabilize", "steady a clip and keep its full frame")
    _add_files(stabilize)
    stabilize.add_argument("--stabilizer", metavar="NAME", help="default: the preset's")
    smoothing = f"motion quicker than this is removed (default: {StabilizerConfig.smoothing})"
    stabilize.add_argument("--smoothing", type=float, metavar="SECONDS", help=smoothing)

    expand = command("expand", "widen every frame with what its neighbours saw")
    _add_files(expand)
    expand.add_argument("--pad", type=int, default=80, help="pixels to add on each side (default: 80)")

    score = command("score", "measure a stabilised video against its input")
    score.add_argument("input", type=Path, metavar="IN")
    score.add_argument("output", type=Path, metavar="OUT")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    demo = command("demo", "shake a generated scene, and show it beside its cropped and full-frame results")
    demo.add_argument("-o", "--output", type=Path, help="default: ovs-demo.mp4, numbered if that exists")
    _add_switches(demo)

    benchmark = command("benchmark", "measure quality or speed on a folder of clips, beside vid.stab")
    benchmark.add_argument("folder", type=Path, metavar="FOLDER", help="a folder of clips, or one clip")
    add_pipeline_options(benchmark)
    benchmark.add_argument("--speed", type=int, metavar="HEIGHT", help="time whole runs at this height, e.g. 1080")
    benchmark.add_argument("--max-frames", type=positive, default=150, metavar="N", help="of each clip (default: 150)")

    export = command("export", "save a training run's best networks as one weights file")
    export.add_argument("workdir", type=Path, metavar="WORKDIR")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz")
    _add_switches(export)
    return parser


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """The options that choose a pipeline."""
    parser.add_argument(
        "--preset", choices=preset_names(), help=f"default: {DEFAULT_PRESET}, or the one that --weights carries"
    )
    parser.add_argument("--weights", type=Path, metavar="PATH", help="a training workdir, or an exported weights file")


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """The options that make one job of several hosts."""
    group = parser.add_argument_group("several hosts")
    group.add_argument("--distributed", action="store_true", help="find the other hosts of a TPU pod or Slurm job")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="elsewhere: the address of process 0")
    group.add_argument("--num_processes", type=positive, metavar="N")
    group.add_argument("--process_id", type=int, metavar="I")


def positive(text: str) -> int:
    """An argument that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN", help="a video, or a folder of images")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="its ending picks the container"
    )
    add_pipeline_options(parser)
    parser.add_argument("--codec", help="h264, hevc, vp9, av1, prores, ffv1 or an FFmpeg encoder (default: to suit)")
    parser.add_argument("--crf", type=float, metavar="N", help="lower is better and larger (default: 17 for H.264)")
    parser.add_argument("--encoder-preset", metavar="NAME", help="the encoder's effort (default: veryfast)")
    _add_switches(parser)


def _add_switches(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("-q", "--quiet", action="store_true", help="print nothing but problems")
