"""Section 4.1's optimiser: Adam, with a learning rate that is halved every 30 epochs."""

import optax

from ovs_jax.training.config import TrainConfig
from ovs_jax.types import Variables
from ovs_jax.weights.frozen import frozen_mask

_LOW_LR_SCALE = 0.05


def learning_rate_schedule(config: TrainConfig) -> optax.Schedule:
    """Returns the step decay, times a linear warm-up."""
    settings = config.optimizer
    steps_per_halving = max(settings.halve_every * config.pairs_per_epoch // config.batch, 1)
    decay = optax.exponential_decay(settings.learning_rate, steps_per_halving, 0.5, staircase=True)
    warmup = optax.linear_schedule(1 / (settings.warmup + 1), 1, settings.warmup)
    return lambda step: decay(step) * warmup(step)


def make_optimizer(
    name: str, params: Variables, config: TrainConfig
) -> optax.GradientTransformation:
    """Returns the optimiser for the parameters of the network `name`."""
    settings = config.optimizer
    is_low_lr = {layer: layer.startswith(settings.low_lr_layers) for layer in params}
    optimizer = optax.chain(
        optax.clip_by_global_norm(settings.clip) if settings.clip else optax.identity(),
        optax.adam(learning_rate_schedule(config), *settings.betas),
        optax.masked(optax.scale(_LOW_LR_SCALE), is_low_lr),
    )
    is_frozen = frozen_mask(name, params, config.pipeline)
    return optax.selective_transform(optimizer, freeze_mask=is_frozen)
