"""The variables that each network needs: new ones, and a check of loaded ones."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.models.fusion import CUES, FusionNet
from ovs_jax.models.mesh_refiner import MeshRefiner
from ovs_jax.models.pwc import PWCNet
from ovs_jax.models.smoother import Smoother
from ovs_jax.models.unet import CONTEXT, INPUTS, AffinityUNet
from ovs_jax.stabilizers import LEARNED
from ovs_jax.types import Variables


def initialize(name: str, sizes: Any, key: jax.Array) -> Variables:
    """Untrained variables for the network of the stage `name`."""
    if name == "flow":
        return dict(PWCNet(sizes).init(key, *jnp.zeros((2, 1, 64, 64, 3))))
    if name == "coarse":
        return dict(
            MeshRefiner(sizes).init(key, jnp.zeros((1, 2)), jnp.zeros((1, 1, 2)), jnp.ones(1, bool))
        )
    if name in LEARNED:
        return dict(Smoother(sizes, len(LEARNED[name].TAPS)).init(key, jnp.zeros((2, 4, 4, 2))))
    if name == "fusion":
        return dict(FusionNet(sizes).init(key, jnp.zeros((1, CUES)), jnp.zeros(1)))
    return dict(
        AffinityUNet(sizes).init(key, jnp.zeros((1, 64, 64, INPUTS + CONTEXT * sizes.context)))
    )


def check_variables(name: str, sizes: Any, variables: Variables, origin: object) -> None:
    """Refuse variables that do not fit the network, or that are not finite."""
    expected = jax.eval_shape(partial(initialize, name, sizes), jax.random.key(0))
    if jax.tree.map(np.shape, expected) != jax.tree.map(np.shape, variables):
        raise InputError(f"{origin}: does not fit the {name} network's configured size")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(variables)):
        raise InputError(f"{origin}: the {name} network holds NaN or infinity")
