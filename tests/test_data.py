import shutil

import numpy as np

from ovs_jax.data.builders import prepare
from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import draw_pair
from ovs_jax.training import batches
from ovs_jax.training.config import load_train_config
from ovs_jax.video.writer import write_rgb
from tests.support import ROOT


def clip_names(runs):
    return {runs[index]["clip"].decode() for index in range(len(runs))}


def test_deepstab_gives_50_unstable_clips_to_training_and_10_to_validation(shaky, tmp_path):
    write_rgb(np.ascontiguousarray(shaky[:2, :32, :32]), tmp_path / "clip.avi")
    for kind in ("stable", "unstable"):
        (tmp_path / "set/DeepStab" / kind).mkdir(parents=True)
        for number in range(1, 62):
            shutil.copy(tmp_path / "clip.avi", tmp_path / f"set/DeepStab/{kind}/{number}.avi")
    splits = prepare(tmp_path / "set", DataConfig())
    assert clip_names(splits["train"]) == {f"DeepStab/unstable/{number}.avi" for number in range(1, 51)}
    assert clip_names(splits["validation"]) == {f"DeepStab/unstable/{number}.avi" for number in range(51, 61)}


def test_a_folder_skips_an_unreadable_clip_scales_small_ones_up_and_notices_changes(four_clips, tmp_path, caplog):
    folder = shutil.copytree(four_clips, tmp_path / "clips")
    (folder / "broken.mp4").write_text("not a video")
    splits = prepare(folder, DataConfig())
    assert "skipping" in caplog.text
    assert "broken.mp4" in caplog.text
    assert (clip_names(splits["train"]), clip_names(splits["validation"])) == ({"0.mp4", "1.mp4", "2.mp4"}, {"3.mp4"})
    first, again, other = (draw_pair(splits["train"], number, (0, 0), DataConfig(), 80) for number in (3, 3, 4))
    assert first.reference.shape == first.neighbor.shape == (640, 800, 3)
    assert np.array_equal(first.reference, again.reference)
    assert not np.array_equal(first.reference, other.reference)
    (folder / "0.mp4").unlink()
    assert clip_names(prepare(folder, DataConfig())["train"]) == {"1.mp4", "2.mp4"}


def test_each_host_reads_only_its_share(monkeypatch):
    config, read = load_train_config(ROOT / "configs/smoke.yaml", {"accumulate": 2}), []
    monkeypatch.setattr(
        batches, "draw_pair", lambda runs, number, *rest: read.append(number) or draw_pair(runs, number, *rest)
    )
    monkeypatch.setattr("jax.process_count", lambda: 2)
    monkeypatch.setattr("jax.process_index", lambda: 1)
    (batch,) = batches.batches((), config, [3])
    assert (sorted(read), batch.truth.shape) == ([26, 27, 30, 31], (1, 2, 2, 128, 160, 3))
