"""The part of a U-Net that stays at its ImageNet values: never trained, never stored, and fetched when needed."""

from typing import Any

import jax

from ovs_jax.config import Config
from ovs_jax.types import Variables


def frozen_encoder(config: Config) -> str | None:
    """The name of the pipeline's frozen encoder, if it has one."""
    return getattr(config.networks().get("fine"), "frozen_encoder", None)


def without_frozen(variables: Variables, config: Config) -> Variables:
    """The networks as a weights file holds them."""
    return _with_body(variables, config, lambda kind, body: {})


def with_frozen(variables: Variables, config: Config) -> Variables:
    """The networks of a weights file, made whole."""
    if not (name := frozen_encoder(config)):
        return variables
    from ovs_jax.models.import_resnet import read_resnet  # Only then is Flax needed.

    encoder = read_resnet(name)
    return _with_body(variables, config, lambda kind, body: encoder[kind])


def hold_frozen(variables: Variables, config: Config) -> Variables:
    """The same networks, with no gradient for the frozen part."""
    return _with_body(variables, config, lambda kind, body: jax.lax.stop_gradient(body))


def _with_body(variables: Variables, config: Config, replace: Any) -> Variables:
    if not frozen_encoder(config):
        return variables
    fine = {
        kind: {
            **tree,
            "encoder": {**replace(kind, tree["encoder"]), "stem": tree["encoder"]["stem"]},
        }
        for kind, tree in variables["fine"].items()
    }
    return {**variables, "fine": fine}
