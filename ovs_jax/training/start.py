"""The networks that a run starts from."""

import dataclasses
from typing import NamedTuple

import jax

from ovs_jax.config import Config, FineConfig, HomographyConfig, PWCConfig, UNetConfig
from ovs_jax.errors import InputError
from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet, widen_stem
from ovs_jax.runtime.storage import as_path, local_file
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages import trained_networks
from ovs_jax.types import Model, Variables
from ovs_jax.weights.frozen import frozen_encoder
from ovs_jax.weights.load import read_model
from ovs_jax.weights.networks import Network, check_variables, networks, with_network


class _Start(NamedTuple):
    variables: Variables
    network: Network  # As it was when the variables were made.
    origin: str  # For messages.


def starting_model(config: TrainConfig) -> Model:
    """Returns the pipeline as `config.init` starts it.

    A network that the run does not train must come from there, and brings its own settings. One
    that it trains may start at random.
    """
    starts = _given_starts(config)
    needed = networks(config.pipeline)
    trained = trained_networks(config)
    if missing := [name for name in needed if name not in starts and name not in trained]:
        untrained = " and ".join(missing)
        advice = "set init.weights, or set what is not needed to null under `pipeline`"
        raise InputError(f"the pipeline's {untrained} network has no trained weights: {advice}")

    pipeline = config.pipeline
    for name, network in needed.items():
        if name not in starts:
            starts[name] = _random_start(name, network, config)
        elif name in trained:
            _check_same_settings(network, starts[name])
        else:
            pipeline = with_network(pipeline, starts[name].network)
        check_variables(name, starts[name].network, starts[name].variables, starts[name].origin)
    return Model(pipeline, {name: starts[name].variables for name in needed})


def given_variables(config: TrainConfig) -> Variables:
    """Returns the networks that `init.weights` and `init.pwc` give, by their names."""
    return {name: start.variables for name, start in _given_starts(config).items()}


def _given_starts(config: TrainConfig) -> dict[str, _Start]:
    """Reads the networks that `config.init` names."""
    starts = {}
    for path in config.init.weights:
        model = read_model(path)
        for name, network in networks(model.config).items():
            starts[name] = _Start(model.variables[name], network, path)
    if config.init.pwc:
        official = networks(Config(fine=FineConfig(flow_network=PWCConfig())))["flow"]
        with local_file(as_path(config.init.pwc)) as file:
            starts["flow"] = _Start(read_pwc(file), official, config.init.pwc)
    return starts


def _check_same_settings(network: Network, start: _Start) -> None:
    """Refuses to train on from variables that mean something else under the run's settings."""
    asked = dataclasses.asdict(network.settings)
    for field, value in dataclasses.asdict(start.network.settings).items():
        if asked.get(field) != value and field != "frozen_encoder":
            setting = f"pipeline.{network.key}.{field}"
            raise InputError(f"{start.origin}: has {setting}={value}, not {asked.get(field)}")


def _random_start(name: str, network: Network, config: TrainConfig) -> _Start:
    """Initialises a network. Its encoder, if it has one, may come from ImageNet."""
    key = jax.random.key(config.seed, impl="rbg")  # The default kind compiles five times slower.
    variables = jax.jit(network.initialize)(key)
    source = config.init.encoder
    if name == "fine":
        source = frozen_encoder(config.pipeline) or source
    if not source or not isinstance(network.settings, UNetConfig | HomographyConfig):
        return _Start(variables, network, "the new network")
    encoder = read_resnet(source)
    for collection, layers in variables.items():
        if name == "fine":
            layers["encoder"] = widen_stem(encoder)[collection]
        else:  # The homography's stem reads two feature maps, and starts anew.
            layers["encoder"] = {**encoder[collection], "stem": layers["encoder"]["stem"]}
    return _Start(variables, network, source)
