"""Runs `python train.py`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovs_jax.cli.options import Parser, add_cluster_options, add_plugin_option, cluster_of, positive
from ovs_jax.cli.process import configure_process, stop_signals
from ovs_jax.cli.running import import_plugins, needs_train_extra, run
from ovs_jax.errors import InputError
from ovs_jax.settings import parse_yaml

_STOPPED_STATUS = 143  # That of a process that SIGTERM ended.
_EXAMPLES = """Any setting can follow as KEY=VALUE or --KEY VALUE, with dots for sections:
  python train.py --config configs/smoke.yaml --data_dir clips --workdir runs/smoke
  python train.py --config configs/smoke.yaml --workdir runs/scenes data.source=scenes batch=4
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
    add("--data_dir", type=Path, metavar="DIR", help="DeepStab, or any folder of videos")
    add("--workdir", type=Path, required=True, metavar="DIR", help="for checkpoints and logs")
    add("--steps", type=positive, metavar="N", help="the run's total; may be raised on resuming")
    add_plugin_option(parser)
    add_cluster_options(parser)
    options, settings = parser.parse_known_args(arguments)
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
    if options.data_dir and not options.data_dir.is_dir():
        raise InputError(f"{options.data_dir}: no such folder")
    from ovs_jax.runtime.devices import join
    from ovs_jax.training.experiment import load_train_config

    if owns_process:
        configure_process("train.py")
    join(cluster_of(options))
    import_plugins(options.plugin)
    config = load_train_config(options.config, overrides)
    with needs_train_extra():
        from ovs_jax.training.loop import train

        is_finished = train(config, options.data_dir, options.workdir, stop_signals())
    return 0 if is_finished else _STOPPED_STATUS
