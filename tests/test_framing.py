"""Black bars that come and go, and light that flickers."""

import numpy as np
import pytest

import ovs_jax
from ovs_jax.api.frame_arrays import as_clip
from ovs_jax.motion.banding import is_banded, suspected_axis
from ovs_jax.pipeline.bars import Bars
from ovs_jax.pipeline.framing import find_framing
from tests.support import shake

PILLARS, NONE = Bars(0, 0, 40, 40), Bars()


def with_pillars(frames, part):
    frames = frames.copy()
    frames[part, :, :40] = frames[part, :, -40:] = 0
    return frames


def bars_of_each(frames):
    clip = as_clip(frames, 30)
    framing = find_framing(clip)
    return [framing(index, frame) for index, frame in enumerate(clip.frames())]


def test_bars_that_come_and_go_split_the_clip(shaky):
    frames = with_pillars(shaky[:30], np.s_[10:20])
    assert bars_of_each(frames) == [NONE] * 10 + [PILLARS] * 10 + [NONE] * 10
    assert bars_of_each(with_pillars(shaky[:30], np.s_[:10])) == [PILLARS] * 10 + [NONE] * 20


def test_fades_dark_scenes_and_subtitles_split_nothing(shaky):
    brightness = np.abs(np.linspace(-1, 2, 30)).clip(0.2, 1.2)
    faded = np.uint8(shaky[:30] * brightness[:, None, None, None] / 1.2)
    faded[:3] = faded[15:18] = 0
    assert set(bars_of_each(faded)) == {NONE}
    assert set(bars_of_each(with_pillars(faded, np.s_[:]))) == {PILLARS}
    night_sky = shaky[:30].copy()
    night_sky[10:, :50] = 0
    assert set(bars_of_each(night_sky)) == {NONE}
    subtitled = with_pillars(shaky[:30], np.s_[:])
    subtitled[10:20, 60:120, 10:30] = 255
    assert set(bars_of_each(subtitled)) == {PILLARS._replace(left=10)}


def test_each_part_is_steadied_as_it_would_be_alone_and_its_warps_are_kept(shaky, tmp_path):
    frames = with_pillars(shaky[:24], np.s_[12:])
    steady = ovs_jax.stabilize(frames, preset="fast")
    np.testing.assert_array_equal(steady[:12], ovs_jax.stabilize(frames[:12], preset="fast"))
    assert not steady[12:, :, np.r_[:40, 280:320]].any()
    assert shake(steady[12:, :, 40:280]) < 0.2 * shake(frames[12:, :, 40:280])

    ovs_jax.find_warps(frames, preset="fast").save(tmp_path / "warps.npz")
    warps = ovs_jax.load_warps(tmp_path / "warps.npz")
    assert (warps.bars_at(11), warps.bars_at(12)) == (NONE, PILLARS)
    np.testing.assert_array_equal(warps.maps(20)[0, :40, 0], np.arange(40))
    np.testing.assert_array_equal(ovs_jax.render(frames, warps, preset="fast"), steady)


@pytest.mark.parametrize(("axis", "period", "speed"), [(1, 6, 2.1), (2, 5, 1.0), (1, 4, 0)])
def test_a_flickering_lamps_bands_do_not_move_the_camera(shaky, axis, period, speed):
    frames = shaky[:24]
    places = np.indices(frames.shape[:3])
    light = 0.8 + 0.2 * np.sin(places[axis] / period + places[0] * speed)
    banded = np.uint8(frames * light[..., None])
    wanted = ovs_jax.find_warps(frames, preset="fast").meshes
    found = ovs_jax.find_warps(banded, preset="fast").meshes
    assert np.diff(found - wanted, 2, 0).std() < 0.06 * np.diff(wanted, 2, 0).std()


def test_blinds_are_not_taken_for_bands(shaky):
    blinds = np.uint8(shaky[0].mean(-1) * (0.8 + 0.2 * np.sin(np.arange(180) / 4))[:, None])
    lowered = np.float64([[1, 0, 0], [0, 1, 3], [0, 0, 1]])
    assert (suspected_axis(blinds), suspected_axis(shaky[0, ..., 1])) == (0, None)
    assert not is_banded(blinds, np.roll(blinds, 3, 0), lowered, axis=0)
