"""A U-Net's frozen encoder. All of it but the stem keeps its ImageNet values, and is not stored."""

from collections.abc import Mapping
from typing import Any

import jax

from ovs_jax import models
from ovs_jax.config import Config, UNetConfig
from ovs_jax.types import Variables


def frozen_encoder(config: Config) -> str | None:
    """Returns the name of the pipeline's frozen encoder, if it has one."""
    network = config.fine.network
    if config.fine.enabled and isinstance(network, UNetConfig):
        return network.frozen_encoder
    return None


def frozen_mask(name: str, params: Variables, config: Config) -> Variables:
    """Returns a tree like the parameters of the network `name`, with True for the frozen ones."""
    has_frozen_encoder = name == "fine" and frozen_encoder(config) is not None

    def is_frozen(path: tuple[Any, ...], _: Any) -> bool:
        return has_frozen_encoder and path[0].key == "encoder" and path[1].key != "stem"

    return jax.tree.map_with_path(is_frozen, params)


def without_frozen(variables: Variables, config: Config) -> Variables:
    """Returns the networks as a weights file holds them."""
    return _with_encoder_body(variables, {}) if frozen_encoder(config) else variables


def with_frozen(variables: Variables, config: Config) -> Variables:
    """Completes the networks of a weights file, by fetching their frozen encoder."""
    name = frozen_encoder(config)
    return _with_encoder_body(variables, models.read_resnet(name)) if name else variables


def _with_encoder_body(variables: Variables, encoder: Mapping[str, Any]) -> Variables:
    """Replaces all of the U-Net's encoder but its stem by the layers of another."""
    unet = {}
    for collection, layers in variables["fine"].items():
        stem = layers["encoder"]["stem"]
        unet[collection] = {**layers, "encoder": {**encoder.get(collection, {}), "stem": stem}}
    return {**variables, "fine": unet}
