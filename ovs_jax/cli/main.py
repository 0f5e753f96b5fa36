"""Runs the `ovs-jax` command. Nothing heavy is imported before its arguments have been read."""

from argparse import Namespace
from collections.abc import Sequence

from ovs_jax.cli import commands, convert
from ovs_jax.cli.options import cluster_of
from ovs_jax.cli.parser import build_parser
from ovs_jax.cli.process import configure_process, limit_threads
from ovs_jax.cli.running import import_plugins, run
from ovs_jax.config import DEFAULT_PRESET, CanvasConfig, read_preset


def main(arguments: Sequence[str] | None = None, *, owns_process: bool = False) -> int:
    """Runs one command, and returns its exit status.

    Args:
        arguments: By default, those of the process.
        owns_process: Whether it may make the settings of `cli.process`.
    """
    options = build_parser().parse_args(arguments)

    def command() -> int | None:
        if owns_process:
            limit_threads(mostly_codecs=_is_mostly_codecs(options))
            configure_process("ovs-jax", uses_jax=options.command is not commands.score)
        if options.command is convert.stabilize:
            from ovs_jax.runtime.devices import host_shard

            options.shard = host_shard(cluster_of(options))  # Before a plugin can use JAX.
        import_plugins(getattr(options, "plugin", ()))
        return options.command(options)

    return run("ovs-jax", command)


def _is_mostly_codecs(options: Namespace) -> bool:
    """Tells whether decoding and encoding outweigh JAX, as they do with a small canvas."""
    if options.command is not convert.stabilize or options.weights:
        return False
    preset, _ = read_preset(options.preset or DEFAULT_PRESET)
    return preset["canvas"]["area"] <= CanvasConfig.area
