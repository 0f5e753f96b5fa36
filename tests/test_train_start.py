"""What a run takes from the weights that it starts from."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest

from ovs_jax import InputError
from ovs_jax.models import import_resnet
from ovs_jax.training import checkpoints, provenance
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.start import starting_model
from ovs_jax.training.step import State, state_shapes
from ovs_jax.types import Model
from ovs_jax.weights.file import read_weights, write_weights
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


def test_resuming_goes_by_what_the_starting_weights_hold(donor, tmp_path):
    (original,) = donor["init.weights"]
    first, moved = (shutil.copy(original, tmp_path / name) for name in ("first.npz", "moved.npz"))

    def starting_from(*paths):
        return smoke(**{**donor, "init.weights": list(map(str, paths))})

    def resume(*paths):
        return provenance.resumed_provenance(tmp_path, None, starting_from(*paths)).weights

    account = provenance.new_provenance(None, starting_from(first))
    provenance.write_provenance(tmp_path, account, starting_from(first), step=0)
    assert resume(first) == resume(moved) == resume() == account.weights

    model = read_weights(first)
    write_weights(model._replace(variables=jax.tree.map(np.ones_like, model.variables)), first)
    with pytest.raises(InputError, match=r"other init\.weights \(.*first\.npz\)"):
        resume(first)
    first.unlink()
    assert resume(first) == account.weights


@pytest.mark.parametrize(
    ("name", "revision"),
    [("timm/resnet50.a1_in1k", "[0-9a-f]{40}"), ("timm/resnet50.a1_in1k@main", "main")],
)
def test_the_shipped_encoder_is_fetched_at_a_fixed_revision(monkeypatch, name, revision):
    def download(model, file, revision):
        raise OSError(f"asked {model} for {revision}")

    monkeypatch.setattr(import_resnet, "hf_hub_download", download)
    with pytest.raises(InputError, match=f"asked timm/resnet50.a1_in1k for {revision}$"):
        import_resnet.read_resnet(name)


def test_a_network_does_not_train_on_under_other_settings(donor):
    config = smoke(**donor, **{"pipeline.fine.network.base": "plain"})
    with pytest.raises(InputError, match=r"has pipeline\.fine\.network\.base=formula, not plain"):
        starting_model(config)
