"""The `ovs-jax` command, which is also `python -m ovs_jax`."""

import sys
from typing import NoReturn

from ovs_jax.cli.interrupts import run_interruptibly


def program() -> NoReturn:
    """Runs the command as a process, which is ready for Ctrl-C before any slow import."""

    def command() -> int:
        from ovs_jax.cli.main import main

        return main(owns_process=True)

    sys.exit(run_interruptibly("ovs-jax", command))


if __name__ == "__main__":
    program()
