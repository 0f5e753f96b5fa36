"""What a run takes from the weights that it starts from."""

import dataclasses

import jax
import numpy as np
import pytest

from ovs_jax import InputError
from ovs_jax.training import checkpoints
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.start import starting_model
from ovs_jax.training.step import State, state_shapes
from ovs_jax.types import Model
from ovs_jax.weights.file import write_weights
from ovs_jax.weights.workdir import open_checkpoints
from tests.support import ROOT

TINY_PWC = {"pyramid": [2] * 6, "decoder": [2], "context": [2] * 6, "search": 1, "normalize": True}


def smoke(**overrides):
    return load_train_config(ROOT / "configs/smoke.yaml", overrides)


def zero_state(config):
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state_shapes(config))


@pytest.fixture(scope="module")
def donor(tmp_path_factory):
    """The weights of the smoke run's U-Net, and of a tiny PWC-Net that normalises its features."""
    path = tmp_path_factory.mktemp("donor") / "donor.npz"
    config = smoke(**{"pipeline.fine.flow_network": TINY_PWC})
    write_weights(Model(config.pipeline, zero_state(config).variables), path)
    return {"init.weights": [str(path)], "pipeline.fine.flow_network": {}}


def test_a_network_that_is_not_trained_brings_its_settings_and_keeps_them(donor, tmp_path):
    asked = smoke(**donor)
    assert not asked.pipeline.fine.flow_network.normalize
    pipeline, _ = starting_model(asked)
    assert (pipeline.fine.flow_network.normalize, pipeline.fine.flow_network.search) == (True, 1)

    started = dataclasses.replace(asked, pipeline=pipeline)
    with open_checkpoints(tmp_path) as manager:
        state = State(np.int32(1), *zero_state(started)[1:])
        checkpoints.save(manager, state, started, scores=None)
        manager.wait_until_finished()
        _, resumed = checkpoints.restore(manager, 1, asked)
    assert resumed == started


def test_a_network_does_not_train_on_under_other_settings(donor):
    config = smoke(**donor, **{"pipeline.fine.network.base": "plain"})
    with pytest.raises(InputError, match=r"has pipeline\.fine\.network\.base=formula, not plain"):
        starting_model(config)
