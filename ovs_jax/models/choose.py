"""Makes the fine stage's two networks from their configs: the paper's, or a plugin's."""

import dataclasses
from typing import Any

import flax.linen as nn

from ovs_jax.config import Config, PluginConfig
from ovs_jax.errors import InputError
from ovs_jax.models.pwc import PWCNet
from ovs_jax.models.unet import AffinityUNet
from ovs_jax.plugins import AFFINITY_MODELS, FLOW_NETWORKS, find_plugin


def flow_network(config: Config) -> nn.Module:
    """Returns the pipeline's `plugins.FlowNetwork`."""
    network = config.fine.flow_network
    assert network is not None
    if isinstance(network, PluginConfig):
        module = find_plugin(FLOW_NETWORKS, network.plugin, "flow network")
        return _make_plugin(module, network, dtype=config.precision)
    return PWCNet(network, config.precision)


def affinity_model(config: Config, axis_name: str | None = None, remat: bool = False) -> nn.Module:
    """Returns the pipeline's `plugins.AffinityModel`. `AffinityUNet` describes the arguments."""
    network = config.fine.network
    assert network is not None
    if isinstance(network, PluginConfig):
        module = find_plugin(AFFINITY_MODELS, network.plugin, "affinity model")
        dtype = config.precision
        return _make_plugin(module, network, dtype=dtype, axis_name=axis_name, remat=remat)
    return AffinityUNet(network, config.precision, axis_name, remat)


def _make_plugin(module: Any, config: PluginConfig, **offered: Any) -> nn.Module:
    """Makes a module from its options, and from those `offered` values that it has a field for."""
    fields = {field.name for field in dataclasses.fields(module)}
    accepted = {name: value for name, value in offered.items() if name in fields}
    try:
        return module(**{**accepted, **dict(config.options)})
    except TypeError as error:
        raise InputError(f"the options of {config.plugin!r} do not fit it: {error}") from error
