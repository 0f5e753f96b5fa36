"""The networks that a pipeline runs, and the variables that each of them needs."""

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.alignment.lightweight.affinities import takes_context
from ovs_jax.alignment.lightweight.context import CONTEXT_CHANNELS
from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.stabilizers import learned_stabilizers
from ovs_jax.types import Variables

_EXAMPLE_SIZE = (64, 64)  # Of the pictures that a network is initialised on.


class Network(NamedTuple):
    """One network of a pipeline."""

    key: str  # Where its settings are in the config, such as "fine.network".
    settings: Any
    initialize: Callable[[Array], Variables]  # Maps a random key to untrained variables.


def networks(config: Config) -> dict[str, Network]:
    """Returns the networks that a pipeline runs, by the names that their variables go under."""

    def network(key: str, new: Callable[..., Variables]) -> Network:
        return Network(key, attrgetter(key)(config), partial(new, config))

    found = {}
    if config.fine.enabled and config.fine.flow_network:
        found["flow"] = network("fine.flow_network", _new_flow)
    if config.coarse.kind == "mesh" and config.coarse.network:
        found["coarse"] = network("coarse.network", _new_coarse)
    if config.coarse.kind == "deep_homography":
        found["homography"] = network("coarse.homography", _new_homography)
    if config.fine.enabled and config.fine.network:
        found["fine"] = network("fine.network", _new_fine)
    if config.synthesis.schedule == "chained" and config.fusion.network:
        found["fusion"] = network("fusion.network", _new_fusion)
    if config.stabilizer.name in learned_stabilizers():
        found[config.stabilizer.name] = network("stabilizer.network", _new_smoother)
    return found


def with_network(config: Config, network: Network) -> Config:
    """Returns a pipeline with the settings of another pipeline's network."""
    section_name, field = network.key.split(".")
    section = dataclasses.replace(getattr(config, section_name), **{field: network.settings})
    return dataclasses.replace(config, **{section_name: section})


def check_variables(name: str, network: Network, variables: Variables, origin: object) -> None:
    """Refuses variables that do not fit a network, or are not finite. `origin` is their file."""
    expected = jax.eval_shape(network.initialize, jax.random.key(0))
    if jax.tree.map(np.shape, expected) != jax.tree.map(np.shape, variables):
        raise InputError(f"{origin}: does not fit the {name} network's configured size")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)):
        raise InputError(f"{origin}: the {name} network holds NaN or infinity")


def _new_flow(config: Config, key: Array) -> Variables:
    picture = jnp.zeros((1, *_EXAMPLE_SIZE, 3))
    flow, variables = models.flow_network(config).init_with_output(key, picture, picture)
    _check_output("the flow network", flow, (1, *_EXAMPLE_SIZE, 2), "(N, H, W, 2)")
    if others := variables.keys() - {"params"}:
        advice = "GroupNorm can stand in for batch norm"
        raise InputError(f"a flow network may have parameters only, not {others.pop()}; {advice}")
    return dict(variables)


def _new_coarse(config: Config, key: Array) -> Variables:
    assert config.coarse.network
    one_keypoint = (jnp.zeros((1, 2)), jnp.zeros((1, 1, 2)), jnp.ones(1, bool))
    return dict(models.MeshRefiner(config.coarse.network).init(key, *one_keypoint))


def _new_homography(config: Config, key: Array) -> Variables:
    frames = jnp.zeros((2, 1, *config.coarse.homography.size, 1))
    return dict(models.DeepHomography(config.coarse.homography).init(key, frames))


def _new_fine(config: Config, key: Array) -> Variables:
    channels = models.unet.INPUT_CHANNELS + (CONTEXT_CHANNELS if takes_context(config.fine) else 0)
    inputs = jnp.zeros((1, *_EXAMPLE_SIZE, channels))
    outputs, variables = models.affinity_model(config).init_with_output(key, inputs, False)
    taps = jax.tree.leaves(outputs)[0].shape[-1]
    shapes = ((1, *_EXAMPLE_SIZE, taps), (1, *_EXAMPLE_SIZE, 2))
    _check_output("the affinity model", outputs, shapes, "a tuple of (N, H, W, taps), (N, H, W, 2)")
    return dict(variables)


def _new_fusion(config: Config, key: Array) -> Variables:
    assert config.fusion.network
    one_source = (jnp.zeros((1, models.fusion.CUES)), jnp.zeros(1))
    return dict(models.FusionNet(config.fusion.network).init(key, *one_source))


def _new_smoother(config: Config, key: Array) -> Variables:
    stabilizer = learned_stabilizers()[config.stabilizer.name]
    return stabilizer.initialize(config.stabilizer.network, key)


def _check_output(network: str, output: Any, shapes: Any, expected: str) -> None:
    """Refuses a network, such as a plugin, whose output for one example has other shapes."""
    found = jax.tree.map(np.shape, output)
    if found != shapes:
        example = "for one picture of {}×{}".format(*_EXAMPLE_SIZE[::-1])
        raise InputError(f"{network} must return {expected}, but {example} it returns {found}")
