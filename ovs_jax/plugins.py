"""Networks and losses that are registered from outside the package. See docs/extending.md.

A config or a weights file holds only a plugin's name. Nothing is ever imported by that name.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import jax
from jax import Array

from ovs_jax.errors import InputError
from ovs_jax.runtime.source import add_plugin_source

T = TypeVar("T")


class FlowNetwork(Protocol):
    """A Flax module that estimates optical flow, for Eq. 1."""

    def __call__(self, first: Array, second: Array) -> Array:
        """Maps two RGB pictures (N, H, W, 3) in 0..1 to the flow (N, H, W, 2), in pixels."""


class AffinityModel(Protocol):
    """A Flax module that predicts affinities and corrects the reversed flow, for Eq. 3-5."""

    def __call__(self, inputs: Array, train: bool) -> tuple[Array, Array]:
        """Maps Eq. 3's inputs (N, H, W, 15) to affinities (N, H, W, taps) and a flow (N, H, W, 2).

        `alignment.affinity.network_input` gives the order of the inputs, whose flows are in cells
        of the grid. The outputs are added to uniform affinities and to the reversed flow. The
        output flow is in analysis pixels, and is converted before it is added.
        """


# Maps a stage's prediction, its batch of samples and the `TrainConfig` to named scalars. The one
# called "loss" is minimised, and all are logged.
Loss = Callable[[Any, Any, Any], dict[str, Array]]

FLOW_NETWORKS: dict[str, Callable[..., FlowNetwork]] = {}
AFFINITY_MODELS: dict[str, Callable[..., AffinityModel]] = {}
LOSSES: dict[str, Loss] = {}


def register_flow_network(name: str, module: Callable[..., FlowNetwork]) -> None:
    """Registers a class of Flax module, for `fine.flow_network: {plugin: NAME}`."""
    _check_is_class(name, module)
    register(FLOW_NETWORKS, name, module, module)


def register_affinity_model(name: str, module: Callable[..., AffinityModel]) -> None:
    """Registers a class of Flax module, for `fine.network: {plugin: NAME}`."""
    _check_is_class(name, module)
    register(AFFINITY_MODELS, name, module, module)


def register_loss(name: str, loss: Loss) -> None:
    """Registers a function, which `loss.name: NAME` puts in place of a training stage's loss."""
    register(LOSSES, name, loss, loss)


def register(registry: dict[str, T], name: str, entry: T, source: object) -> None:
    """Adds an entry. Nothing is reused that was made with other code than `source`'s."""
    if registry.get(name, entry) is not entry:
        jax.clear_caches()
    add_plugin_source(source)
    registry[name] = entry


def find_plugin(registry: dict[str, T], name: str, kind: str) -> T:
    """Returns the entry of that name. `kind` says what it is, for the message if there is none."""
    if name not in registry:
        advice = "name the file or module that registers it with --plugin, or import it first"
        raise InputError(f"no {kind} is registered as {name!r}; {advice}")
    return registry[name]


def _check_is_class(name: str, module: object) -> None:
    if not (isinstance(module, type) and dataclasses.is_dataclass(module)):
        advice = "its fields are set by `options` in the config"
        raise InputError(f"register {name!r} as a class of Flax module, not an instance; {advice}")
