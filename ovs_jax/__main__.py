"""The `ovs-jax` command, which is also `python -m ovs_jax`."""

import sys
from typing import NoReturn

from ovs_jax.cli.interrupts import run_interruptibly


def program() -> NoReturn:
    """Runs the command as a process of its own, ready for Ctrl-C before anything slow is imported."""

    def command() -> int:
        from ovs_jax.cli.main import run_process

        return run_process()

    sys.exit(run_interruptibly("ovs-jax", command))


if __name__ == "__main__":
    program()
