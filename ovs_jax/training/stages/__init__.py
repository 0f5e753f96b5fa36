"""The training stages. Each is one `stage.Stage` record, and the loop knows nothing else of it."""

from ovs_jax.errors import InputError
from ovs_jax.plugins import LOSSES, Loss, find_plugin
from ovs_jax.stabilizers import learned_stabilizers
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import border, coarse, fine, flow, homography, smoother
from ovs_jax.training.stages.stage import Stage
from ovs_jax.weights.networks import networks

STAGES = {
    "flow": flow.STAGE,
    "coarse": coarse.STAGE,
    "fine": fine.STAGE,
    "border": border.STAGE,
    "homography": homography.STAGE,
}


def find_stage(config: TrainConfig) -> Stage:
    """Returns an experiment's stage: one of `STAGES`, or that of a learned stabiliser."""
    stabilizers = learned_stabilizers()
    if config.stage in STAGES:
        return STAGES[config.stage]
    if config.stage in stabilizers:
        return smoother.make_stage(config.stage, stabilizers[config.stage])
    choices = ", ".join([*STAGES, *stabilizers])
    raise InputError(f"stage must be one of {choices}, not {config.stage!r}")


def find_loss(config: TrainConfig) -> Loss:
    """Returns an experiment's loss: the registered one that it names, or else its stage's."""
    if config.loss.name is None:
        return find_stage(config).loss
    return find_plugin(LOSSES, config.loss.name, "loss")


def trained_networks(config: TrainConfig) -> tuple[str, ...]:
    """Returns the names of the networks that an experiment trains."""
    trainable = networks(config.pipeline).keys() - set(config.frozen)
    return tuple(name for name in find_stage(config).networks if name in trainable)
