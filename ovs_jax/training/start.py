"""The networks that a run starts from."""

from pathlib import Path
from typing import NamedTuple

import jax

from ovs_jax.config import HomographyConfig, UNetConfig
from ovs_jax.errors import InputError
from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet, widen_stem
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import trained_networks
from ovs_jax.types import Variables
from ovs_jax.weights.frozen import frozen_encoder
from ovs_jax.weights.load import read_model
from ovs_jax.weights.networks import Network, check_variables, networks


class _Start(NamedTuple):
    variables: Variables
    origin: str  # For messages.


def starting_variables(config: TrainConfig) -> Variables:
    """Returns the networks as `config.init` starts them. Only trained ones may start at random."""
    starts = {}
    for path in config.init.weights:
        for name, variables in read_model(Path(path)).variables.items():
            starts[name] = _Start(variables, path)
    if config.init.pwc:
        starts["flow"] = _Start(read_pwc(Path(config.init.pwc)), config.init.pwc)

    needed = networks(config.pipeline)
    trained = trained_networks(config)
    if missing := [name for name in needed if name not in starts and name not in trained]:
        untrained = " and ".join(missing)
        advice = "set init.weights, or set what is not needed to null under `pipeline`"
        raise InputError(f"the pipeline's {untrained} network has no trained weights: {advice}")
    for name, network in needed.items():
        if name not in starts:
            starts[name] = _random_start(name, network, config)
        check_variables(name, network, *starts[name])
    return {name: starts[name].variables for name in needed}


def _random_start(name: str, network: Network, config: TrainConfig) -> _Start:
    """Initialises a network. Its encoder, if it has one, may come from ImageNet."""
    key = jax.random.key(config.seed, impl="rbg")  # The default kind compiles five times slower.
    variables = jax.jit(network.initialize)(key)
    source = config.init.encoder
    if name == "fine":
        source = frozen_encoder(config.pipeline) or source
    if not source or not isinstance(network.settings, UNetConfig | HomographyConfig):
        return _Start(variables, "the new network")
    encoder = read_resnet(source)
    for collection, layers in variables.items():
        if name == "fine":
            layers["encoder"] = widen_stem(encoder)[collection]
        else:  # The homography's stem reads two feature maps, and starts anew.
            layers["encoder"] = {**encoder[collection], "stem": layers["encoder"]["stem"]}
    return _Start(variables, source)
