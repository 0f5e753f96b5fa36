"""Runs `python evaluate.py`."""

import argparse
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ovs_jax.cli.options import (
    Parser,
    add_cluster_options,
    add_pipeline_options,
    cluster_of,
    positive,
    size,
)
from ovs_jax.cli.process import configure_process
from ovs_jax.cli.running import import_plugins, needs_train_extra, run
from ovs_jax.errors import InputError

_EXAMPLES = """examples:
  python evaluate.py --nus_dir NUS
  python evaluate.py --nus_dir NUS --preset paper --hosts StabNet=stabnet_results
  python evaluate.py --nus_dir NUS --vidstab --peers DIFRINT=difrint_results --true_border
  python evaluate.py --nus_dir NUS --ablations alignment iterations --deepstab_dir DeepStab
"""


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Evaluates, and returns 1 if any clip failed. `cli.main.main` describes the arguments."""
    options = _build_parser().parse_args(arguments)
    return run("evaluate.py", lambda: _evaluate(options, owns_process))


def _build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="evaluate.py",
        description="The paper's tables for NUS or any folder of clips. The same command resumes.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add_list = partial(add, nargs="+", action="extend", default=[])
    clips = "NUS as unpacked, or any folder of clips"
    add("--nus_dir", type=Path, required=True, metavar="DIR", help=clips)
    add("--out_dir", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--max_frames", type=positive, metavar="N", help="of each clip (default: all)")
    add_pipeline_options(parser)

    rows = "rows for cropped, +OVS and +OVS* (default: the preset's)"
    add_list("--stabilizers", metavar="NAME", help=f"dense, meshflow, dut, yu or tripod: {rows}")
    add_list("--peers", metavar="[NAME=]DIR", help="folders of other methods' result videos")
    hosts = "folders of other stabilisers' result videos or warp files: as given, +OVS and +OVS*"
    add_list("--hosts", metavar="[NAME=]DIR", help=hosts)
    conventions = "of the hosts' arrays, as for `ovs-jax render` (default: matrix or pixels)"
    add_list("--host_conventions", type=_named(str), metavar="[NAME=]CONVENTION", help=conventions)
    made_at = "the picture whose pixels those arrays count in (default: the clip)"
    add_list("--host_made_at", type=_named(size), metavar="[NAME=]WxH", help=made_at)
    vidstab = "add a row for vid.stab; needs an ffmpeg that has it"
    add("--vidstab", action="store_true", help=vidstab)
    add_list("--ablations", choices=("alignment", "iterations"), help="Table 2 and Table 3")
    checkpoints = "Table 6: workdirs or weights files, a row each"
    add_list("--checkpoints", type=Path, metavar="PATH", help=checkpoints)
    add("--true_border", action="store_true", help="add the true-border test, with flicker")
    add("--spoiled", action="store_true", help="add the share of frames with a visible fault")
    deepstab = "Table 2's PSNR and SSIM, on DeepStab or any folder of videos"
    add("--deepstab_dir", type=Path, metavar="DIR", help=deepstab)
    pairs = "crops from that folder (default: 64)"
    add("--validation_pairs", type=positive, default=64, metavar="N", help=pairs)
    add_cluster_options(parser)
    return parser


def _named(parse: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    """Returns a parser of `[NAME=]VALUE`, which gives an empty name where there is none."""

    def named_value(text: str) -> tuple[str, Any]:
        name, _, value = text.rpartition("=")
        return name, parse(value)

    return named_value


def _evaluate(options: argparse.Namespace, owns_process: bool) -> None:
    from ovs_jax.evaluation.evaluate import Evaluation, evaluate
    from ovs_jax.runtime.devices import join

    if owns_process:
        configure_process("evaluate.py")
    join(cluster_of(options))
    import_plugins(options.plugin)
    names = [field.name for field in dataclasses.fields(Evaluation)]
    with needs_train_extra():
        failed = evaluate(Evaluation(**{name: getattr(options, name) for name in names}))
    if failed:
        raise InputError(f"{failed} of the runs failed; the table Failures gives their causes")
