import shutil
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest

from ovs_jax.data.builders import VideoFolder, prepare
from ovs_jax.data.config import DataConfig
from ovs_jax.data.layers import layered_pair
from ovs_jax.data.pairs import Pair, draw_pair
from ovs_jax.runtime.storage import as_path
from ovs_jax.training import batches
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.stages import pair_samples
from ovs_jax.video.writer import write_rgb
from tests.bucket import serve_buckets
from tests.support import ROOT, identity_warps, still_example


def clip_names(runs):
    return {runs[index]["clip"].decode() for index in range(len(runs))}


def test_deepstab_gives_50_unstable_clips_to_training_and_10_to_validation(shaky, tmp_path):
    write_rgb(np.ascontiguousarray(shaky[:2, :32, :32]), tmp_path / "clip.avi")
    for kind in ("stable", "unstable"):
        (tmp_path / "set/DeepStab" / kind).mkdir(parents=True)
        for number in range(1, 62):
            shutil.copy(tmp_path / "clip.avi", tmp_path / f"set/DeepStab/{kind}/{number}.avi")
    splits = prepare(tmp_path / "set", DataConfig())
    open_files = len(list(Path("/dev/fd").iterdir()))
    assert clip_names(splits["train"]) == {
        f"DeepStab/unstable/{number}.avi" for number in range(1, 51)
    }
    assert clip_names(splits["validation"]) == {
        f"DeepStab/unstable/{number}.avi" for number in range(51, 61)
    }
    assert len(list(Path("/dev/fd").iterdir())) < open_files + 10  # Not one for each clip.


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_another_host_copies_a_prepared_set_from_a_bucket(
    four_clips, tmp_path, monkeypatch, is_cut_short
):
    shutil.copytree(four_clips, tmp_path / "name/clips")
    serve_buckets(tmp_path, monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    arguments = (as_path("gs://name/clips"), DataConfig(cache_dir="gs://name/cache"))
    first = prepare(*arguments)["train"]
    if is_cut_short:
        shutil.copytree(tmp_path / "first", tmp_path / "second")
        for name in ("dataset_info.json", "*train_000001*"):
            next((tmp_path / "second").rglob(name)).unlink()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
    monkeypatch.delattr(VideoFolder, "_encode_clip")
    second = prepare(*arguments)["train"]
    assert [list(one["frames"]) for one in first] == [list(one["frames"]) for one in second]
    assert len(second) == 6


def test_a_folder_skips_an_unreadable_clip_scales_small_ones_up_and_notices_changes(
    four_clips, tmp_path, caplog
):
    folder = shutil.copytree(four_clips, tmp_path / "clips")
    (folder / "broken.mp4").write_text("not a video")
    splits = prepare(folder, DataConfig())
    assert "skipping" in caplog.text
    assert "broken.mp4" in caplog.text
    assert (clip_names(splits["train"]), clip_names(splits["validation"])) == (
        {"0.mp4", "1.mp4", "2.mp4"},
        {"3.mp4"},
    )
    first, again, other = (
        draw_pair(splits["train"], number, (0, 0), DataConfig(), 80) for number in (3, 3, 4)
    )
    assert first.reference.shape == first.neighbor.shape == (640, 800, 3)
    assert np.array_equal(first.reference, again.reference)
    assert not np.array_equal(first.reference, other.reference)
    (folder / "0.mp4").unlink()
    assert clip_names(prepare(folder, DataConfig())["train"]) == {"1.mp4", "2.mp4"}


def test_each_host_reads_only_its_share(monkeypatch):
    config, read = load_train_config(ROOT / "configs/smoke.yaml", {"accumulate": 2}), []
    monkeypatch.setattr(
        pair_samples,
        "draw_pair",
        lambda runs, number, *rest: read.append(number) or draw_pair(runs, number, *rest),
    )
    monkeypatch.setattr("jax.process_count", lambda: 2)
    monkeypatch.setattr("jax.process_index", lambda: 1)
    (batch,) = batches.batches((), config, range(3, 4))
    assert (sorted(read), batch.truth.shape) == ([26, 27, 30, 31], (1, 2, 2, 128, 160, 3))


def test_worker_processes_make_the_same_batches_as_threads(four_clips):
    configs = [
        load_train_config(ROOT / "configs/smoke.yaml", {"batch": 2, "data.workers": count})
        for count in (0, 1)
    ]
    runs = batches.open_splits(four_clips, configs[0])["train"]
    by_threads, by_workers = (
        list(batches.batches(runs, config, range(1, 3))) for config in configs
    )
    jax.tree.map(np.testing.assert_array_equal, by_threads, by_workers)


def test_replay_takes_recent_batches_and_repeats_itself_on_resuming():
    config = load_train_config(
        ROOT / "configs/smoke.yaml", {"data.reuse": 4, "data.replay_size": 3}
    )
    whole = list(batches.replay(iter, range(40), config))
    assert whole[::4] == list(range(10))
    assert {step // 4 - number for step, number in enumerate(whole)} == {0, 1, 2}
    assert list(batches.replay(iter, range(22, 40), config)) == whole[22:]


def test_a_layered_pairs_flow_explains_it_better_than_any_nearby_flow(shaky):
    errors = np.zeros(5)
    for seed in range(20):
        first, second, flow = layered_pair(shaky[:2], (96, 128), np.random.default_rng(seed))
        for index, offset in enumerate([(0, 0), (0.4, 0), (-0.4, 0), (0, 0.4), (0, -0.4)]):
            points = identity_warps(1, (96, 128))[0] + flow + np.float32(offset)
            difference = cv2.remap(np.float32(second), points, None, cv2.INTER_CUBIC) - first
            errors[index] += np.abs(difference[16:-16, 16:-16]).mean()
    assert errors[0] < 0.97 * errors[1:].min()


def test_shift_moves_the_neighbours_crop_by_up_to_that_many_pixels():
    rows, columns = np.indices((128, 128), np.uint8)
    examples = still_example(np.dstack([rows, columns, columns]))
    config = DataConfig(crop=(64, 64), shift=5)
    pairs = [draw_pair(examples, number, (0, 0), config, pad=8) for number in range(60)]
    moves = [np.int16(neighbor) - reference for reference, neighbor in pairs]
    assert np.ptp(moves, axis=(1, 2)).max() == 0
    assert (np.min(moves), np.max(moves)) == (-5, 5)


def test_layers_put_motion_into_a_still_clip_but_not_into_its_validation(shaky):
    harder = {"data.layers": 1, "data.shift": 8, "data.ragged": 1, "batch": 2}
    config = load_train_config(ROOT / "configs/smoke.yaml", harder)
    examples = still_example(shaky[0])
    (filmed,) = batches.batches(examples, config, range(1), validation=True)
    np.testing.assert_array_equal(filmed.truth[..., 32:-32, 32:-32, :], filmed.neighbor)
    assert filmed.seen.all()
    layered = DataConfig(crop=(64, 64), layers=1)
    reference, neighbor = draw_pair(examples, 0, (0, 0), layered, pad=0)
    assert np.abs(np.int16(reference) - neighbor).mean() > 1


def test_what_a_ragged_mask_hides_reaches_no_input(shaky):
    config = load_train_config(ROOT / "configs/smoke.yaml", {"data.ragged": 1})
    canvas = pair_samples.training_canvas(config)
    sample = pair_samples.draw_pair_sample(still_example(shaky[0]), 0, (0, 0), config)
    assert 0.5 < sample.seen.mean() < 0.98
    is_seen = np.pad(sample.seen, [(0, 0), (32, 32), (32, 32)])[..., None]
    np.testing.assert_array_equal(pair_samples.padded_masks(sample, canvas), is_seen)

    blanked = Pair(*(sample.truth * is_seen))
    again = pair_samples.make_pair_sample(blanked, canvas, config.pipeline, sample.seen)
    jax.tree.map(np.testing.assert_array_equal, again._replace(truth=sample.truth), sample)
