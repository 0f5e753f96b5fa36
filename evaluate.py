"""Evaluates on NUS or any folder of clips; see docs/evaluation.md."""

from ovs_jax.cli.evaluate import main

if __name__ == "__main__":
    raise SystemExit(main(owns_process=True))
