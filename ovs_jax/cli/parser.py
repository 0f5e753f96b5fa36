"""The `ovs-jax` command's arguments."""

import argparse
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from ovs_jax.cli import commands, convert
from ovs_jax.cli.options import (
    Parser,
    add_cluster_options,
    add_pipeline_options,
    add_plugin_option,
    positive,
    seconds,
    size,
)
from ovs_jax.config import StabilizerConfig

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


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser of every command. Its result's `command` is the function to call."""
    parser = Parser(
        prog="ovs-jax",
        description="Stabilise video without cropping it: borders are filled from other frames.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    version = f"ovs-jax {metadata.version('ovs-jax')}"
    parser.add_argument("--version", action="version", version=version)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_stabilize(subparsers)
    _add_other_conversions(subparsers)
    _add_tools(subparsers)
    return parser


def _add_command(
    subparsers: Any, command: Callable[[argparse.Namespace], int | None], summary: str
) -> argparse.ArgumentParser:
    examples = [line for line in _EXAMPLES.splitlines() if f" {command.__name__}" in line]
    parser = subparsers.add_parser(
        command.__name__,
        help=summary,
        description=summary,
        epilog="\n".join(["examples:", *examples]) if examples else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(command=command)
    return parser


def _add_stabilize(subparsers: Any) -> None:
    parser = _add_command(subparsers, convert.stabilize, "steady a clip and keep its full frame")
    inputs = "videos, folders of videos, or folders of images"
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IN", help=inputs)
    output = "its ending picks the container; for several inputs, a folder"
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=output)

    add = parser.add_argument_group("motion").add_argument
    smoothing = f"motion quicker than this is removed (default: {StabilizerConfig.smoothing})"
    add("--smoothing", type=float, metavar="SECONDS", help=smoothing)
    for axis in ("x", "y", "roll", "zoom"):
        one_axis = f"for {axis} alone; 0 leaves it as filmed"
        add(f"--smoothing-{axis}", type=float, metavar="SECONDS", help=one_axis)
    add("--tripod", action="store_true", help="hold each shot on one view")
    add("--stabilizer", metavar="NAME", help="dense, meshflow, dut or yu (default: the preset's)")
    ignore = "a picture that is white where motion is not to be measured"
    add("--ignore", type=Path, metavar="MASK.png", help=ignore)

    add = parser.add_argument_group("border").add_argument
    add("--border", choices=("synthesize", "crop", "black"), help="default: synthesize")
    max_zoom = "hide the border by zooming, up to Z (e.g. 1.05); fill the rest"
    add("--max-zoom", type=float, metavar="Z", help=max_zoom)
    steering = "do not steer or zoom away from a border that may show a fault"
    add("--no-steering", dest="steering", action="store_false", default=None, help=steering)

    add = parser.add_argument_group("trying and inspecting").add_argument
    start = "only the part from here: seconds, M:SS or H:MM:SS"
    add("--start", type=seconds, metavar="TIME", help=start)
    add("--end", type=seconds, metavar="TIME", help="only the part up to here")
    view = "write input and result side by side, tint the synthesised pixels, or write their mask"
    add("--view", choices=("compare", "tint", "mask"), help=view)
    plot = "also draw the camera's path before and after"
    add("--plot", type=Path, metavar="FILE.png", help=plot)
    save_warps = "also save the warps, for `render` or for Python"
    add("--save-warps", type=Path, metavar="FILE.npz", help=save_warps)

    _add_encoding(parser)
    add_cluster_options(parser)


def _add_other_conversions(subparsers: Any) -> None:
    summary = "make another stabiliser's cropped or black-bordered result full-frame"
    add = _add_conversion(subparsers, convert.refill, summary).add_argument
    add("stabilized", type=Path, metavar="STABILIZED", help="that stabiliser's result for IN")

    summary = "apply saved warps, or another program's, and fill the border"
    add = _add_conversion(subparsers, convert.render, summary).add_argument
    warps = "from --save-warps, or a NumPy array"
    add("--warps", type=Path, required=True, metavar="FILE", help=warps)
    conventions = "matrix, inverse-matrix, pixels, grid, grid-corners, mesh or stabnet"
    add("--convention", metavar="NAME", help=f"{conventions} (default: matrix or pixels, by shape)")
    add("--made-at", type=size, metavar="WxH", help="the picture whose pixels the warps count in")

    summary = "widen every frame with what its neighbours saw"
    add = _add_conversion(subparsers, convert.expand, summary).add_argument
    add("--pad", type=int, default=80, help="pixels to add on each side (default: 80)")


def _add_tools(subparsers: Any) -> None:
    parser = _add_command(
        subparsers, commands.score, "measure a stabilised video against its input"
    )
    parser.add_argument("input", type=Path, metavar="IN")
    parser.add_argument("output", type=Path, metavar="OUT")
    parser.add_argument("--json", action="store_true", help="print one JSON object")

    summary = "shake a generated scene, and show it beside its cropped and full-frame results"
    parser = _add_command(subparsers, commands.demo, summary)
    output = "default: ovs-demo.mp4, numbered if that exists"
    parser.add_argument("-o", "--output", type=Path, help=output)
    _add_switches(parser)

    summary = "measure quality or speed on a folder of clips, beside vid.stab"
    parser = _add_command(subparsers, commands.benchmark, summary)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="a folder of clips, or one clip")
    add_pipeline_options(parser)
    add("--speed", type=int, metavar="HEIGHT", help="time whole runs at this height, e.g. 1080")
    add("--max-frames", type=positive, default=150, metavar="N", help="of each clip (default: 150)")

    summary = "save a training run's best networks as one weights file"
    parser = _add_command(subparsers, commands.export, summary)
    parser.add_argument("workdir", type=Path, metavar="WORKDIR")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.npz")
    parser.add_argument("--half", action="store_true", help="store parameters as float16")
    add_plugin_option(parser)
    _add_switches(parser)


def _add_conversion(
    subparsers: Any, command: Callable[[argparse.Namespace], int], summary: str
) -> argparse.ArgumentParser:
    """Adds a command that makes one video of another."""
    parser = _add_command(subparsers, command, summary)
    parser.add_argument("input", type=Path, metavar="IN", help="a video, or a folder of images")
    output = "its ending picks the container"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)
    _add_encoding(parser)
    return parser


def _add_encoding(parser: argparse.ArgumentParser) -> None:
    add_pipeline_options(parser)
    add = parser.add_argument_group("encoding").add_argument
    codec = "h264, hevc, vp9, av1, prores, ffv1 or an FFmpeg encoder (default: to suit)"
    add("--codec", help=codec)
    add("--crf", type=float, metavar="N", help="lower is better and larger (default: 17 for H.264)")
    add("--encoder-preset", metavar="NAME", help="the encoder's effort (default: veryfast)")
    _add_switches(parser)
    json = "print each file's summary as one line of JSON"
    parser.add_argument("--json", action="store_true", help=json)


def _add_switches(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("-q", "--quiet", action="store_true", help="print nothing but problems")
