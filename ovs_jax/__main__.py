"""`python -m ovs_jax` is the `ovs-jax` command."""

from ovs_jax.cli.main import program

program()
