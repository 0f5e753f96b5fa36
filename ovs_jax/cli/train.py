"""`python train.py`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ovs_jax.cli.cache import cache_compiled_code
from ovs_jax.cli.main import add_cluster_options, positive
from ovs_jax.cli.running import Parser, cluster_of, needs_train_extra, run
from ovs_jax.errors import InputError
from ovs_jax.settings import parse_yaml
from ovs_jax.training.config import load_train_config

_EXAMPLES = """Any setting can follow as KEY=VALUE or --KEY VALUE, with dots for sections:
  python train.py --config configs/smoke.yaml --data_dir clips --workdir runs/smoke
  python train.py --config configs/smoke.yaml --workdir runs/scenes data.source=scenes optimizer.learning_rate=1e-3
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Train one stage, and return the exit status."""
    parser = Parser(
        prog="train.py",
        description="Train one of OVS's networks. The same command resumes an interrupted run.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", type=Path, required=True, metavar="FILE", help="an experiment, as in configs/"
    )
    parser.add_argument(
        "--data_dir", type=Path, metavar="DIR", help="DeepStab, or any folder of videos"
    )
    parser.add_argument(
        "--workdir", type=Path, required=True, metavar="DIR", help="for checkpoints and logs"
    )
    parser.add_argument(
        "--steps", type=positive, metavar="N", help="the run's total; may be raised on resuming"
    )
    add_cluster_options(parser)
    options, rest = parser.parse_known_args(arguments)
    return run("train.py", lambda: _train(options, rest))


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """Settings from `a.b=1`, `--a.b=1` and `--a.b 1`. Values are YAML."""
    overrides, rest = {}, iter(words)
    for word in rest:
        key, equals, text = word.removeprefix("--").partition("=")
        value = text if equals else next(rest, None) if word.startswith("--") else None
        if value is None:
            raise InputError(f"{word!r} is neither an option nor a setting with a value, KEY=VALUE")
        overrides[key] = parse_yaml(f"value: {value}".encode(errors="replace"), key)["value"]
    return overrides


def _train(options: argparse.Namespace, rest: Sequence[str]) -> int:
    config = load_train_config(
        options.config,
        {**parse_overrides(rest), **({"steps": options.steps} if options.steps else {})},
    )
    if options.data_dir and not options.data_dir.is_dir():
        raise InputError(f"{options.data_dir}: no such folder")
    from ovs_jax.runtime.devices import join

    join(cluster_of(options))
    cache_compiled_code()
    with needs_train_extra():
        from ovs_jax.training.loop import train

        return 0 if train(config, options.data_dir, options.workdir) else 143
