"""Runs `python train.py`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovs_jax.cli.options import Parser, add_cluster_options, add_plugin_option, cluster_of, positive
from ovs_jax.cli.process import configure_process, stop_signals, use_deterministic_kernels
from ovs_jax.cli.running import import_plugins, needs_train_extra, run
from ovs_jax.errors import InputError
from ovs_jax.runtime.storage import as_path
from ovs_jax.settings import parse_yaml

_STOPPED_STATUS = 143  # That of a process that SIGTERM ended.
_EXAMPLES = """Any setting can follow as KEY=VALUE or --KEY VALUE, with dots for sections:
  python train.py --config configs/smoke.yaml --data_dir clips --workdir runs/smoke
  python train.py --config configs/smoke.yaml --workdir runs/scenes data.source=scenes batch=4
  python train.py --config configs/paper_fine.yaml --dry_run --devices 8
"""


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Trains one stage, and returns the exit status. `cli.main.main` describes the arguments."""
    parser = Parser(
        prog="train.py",
        description="Train one of OVS's networks. The same command resumes an interrupted run.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--config", type=Path, required=True, metavar="FILE", help="an experiment, as in configs/")
    add("--data_dir", metavar="DIR", help="DeepStab, or any folder of videos; may be gs://...")
    add("--workdir", metavar="DIR", help="for checkpoints and logs; may be gs://...")
    add("--steps", type=positive, metavar="N", help="the run's total; may be raised on resuming")
    add("--profile", action="store_true", help="record a profiler trace of five steps")
    add("--deterministic", action="store_true", help="on a GPU, sum in a fixed order; slower")
    add("--dry_run", action="store_true", help="print the run's size; needs no data or workdir")
    add("--devices", type=positive, metavar="N", help="those to plan a dry run for (default: 1)")
    add_plugin_option(parser)
    add_cluster_options(parser)
    options, settings = parser.parse_known_args(arguments)
    if not options.workdir and not options.dry_run:
        parser.error("the following arguments are required: --workdir")
    if options.devices and not options.dry_run:
        parser.error("--devices goes with --dry_run; a run uses every device")
    return run("train.py", lambda: _train(options, settings, owns_process))


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Parses settings of the forms `a.b=1`, `--a.b=1` and `--a.b 1`. Their values are YAML."""
    overrides = {}
    remaining = iter(words)
    for word in remaining:
        key, equals, text = word.removeprefix("--").partition("=")
        if not equals:
            following = next(remaining, None) if word.startswith("--") else None
            if following is None:
                expected = "an option nor a setting with a value, KEY=VALUE"
                raise InputError(f"{word!r} is neither {expected}")
            text = following
        overrides[key] = parse_yaml(f"value: {text}".encode(errors="replace"), key)["value"]
    return overrides


def _train(options: argparse.Namespace, settings: Sequence[str], owns_process: bool) -> int:
    overrides = parse_overrides(settings)
    if options.steps:
        overrides["steps"] = options.steps
    data_dir = as_path(options.data_dir) if options.data_dir and not options.dry_run else None
    if data_dir and not data_dir.is_dir():
        raise InputError(f"{data_dir}: no such folder")
    if options.deterministic:
        use_deterministic_kernels()
    from ovs_jax.runtime.devices import join
    from ovs_jax.training.experiment import load_train_config

    if owns_process:
        configure_process("train.py")
    if not options.dry_run:
        join(cluster_of(options))
    import_plugins(options.plugin)
    config = load_train_config(options.config, overrides)
    if options.dry_run:
        from ovs_jax.training.dry_run import describe_run

        for line in describe_run(config, options.devices or 1):
            print(line, flush=True)
        return 0
    with needs_train_extra():
        from ovs_jax.training.loop import train

        workdir = as_path(options.workdir)
        is_finished = train(config, data_dir, workdir, stop_signals(), profile=options.profile)
    return 0 if is_finished else _STOPPED_STATUS
