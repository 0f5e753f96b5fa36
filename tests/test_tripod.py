"""A tripod holds its view, and keeps the scenery in its border."""

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.data.scenes import make_scene
from ovs_jax.motion.plate import Plate, add_frame
from ovs_jax.pipeline import plates
from ovs_jax.video.writer import write_rgb
from tests.support import SIZE, psnr

WORLD = make_scene(3, (260, 480), 1, shake=0, movers=0).frame(0)
LORRY = make_scene(7, (110, 150), 1).frame(0)[::-1]


def tripod(frames, **options):
    return ovs_jax.stabilize(frames, preset="fast", tripod=True, **options)


def window(world, x):
    return world[40 : 40 + SIZE[0], 80 + x : 80 + x + SIZE[1]]


def out_and_back(count):
    """A camera that looks 24 px left, rests, and looks 24 px right. Its mean view is at 0."""
    half = np.clip(44 - 4 * np.arange(count // 2), 0, 24)
    return np.concatenate([-half, half[::-1]])


def test_the_view_and_the_scenery_stay_while_a_lorry_passes_and_the_exposure_changes():
    xs = out_and_back(40)
    gains = np.linspace(1, 0.7, len(xs))
    frames = []
    for t, x in enumerate(xs):
        world = np.pad(WORLD, [(0, 0), (0, 300), (0, 0)])
        if t < 30:  # It starts in the strip that only the first frames see.
            world[105:215, 70 + 14 * t :][:, :150] = LORRY
        frames.append(cv2.convertScaleAbs(window(world, x), alpha=gains[t]))
    output = tripod(frames)
    scenery = window(WORLD, 0)

    sky = np.float32(scenery[:60, :, 1])
    drifts = [cv2.phaseCorrelate(sky, np.float32(frame[:60, :, 1]))[0] for frame in output]
    assert np.abs(drifts).max() < 0.15
    # No frame within the chained schedule's reach sees the far side of these strips.
    assert psnr(output[0, :, -24:], scenery[:, -24:]) > 35
    assert psnr(output[-1, :, :24], scenery[:, :24] * gains[-1]) > 35


def test_a_border_shows_scenery_that_was_last_seen_long_before(monkeypatch):
    monkeypatch.setattr(plates, "_FRAMES_AHEAD", 3)
    xs = np.concatenate([[-24] * 3, [-12], [0] * 20, [12], [24] * 3])
    output = tripod([window(WORLD, x) for x in xs])
    assert psnr(output[-1, :, :24], window(WORLD, 0)[:, :24]) > 35


def test_a_zoomed_tripod_fills_its_border_with_the_same_scenery():
    frames = np.stack([window(WORLD, x) for x in (-24, -12, 0, 12, 24)])
    output = tripod(frames, max_zoom=1.03)
    assert psnr(output[0, :, -16:], output[-1, :, -16:]) > 30


def test_each_shot_has_its_own_plate():
    first = np.stack([window(WORLD, x) for x in (-8, 0, 8)])
    second = np.ascontiguousarray(255 - first[:, ::-1])
    output = tripod(np.concatenate([first, second]))
    assert psnr(output[:3], first[[1] * 3]) > 40
    assert psnr(output[3:], second[[1] * 3]) > 40


def test_a_subsampled_video_is_filled_and_its_progress_adds_up(tmp_path):
    write_rgb(np.stack([window(WORLD, x) for x in (-20, -10, 0, 10, 20)]), tmp_path / "in.mp4")
    work = []
    summary = ovs_jax.stabilize_video(
        tmp_path / "in.mp4",
        tmp_path / "out.mp4",
        preset="fast",
        tripod=True,
        progress=lambda done, _: work.append(done),
    )
    assert sum(work) == pytest.approx(5)
    assert summary.synthesized > 0.03
    assert summary.unseen < 0.001


def test_a_plate_takes_what_stands_still_for_longest():
    scenery = np.float32(window(WORLD, 0) / 255)
    parked = scenery.copy()
    parked[40:150, 60:210] = LORRY / 255
    depth = np.full(SIZE, 20, np.float32)
    plate, shown = Plate.empty(parked), []
    for picture in [parked] * 3 + [scenery] * 5 + [parked] * 3:
        plate, _ = add_frame(plate, picture, depth)
        shown.append(psnr(255 * plate.image, 255 * scenery) > 35)
    assert shown == [False] * 6 + [True] * 5
