"""The parser, the options and the kinds of argument that the three programs share."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ovs_jax.config import DEFAULT_PRESET, preset_names

if TYPE_CHECKING:
    from ovs_jax.runtime.devices import Cluster


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        """Prints the message, and exits with status 2."""
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that choose a pipeline."""
    preset = f"default: {DEFAULT_PRESET}, or the one that --weights carries"
    parser.add_argument("--preset", choices=preset_names(), help=preset)
    weights = "a training workdir, or an exported weights file"
    parser.add_argument("--weights", type=Path, metavar="PATH", help=weights)
    add_plugin_option(parser)


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    """Adds --plugin, which may be given several times."""
    plugin = "a Python file or module that registers a network, a loss or a stabiliser"
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE.py", help=plugin)


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that make one job of several hosts."""
    add = parser.add_argument_group("several hosts").add_argument
    add("--distributed", action="store_true", help="find the other hosts of a TPU pod or Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: the address of process 0")
    add("--num_processes", type=positive, metavar="N")
    add("--process_id", type=int, metavar="I")


def cluster_of(options: argparse.Namespace) -> "Cluster":
    """Returns what the options of `add_cluster_options` say."""
    from ovs_jax.runtime.devices import Cluster

    by_hand = (options.coordinator, options.num_processes, options.process_id)
    return Cluster(options.distributed, *by_hand)


def positive(text: str) -> int:
    """Parses an argument that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    """Parses a time: seconds, M:SS or H:MM:SS."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"expected seconds, M:SS or H:MM:SS, not {text!r}")
    parts = reversed(text.split(":"))
    return sum(float(part) * 60**place for place, part in enumerate(parts))


def size(text: str) -> tuple[int, int]:
    """Parses WxH to (height, width)."""
    width, _, height = text.lower().partition("x")
    return positive(height), positive(width)
