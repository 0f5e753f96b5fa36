"""Compares a finished run's last validation with its first."""

from ovs_jax.training.log import Log
from ovs_jax.weights.workdir import RANKING, rank


def report_outcome(log: Log) -> None:
    """Logs the score that ranks checkpoints at both ends of the run, and warns if it fell."""
    history = log.history("validation")
    if 0 not in history:  # This is not process 0, or an earlier release began the run.
        return
    last_step = max(history)
    first = history[0]
    last = history[last_step]
    name = next(name for name, _ in RANKING if name in first and name in last)
    is_worse = rank(last) < rank(first)
    figures = {f"first_{name}": first[name], f"last_{name}": last[name], "worse": int(is_worse)}
    log.scalars(last_step, "outcome", figures)
    if is_worse:
        change = f"from {first[name]:.4g} at step 0 to {last[name]:.4g} at step {last_step}"
        log.say(f"warning: the run ended worse than it began: validation {name} went {change}")
