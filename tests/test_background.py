"""What is not the scene: large subjects, and text that is fixed on the screen."""

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.data.scenes import make_scene
from ovs_jax.motion import homographies
from ovs_jax.motion.background import find_background
from ovs_jax.motion.keypoints import Tracks
from ovs_jax.motion.overlays import find_overlays
from ovs_jax.warps.meshes import at_points
from tests.support import SIZE

WORLD = make_scene(1, (260, 400), 1, shake=0, movers=0).frame(0)
POINTS = np.float32(np.random.default_rng(0).random((240, 2)) * SIZE[::-1])


def jolts(count):
    return np.random.default_rng(1).integers(-4, 5, (count, 2))


def through_window(world, jolt):
    left, top = 40 + jolt
    return world[top : top + SIZE[0], left : left + SIZE[1]]


def with_text(frames, opacity):
    text = cv2.putText(np.zeros(SIZE, np.uint8), "12:45 REC", (4, 16), 0, 0.5, 255, 2)
    cover = opacity * text[..., None] / 255
    return np.uint8(frames * (1 - cover) + cover * (255, 0, 255))


@pytest.mark.parametrize("speed", [0, 1, 6])
def test_jitter_is_removed_behind_a_subject_with_three_times_the_contrast(speed):
    subject = make_scene(7, (128, 180), 1).frame(0)[::-1]  # It fills 40% of the frame.
    background = np.uint8(128 + (WORLD - WORLD.mean()) * subject.std() / WORLD.std() / 3)
    camera, frames = jolts(12), []
    for t, jolt in enumerate(camera):
        world = background.copy()
        world[64 + round(3 * np.sin(t)) :, 70 + speed * t :][:128, :180] = subject
        frames.append(through_window(world, jolt))
    corners = np.array([(0.05, 0.05), (0.95, 0.05), (0.05, 0.95), (0.95, 0.95)])
    meshes = ovs_jax.find_warps(frames, preset="fast").meshes
    shown = camera[:, None] + [at_points(mesh, corners) * SIZE[::-1] for mesh in meshes]
    assert np.abs(np.diff(shown, 2, axis=0)).mean() < 0.02 * np.abs(np.diff(camera, 2, 0)).mean()


def test_parallax_is_not_taken_for_a_subject():
    nearness = (POINTS[:, 1:] / SIZE[0]) ** 2
    targets = np.float32(POINTS + nearness * (4, 0))
    first_fit, _ = homographies.fit_similarity(POINTS, targets, SIZE)
    assert find_background(Tracks(POINTS, targets, np.ones(240)), first_fit, None)[0] is None


def test_a_subject_that_grows_to_most_of_the_frame_stays_the_subject():
    history = None
    for edge in range(80, 200, 8):
        on_subject = POINTS[:, 0] < edge
        targets = np.float32(POINTS + on_subject[:, None] * (8, 0))
        tracks = Tracks(POINTS, targets, np.where(on_subject, 1, 0.1))
        first_fit, _ = homographies.fit_similarity(POINTS, targets, SIZE)
        background, history = find_background(tracks, first_fit, history)
    assert first_fit[0, 2] == pytest.approx(8, abs=0.1)
    np.testing.assert_allclose(background.similarity, np.eye(3), atol=0.01)


@pytest.mark.parametrize("opacity", [1, 0.6])
def test_bare_and_translucent_text_is_not_copied_into_the_border(opacity):
    gray = np.repeat(WORLD[..., 1:2], 3, axis=-1)
    frames = with_text(np.stack([through_window(gray, 2 * jolt) for jolt in jolts(12)]), opacity)
    canvas, _ = ovs_jax.expand(frames, pad=40, preset="fast")
    is_text = canvas[..., 0].astype(int) - canvas[..., 1] > 60
    assert is_text[:, 40:-40, 40:-40].sum() > 4000
    is_text[:, 40:-40, 40:-40] = False
    assert is_text.sum() < 10


def test_a_tripod_forgets_text_that_it_saw_before_the_camera_moved():
    camera = np.concatenate([[(-14, -9)] * 24, np.add(jolts(24), (14, 9))])
    gray = np.repeat(WORLD[..., 1:2], 3, axis=-1)
    frames = with_text(np.stack([through_window(gray, jolt) for jolt in camera]), 1)
    output = ovs_jax.stabilize(frames, preset="fast", tripod=True)
    is_text = output[..., 0].astype(int) - output[..., 1] > 60
    assert is_text[-1, :8].sum() == 0 < is_text[0, :8].sum()


def test_an_overlay_stays_known_while_the_camera_rests():
    def overlays(camera, known):
        frames = with_text(np.stack([through_window(WORLD, jolt) for jolt in camera]), 1)
        dy, dx = np.gradient(np.float32(frames[..., 0]), axis=(1, 2))
        return find_overlays(dx, dy, known)

    nothing, at_rest = np.zeros(SIZE, bool), np.zeros((8, 2), int)
    found = overlays(2 * jolts(8), nothing)
    assert found[6:16, 6:80].all()
    assert not overlays(at_rest, nothing).any()
    np.testing.assert_array_equal(overlays(at_rest, found), found)
