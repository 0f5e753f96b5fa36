"""Trains one of OVS's networks; see docs/training.md."""

from ovs_jax.cli.train import main

if __name__ == "__main__":
    raise SystemExit(main(owns_process=True))
