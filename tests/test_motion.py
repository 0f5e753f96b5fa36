import cv2
import numpy as np
import pytest

from ovs_jax.api.frame_arrays import as_clip
from ovs_jax.config import Config
from ovs_jax.data.scenes import make_scene
from ovs_jax.geometry import Canvas
from ovs_jax.motion import homographies
from ovs_jax.motion.measure import extract_features, sparse_motion
from ovs_jax.pipeline.analyze import find_motion
from ovs_jax.weights.load import load_model
from tests.support import SIZE, identity_warps, psnr

CANVAS = Canvas.fit(*SIZE, Config().canvas)


def motion_between(first, second):
    reference, neighbor = (extract_features(frame, CANVAS, Config()) for frame in (first, second))
    return sparse_motion(reference, neighbor, Config())


def test_a_scenes_flow_and_border_are_exact():
    scene = make_scene(2, SIZE, 4, pan=(2, 0), rolling_shutter=0.5, movers=0, parallax=0)
    maps = identity_warps(1)[0] + scene.flow(0, 3) + 30
    carried = cv2.remap(scene.frame(3, 30), maps, None, cv2.INTER_CUBIC)
    assert psnr(carried, scene.frame(0)) > 36
    assert psnr(scene.frame(1, 30)[30:-30, 30:-30], scene.frame(1)) > 60


def test_a_scene_has_parallax_and_follows_its_seed():
    scene = make_scene(2, SIZE, 2, shake=0, pan=(4, 0), parallax=0.5, movers=0)
    speeds = np.unique(scene.flow(0, 1)[..., 0].round(2))
    np.testing.assert_allclose(speeds, [-6, -4.8, -4], atol=1e-5)
    np.testing.assert_array_equal(make_scene(5, SIZE, 2).frames(), make_scene(5, SIZE, 2).frames())
    assert psnr(make_scene(5, SIZE, 1).frames(), make_scene(6, SIZE, 1).frames()) < 20


def test_two_planes_get_a_homography_each():
    points = np.float32(np.random.default_rng(0).random((200, 2)) * SIZE[::-1])
    near = points[:, 1] > 125
    targets = points + np.float32(np.where(near[:, None], (9, 1), (2, 1)))
    similarity = homographies.fit_similarity(points, targets, SIZE)[0]
    matches = homographies.fit_planes(points, targets, similarity, SIZE, 2, 256)
    np.testing.assert_array_equal(matches.membership[:200, 1], near)
    probe = np.array([[160.0, 150]])
    moved = [homographies.transform(matrix, probe)[0] - probe[0] for matrix in matches.homographies]
    np.testing.assert_allclose(moved, [(2, 1), (9, 1)], atol=0.1)


@pytest.mark.parametrize(
    "change",
    [lambda frame: frame, lambda frame: cv2.add(frame, (80,) * 3), lambda frame: frame // 3],
)
def test_a_whip_is_followed_through_a_flash_or_a_fade(change):
    first, second = make_scene(1, SIZE, 2, shake=0, pan=(70, 0), parallax=0, movers=0).frames()
    seen = motion_between(first, change(second))
    assert seen.connected
    np.testing.assert_allclose(seen.similarity[:2] @ (160, 90, 1), (90, 90), atol=0.3)


def test_motion_blur_is_not_a_cut():
    first, second = make_scene(1, SIZE, 2, shake=0, pan=(0, 12), parallax=0, movers=0).frames()
    seen = motion_between(first, cv2.blur(second, (1, 13)))
    assert seen.connected
    assert abs(seen.similarity[1] @ (160, 90, 1) - 78) < 7


def test_a_cut_is_found(shaky):
    other_scene = np.ascontiguousarray(make_scene(9, SIZE, 1).frame(0)[::-1])
    assert not motion_between(shaky[0], other_scene).connected


def test_the_fine_stage_beats_the_coarse_one_under_parallax_inside_the_frame_and_out():
    scene = make_scene(4, SIZE, 4, pan=(5, 0), parallax=1, movers=0)
    clip, errors = as_clip(scene.frames(), 30), []
    true_flows = [scene.flow(t, t + 1, CANVAS.pad) for t in range(3)]
    truth = np.stack([cv2.resize(flow, CANVAS.shape[::-1]) for flow in true_flows])
    for fine in (False, True):
        model = load_model("fast", settings={"fine.enabled": fine})
        _, *motions = find_motion(clip.frames(), clip.levels, CANVAS, model)
        flows = np.stack([motion.link.flows[0] for motion in motions])
        error = np.linalg.norm(flows - truth, axis=-1)
        inside = error[:, 12:-12, 12:-12].mean()
        outside = error[:, 12:-12, np.r_[8:12, -12:-8]].mean()
        errors.append([inside, outside])
    assert np.all(np.less(errors[1], np.multiply(errors[0], 0.75))), errors
