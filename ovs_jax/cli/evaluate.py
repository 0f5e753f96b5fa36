"""`python evaluate.py`."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.cli.main import add_cluster_options, add_pipeline_options, positive
from ovs_jax.cli.running import Parser, cluster_of, needs_train_extra, run
from ovs_jax.errors import InputError

_EXAMPLES = """examples:
  python evaluate.py --nus_dir NUS
  python evaluate.py --nus_dir NUS --vidstab --peers DIFRINT=difrint_results --true_border
  python evaluate.py --nus_dir NUS --ablations alignment iterations --deepstab_dir DeepStab
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Evaluate, and return the exit status: 1 if any clip failed."""
    parser = Parser(
        prog="evaluate.py",
        description="The paper's tables for NUS or any folder of clips. The same command resumes an interrupted run.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--nus_dir",
        type=Path,
        required=True,
        metavar="DIR",
        help="NUS as unpacked, or any folder of clips",
    )
    add("--out_dir", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--max_frames", type=positive, metavar="N", help="of each clip (default: all)")
    add_pipeline_options(parser)

    def add_list(name: str, summary: str, **options: object) -> None:
        add(name, nargs="+", action="extend", default=[], help=summary, **options)  # type: ignore[arg-type]

    add_list(
        "--stabilizers",
        "dense, meshflow, dut, yu or tripod: rows for cropped, +OVS and +OVS* (default: the preset's)",
        metavar="NAME",
    )
    add_list("--peers", "folders of other methods' result videos", metavar="[NAME=]DIR")
    add(
        "--vidstab", action="store_true", help="add a row for vid.stab; needs an ffmpeg that has it"
    )
    add_list("--ablations", "Table 2 and Table 3", choices=("alignment", "iterations"))
    add_list(
        "--checkpoints", "Table 6: workdirs or weights files, a row each", type=Path, metavar="PATH"
    )
    add("--true_border", action="store_true", help="add the true-border test, with flicker")
    add(
        "--deepstab_dir",
        type=Path,
        metavar="DIR",
        help="Table 2's PSNR and SSIM, on DeepStab or any folder of videos",
    )
    add(
        "--validation_pairs",
        type=positive,
        default=64,
        metavar="N",
        help="crops from that folder (default: 64)",
    )
    add_cluster_options(parser)
    options = parser.parse_args(arguments)
    return run("evaluate.py", lambda: _evaluate(options))


def _evaluate(options: argparse.Namespace) -> None:
    from ovs_jax.runtime.devices import join

    join(cluster_of(options))
    cache_compiled_code()
    from ovs_jax.evaluation.evaluate import Evaluation, evaluate

    job = Evaluation(
        **{field.name: getattr(options, field.name) for field in dataclasses.fields(Evaluation)}
    )
    with needs_train_extra():
        failed = evaluate(job)
    if failed:
        raise InputError(f"{failed} of the runs failed; the table Failures gives their causes")
