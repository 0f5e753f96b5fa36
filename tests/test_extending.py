"""Runs docs/extending.md as it is written, and checks what goes wrong without a plugin."""

import json
import re
import shlex
import sys

import flax.linen as nn
import numpy as np
import pytest

import ovs_jax
from ovs_jax import plugins
from ovs_jax.cli import evaluate, main, train
from ovs_jax.config import Config, FineConfig, PluginConfig
from ovs_jax.runtime import source
from ovs_jax.stabilizers import STABILIZERS
from ovs_jax.types import Model
from ovs_jax.weights.file import write_weights
from ovs_jax.weights.load import load_model
from ovs_jax.weights.networks import check_variables, networks
from tests.support import ROOT, shake

PROGRAMS = {"train.py": train.main, "evaluate.py": evaluate.main, "ovs-jax": main.main}


@pytest.fixture(autouse=True)
def private_registries(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(source, "_plugin_digests", set())
    registries = (plugins.FLOW_NETWORKS, plugins.AFFINITY_MODELS, plugins.LOSSES, STABILIZERS)
    copies = [dict(registry) for registry in registries]
    yield
    sys.modules.pop("my_parts", None)
    for registry, copy in zip(registries, copies, strict=True):
        registry.clear()
        registry.update(copy)


def code_block(language):
    page = (ROOT / "docs/extending.md").read_text()
    (block,) = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    return block


def test_the_documented_parts_train_export_and_evaluate(tmp_path, video, shaky, capsys):
    (tmp_path / "my_parts.py").write_text(code_block("python"))
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    digest_before = source.source_digest()
    for line in code_block("sh").replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line.removeprefix("python ").replace("CLIP", str(video)))
        assert PROGRAMS[program](arguments) == 0, capsys.readouterr()
    assert "roughness" in capsys.readouterr().out
    assert source.source_digest() != digest_before

    config, variables = load_model(weights="fine.npz")
    assert config.fine.flow_network == PluginConfig("tiny_flow", (("width", 8),))
    assert variables["flow"]["params"]["Conv_1"]["kernel"].shape == (3, 3, 8, 2)
    assert np.any(variables["flow"]["params"]["Conv_1"]["kernel"])
    assert np.any(variables["fine"]["params"]["Dense_0"]["kernel"])
    assert np.any(variables["fine"]["batch_stats"]["BatchNorm_0"]["mean"])
    assert np.any(load_model(weights="filter.npz").variables["filter"]["params"]["logits"])
    assert shake(ovs_jax.stabilize(shaky[:12], weights="filter.npz")) < 0.3 * shake(shaky[:12])
    results = json.dumps(json.loads((tmp_path / "results/results.json").read_text()))
    assert "filter+OVS*" in results
    assert "fine.npz" in results


def test_weights_never_import_the_plugin_that_they_name(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    config = Config(fine=FineConfig(flow_network=PluginConfig("trap")))
    write_weights(Model(config, {"flow": {"params": {"kernel": np.ones(1)}}}), tmp_path / "w.npz")
    with pytest.raises(ovs_jax.InputError, match=r"no flow network is registered.*--plugin"):
        load_model(weights="w.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--plugin missing.py", "no such file"),
        ("--plugin missing_module", "there is no module"),
        ("--plugin ../folder", "a .py file"),
        ("--plugin json.py", "rename the file"),
        ("loss.name=nothing", "no loss is registered"),
        ("pipeline.fine.network.plugin=nothing", "no affinity model is registered"),
        (
            "--plugin my_parts.py pipeline.fine.network.plugin=tiny_affinities "
            "pipeline.fine.network.options.depth=3",
            "do not fit it",
        ),
    ],
)
def test_a_wrong_plugin_gets_one_line(tmp_path, capsys, arguments, message):
    (tmp_path / "my_parts.py").write_text(code_block("python"))
    (tmp_path / "json.py").touch()
    common = ["--config", str(ROOT / "configs/smoke.yaml"), "--workdir", "run"]
    assert train.main([*common, *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


class Transposed(nn.Module):
    @nn.compact
    def __call__(self, first, second):
        return nn.Dense(2)(first).transpose(0, 3, 1, 2)


class Normalized(nn.Module):
    @nn.compact
    def __call__(self, first, second):
        return nn.BatchNorm(use_running_average=False)(first)[..., :2]


@pytest.mark.parametrize(
    ("setting", "module", "message"),
    [
        ("flow_network", Transposed, r"must return \(N, H, W, 2\).*\(1, 2, 64, 64\)"),
        ("flow_network", Normalized, "parameters only, not batch_stats"),
        ("network", Transposed, r"must return a tuple of \(N, H, W, taps\)"),
    ],
)
def test_a_network_that_breaks_its_protocol_is_refused(setting, module, message):
    ovs_jax.register_flow_network("mine", module)
    ovs_jax.register_affinity_model("mine", module)
    config = Config(fine=FineConfig(**{setting: PluginConfig("mine")}))
    (network,) = networks(config).values()
    with pytest.raises(ovs_jax.InputError, match=message):
        check_variables("mine", network, {}, "nowhere")


def test_an_instance_cannot_be_registered_for_its_class():
    with pytest.raises(ovs_jax.InputError, match="not an instance"):
        ovs_jax.register_flow_network("mine", Transposed())


def test_a_setting_of_none_switches_a_network_off():
    config, variables = load_model("standard", settings={"fine.network": None})
    assert config.fine.network is None
    assert set(variables) == {"fusion"}
