"""The networks that a pipeline runs, and the variables that each of them needs."""

from collections.abc import Callable
from functools import partial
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

    settings: Any  # Its section of the config.
    initialize: Callable[[Array], Variables]  # Maps a random key to untrained variables.


def networks(config: Config) -> dict[str, Network]:
    """Returns the networks that a pipeline runs, by the names that their variables go under."""
    found = {}
    if config.fine.enabled and config.fine.flow_network:
        found["flow"] = Network(config.fine.flow_network, partial(_new_flow, config))
    if config.coarse.kind == "mesh" and config.coarse.network:
        found["coarse"] = Network(config.coarse.network, partial(_new_coarse, config))
    if config.coarse.kind == "deep_homography":
        found["homography"] = Network(config.coarse.homography, partial(_new_homography, config))
    if config.fine.enabled and config.fine.network:
        found["fine"] = Network(config.fine.network, partial(_new_fine, config))
    if config.synthesis.schedule == "chained" and config.fusion.network:
        found["fusion"] = Network(config.fusion.network, partial(_new_fusion, config))
    if stabilizer := learned_stabilizers().get(config.stabilizer.name):
        settings = config.stabilizer.network
        found[config.stabilizer.name] = Network(settings, partial(stabilizer.initialize, settings))
    return found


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


def _check_output(network: str, output: Any, shapes: Any, expected: str) -> None:
    """Refuses a network, such as a plugin, whose output for one example has other shapes."""
    found = jax.tree.map(np.shape, output)
    if found != shapes:
        example = "for one picture of {}×{}".format(*_EXAMPLE_SIZE[::-1])
        raise InputError(f"{network} must return {expected}, but {example} it returns {found}")
