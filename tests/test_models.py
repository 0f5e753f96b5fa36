"""The networks' sizes, and the importers' layouts."""

import math

import jax
import numpy as np
import optax
import pytest

from ovs_jax.config import CoarseConfig, Config, FineConfig, PWCConfig, RefinerConfig, UNetConfig
from ovs_jax.models.import_pwc import convert_pwc
from ovs_jax.models.import_resnet import convert_resnet, widen_stem
from ovs_jax.models.resnet import ResNet
from ovs_jax.models.unet import AffinityUNet
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.optimizer import make_optimizer
from ovs_jax.types import Model
from ovs_jax.weights.file import read_weights, write_weights
from ovs_jax.weights.networks import check_variables, networks

PAPER = Config(
    coarse=CoarseConfig(network=RefinerConfig()),
    fine=FineConfig(flow_network=PWCConfig(), network=UNetConfig()),
)


def shapes(name, config=PAPER):
    return jax.eval_shape(networks(config)[name].initialize, jax.random.key(0))


def count(tree):
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))


def official_pwc_layout():
    """The official checkpoint's keys and shapes, from the architecture's description."""
    layers, inputs = {}, 3
    for level, width in enumerate((16, 32, 64, 96, 128, 196), 1):
        for suffix in ("aa", "a", "b") if level == 6 else ("a", "aa", "b"):
            layers[f"conv{level}{suffix}.0"], inputs = (width, inputs, 3, 3), width
    for level, inputs in ((6, 81), (5, 81 + 132), (4, 81 + 100), (3, 81 + 68), (2, 81 + 36)):
        for index, width in enumerate((128, 128, 96, 64, 32)):
            layers[f"conv{level}_{index}.0"] = (width, inputs, 3, 3)
            inputs += width
        layers[f"predict_flow{level}"], layers[f"deconv{level}"] = (2, inputs, 3, 3), (2, 2, 4, 4)
        if level > 2:
            layers[f"upfeat{level}"] = (inputs, 2, 4, 4)
    for index, width in enumerate((128, 128, 128, 96, 64, 32, 2), 1):
        layers[f"dc_conv{index}" + ".0" * (index < 7)], inputs = (width, inputs, 3, 3), width
    biases = {
        f"{name}.bias": (2 if name.startswith("upfeat") else shape[0],)
        for name, shape in layers.items()
    }
    return {**{f"{name}.weight": shape for name, shape in layers.items()}, **biases}


def test_the_papers_networks_have_their_published_sizes():
    assert round(count(shapes("flow")) / 1e6, 2) == 9.37
    assert 45_000 < count(shapes("coarse")) < 55_000
    unet = shapes("fine")["params"]
    assert (
        count(unet["encoder"]) == 23_508_032 + 12 * 7 * 7 * 64
    )  # ResNet-50 without its classifier, plus 12 inputs.
    assert [len(unet[f"decoder{level}"]) for level in (1, 2, 3, 4)] == [3] * 4
    assert (unet["affinity"]["bias"].shape, unet["refined_flow"]["bias"].shape) == ((81,), (2,))


def test_the_official_pwc_layout_imports_whole():
    rng = np.random.default_rng(0)
    state = {
        f"module.{key}": rng.random(shape, np.float32)
        for key, shape in official_pwc_layout().items()
    }
    variables = convert_pwc(state)
    check_variables("flow", networks(PAPER)["flow"], variables, "the checkpoint")
    assert (
        variables["params"]["conv2a"]["kernel"][0, 2, 5, 7]
        == state["module.conv2a.0.weight"][7, 5, 0, 2]
    )


def test_timms_resnet_layout_imports_and_the_wider_stem_sees_the_same():
    rng, state = np.random.default_rng(0), {"fc.weight": np.zeros((5, 32))}
    convs = {
        "conv1": (4, 3, 7),
        "layer1.0.conv1": (4, 4, 1),
        "layer1.0.conv2": (4, 4, 3),
        "layer1.0.conv3": (16, 4, 1),
        "layer1.0.downsample.0": (16, 4, 1),
    }
    for name, (outputs, inputs, side) in convs.items():
        norm = name.replace("conv", "bn").replace("sample.0", "sample.1")
        state[f"{name}.weight"], state[f"{norm}.num_batches_tracked"] = (
            rng.normal(size=(outputs, inputs, side, side)),
            np.array(3),
        )
        state.update(
            {
                f"{norm}.{kind}": rng.random(outputs) + 0.1
                for kind in ("weight", "bias", "running_mean", "running_var")
            }
        )
    variables, image, apply = (
        convert_resnet(state),
        rng.random((1, 16, 16, 3)),
        jax.jit(ResNet(4, (1,)).apply),
    )
    wide = np.concatenate([image, image, rng.random((1, 16, 16, 9))], -1)
    np.testing.assert_allclose(
        apply(widen_stem(variables), wide)[0], apply(variables, image)[0], rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_unet_takes_any_size_and_answers_in_float32(dtype):
    outputs = jax.eval_shape(
        AffinityUNet(UNetConfig(), dtype).apply,
        shapes("fine"),
        np.zeros((2, 69, 103, 15), np.float32),
    )
    assert [(each.shape, each.dtype) for each in outputs] == [
        ((2, 69, 103, 81), np.float32),
        ((2, 69, 103, 2), np.float32),
    ]


def test_a_frozen_encoder_is_left_out_of_its_file_and_out_of_the_optimiser(tmp_path, monkeypatch):
    sizes = UNetConfig(4, (1,), (4,), frozen_encoder="some/resnet")
    config, rng = Config(fine=FineConfig(network=sizes)), np.random.default_rng(0)
    variables = {
        "fine": jax.tree.map(
            lambda leaf: np.float32(np.float16(rng.random(leaf.shape))), shapes("fine", config)
        )
    }
    write_weights(Model(config, variables), tmp_path / "weights.npz", half=True)
    with np.load(tmp_path / "weights.npz") as file:
        assert {key.split("/")[3] for key in file if "/encoder/" in key} == {"stem"}
    encoder = {kind: {**tree["encoder"], "stem": None} for kind, tree in variables["fine"].items()}
    monkeypatch.setattr("ovs_jax.models.read_resnet", {"some/resnet": encoder}.get)
    jax.tree.map(
        np.testing.assert_array_equal, read_weights(tmp_path / "weights.npz").variables, variables
    )

    params = variables["fine"]["params"]
    optimizer = make_optimizer("fine", params, TrainConfig(pipeline=config))
    state = optimizer.init(params)
    updates, _ = jax.jit(optimizer.update)(params, state, params)
    assert optax.tree.norm(updates["encoder"]["stem"]) > 0
    assert optax.tree.norm(updates["encoder"]["layer1.0"]) == 0
    assert not jax.tree.leaves(optax.tree.get(state, "mu")["encoder"]["layer1.0"])
