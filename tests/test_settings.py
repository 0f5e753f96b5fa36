import pytest

from ovs_jax.cli.train import parse_overrides
from ovs_jax.config import Config, FineConfig
from ovs_jax.errors import InputError
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.optimizer import learning_rate_schedule
from ovs_jax.weights.load import load_model
from tests.support import ROOT

SMOKE = ROOT / "configs/smoke.yaml"


def test_the_default_preset_is_trained_and_fast_has_no_network():
    assert set(load_model().variables) == set(load_model("best").variables) == {"fine", "fusion"}
    assert load_model("fast") == (Config(fine=FineConfig(halved=True)), {})


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.yaml")), ids=lambda path: path.stem)
def test_every_config_loads(path):
    assert load_train_config(path).total_steps > 0


def test_the_flow_recipe_has_what_training_from_nothing_needs():
    flow = load_train_config(ROOT / "configs/paper_flow.yaml")
    assert flow.pipeline.fine.flow_network.normalize
    assert flow.optimizer.warmup
    assert flow.optimizer.clip


def test_the_papers_recipe():
    fine = load_train_config(ROOT / "configs/table6/edges2_mask1.5.yaml")
    assert (fine.epochs, load_train_config(ROOT / "configs/paper_coarse.yaml").epochs) == (200, 50)
    assert (fine.loss.edges, fine.loss.mask, fine.optimizer.betas) == (2, 1.5, (0.9, 0.99))
    assert fine.data.crop == (480, 640)
    assert fine.pipeline.canvas.pad == 80
    assert fine.pipeline.synthesis.rounds == 10
    epoch = fine.pairs_per_epoch // fine.batch
    steps = (0, 30 * epoch - 1, 30 * epoch, 60 * epoch)
    rates = [float(learning_rate_schedule(fine)(step)) for step in steps]
    assert rates == pytest.approx([2e-4, 2e-4, 1e-4, 5e-5])


def test_the_rate_rises_linearly_through_the_warm_up():
    schedule = learning_rate_schedule(load_train_config(SMOKE, {"optimizer.warmup": 3}))
    rates = [float(schedule(step)) for step in range(5)]
    assert rates == pytest.approx([5e-4, 1e-3, 1.5e-3, 2e-3, 2e-3])


def test_settings_under_their_earlier_names_still_count(tmp_path):
    (tmp_path / "c.yaml").write_text(f"extends: {SMOKE}\nepoch: 7\ndata: {{memory: 5}}")
    config = load_train_config(tmp_path / "c.yaml", {"optimizer.slow": ["a"], "data.drawn": 2})
    assert (config.pairs_per_epoch, config.data.replay_size) == (7, 5)
    assert (config.optimizer.low_lr_layers, config.data.outputs_per_step) == (("a",), 2)


def test_any_value_can_be_overridden():
    words = [
        "optimizer.learning_rate=2e-4",
        "--pipeline.fine.network.blocks",
        "[2]",
        "--remat=true",
        "init.weights=[a,b]",
    ]
    config = load_train_config(SMOKE, parse_overrides(words))
    assert config.optimizer.learning_rate == 2e-4
    assert config.pipeline.fine.network.blocks == (2,)
    assert config.remat is True
    assert (config.init.weights, config.pipeline.fine.network.width) == (("a", "b"), 4)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("optimizer.lerning_rate=1", "did you mean 'optimizer.learning_rate'"),
        ("learning_rate=1", "did you mean 'optimizer.learning_rate'"),
        ("batch=2.5", "whole number"),
        ("batch=0", "at least 1"),
        ("stage=fin", "one of flow, coarse, fine"),
        ("stage=flow", "nothing to train"),
        ("data.crop=[64]", "list of 2"),
        ("batch", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_named(word, message):
    with pytest.raises(InputError, match=message):
        load_train_config(SMOKE, parse_overrides([word]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = SMOKE.read_text().replace("2.0e-3", "2e-3").replace("\n", "\r\n")
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert load_train_config(tmp_path / "c.yaml") == load_train_config(SMOKE)


def test_a_misspelt_key_in_a_file_suggests_the_right_one(tmp_path):
    (tmp_path / "c.yaml").write_text("data: {crp: [64, 64]}")
    with pytest.raises(InputError, match=r"did you mean 'data\.crop'"):
        load_train_config(tmp_path / "c.yaml")
