"""Tests the border's doubt, the steering away from it, and how both are reported."""

import json

import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.main import main
from ovs_jax.cli.summary import summary_in_words
from ovs_jax.pipeline.doubtful import is_doubtful
from ovs_jax.stabilizers import dense
from ovs_jax.stabilizers.common.rays import SAMPLES, border_depth, border_rays, expected_faults
from ovs_jax.video.writer import write_rgb
from ovs_jax.weights.load import load_model
from tests.test_stabilizers import CANVAS, motions_along

TIMES = np.arange(200)  # Enough frames for several plans.
PATH = np.stack([8 * np.sin(TIMES / 3), 6 * np.sin(TIMES / 2)], -1)
IS_LEFT = border_rays(CANVAS).directions == -1
# Columns of the canvas's grid.
NOWHERE = np.s_[:0]
LEFT = np.s_[:14]
BOTH_SIDES = np.r_[:14, -14:0]


def moves_beside(crowded_columns, detail=20, **settings):
    """Stabilises a swaying camera. In some columns of the grid, things move every which way."""
    rng = np.random.default_rng(0)
    motions = []
    for motion in motions_along(PATH):
        flows = motion.link.flows[:, :, crowded_columns]
        motion.link.flows[:, :, crowded_columns] += rng.normal(0, 1, (*flows.shape[:2], 1, 2))
        motions.append(motion._replace(detail=np.full((45, 80), detail, np.float32)))
    settings = {f"stabilizer.{key}": value for key, value in settings.items()}
    return list(dense.stabilize(motions, CANVAS, load_model("fast", settings=settings)))


def shifts_of(moves):
    return np.array([move.warp.mean((0, 1)) for move in moves]) * (CANVAS.width, CANVAS.height)


def doubtful_count(moves):
    return sum(is_doubtful(move, CANVAS) for move in moves)


def test_expected_faults_are_the_doubt_over_the_border_that_is_shown():
    warp = np.full((2, 2, 2), (-16 / CANVAS.width, 0), np.float32)
    depth = border_depth(warp, CANVAS)
    np.testing.assert_allclose(depth[IS_LEFT], 16, rtol=1e-5)
    doubt = np.full((len(depth), SAMPLES), 0.5)
    assert expected_faults(doubt, depth, CANVAS) == pytest.approx(0.5 * 16 / CANVAS.width)
    assert expected_faults(doubt * ~IS_LEFT[:, None], depth, CANVAS) == 0


def test_the_view_moves_smoothly_away_from_a_doubtful_side():
    unsteered = moves_beside(LEFT, steering=False)
    steered = moves_beside(LEFT)
    near_edge = np.median([move.doubt[:, 0] for move in unsteered], 0)
    assert near_edge[IS_LEFT].mean() > 10 * np.median(near_edge[~IS_LEFT])
    assert doubtful_count(unsteered) > 40
    assert doubtful_count(steered) < 10
    steering = shifts_of(steered) - shifts_of(unsteered)
    assert steering[:, 0].mean() > 2
    assert np.abs(np.diff(steering, 2, axis=0)).max() < 0.03
    assert max(move.zoom for move in steered) < 1.01


def test_doubt_on_both_sides_is_met_by_a_slow_and_limited_zoom():
    zoom = np.array([move.zoom for move in moves_beside(BOTH_SIDES, max_zoom=1.03)])
    assert zoom.min() >= 1 and 1.015 < zoom.max() <= 1.03 + 1e-9
    assert 30 * np.abs(np.diff(zoom)).max() < 0.02  # In a second.


def test_an_axis_that_is_left_as_filmed_is_not_steered():
    moves = moves_beside(BOTH_SIDES, zoom=0)
    assert {move.zoom for move in moves} == {1}


def test_a_bare_wall_is_not_doubtful_however_it_moves():
    assert doubtful_count(moves_beside(LEFT, detail=0, steering=False)) < 10


def test_still_scenery_is_not_steered():
    steered = moves_beside(NOWHERE, detail=2)
    unsteered = moves_beside(NOWHERE, detail=2, steering=False)
    np.testing.assert_array_equal(shifts_of(steered), shifts_of(unsteered))


@pytest.fixture(scope="module")
def boiling(shaky):
    """A clip whose left edge shows something else in every frame."""
    frames = shaky[:24].copy()
    blocks = np.random.default_rng(0).integers(0, 256, (24, 30, 7, 1), np.uint8)
    frames[:, :, :42] = blocks.repeat(6, 1).repeat(6, 2)
    return frames


def test_the_found_warps_hold_the_steering(boiling):
    warps = ovs_jax.find_warps(boiling, preset="fast")
    unsteered = ovs_jax.find_warps(boiling, preset="fast", steering=False)
    assert np.mean(warps.maps(12) - unsteered.maps(12), (0, 1))[0] > 0.5
    rendered = ovs_jax.render(boiling, warps, preset="fast")
    np.testing.assert_array_equal(rendered, ovs_jax.stabilize(boiling, preset="fast"))


def test_the_summary_and_the_tint_tell_of_the_same_doubtful_frames(boiling, tmp_path, capsys):
    plain = ovs_jax.stabilize(boiling, preset="fast", steering=False)
    tinted = ovs_jax.stabilize(boiling, preset="fast", steering=False, view="tint")
    is_yellow = (np.abs(tinted - (plain / 2 + (127, 127, 0))) <= 1.5).all(-1) & (
        tinted != plain
    ).any(-1)
    assert is_yellow[..., :60].sum() > 0.8 * is_yellow.sum() > 0

    write_rgb(boiling, tmp_path / "in.mp4")
    files = [str(tmp_path / "in.mp4"), "-o", str(tmp_path / "out.mp4")]
    assert main(["stabilize", *files, "--preset", "fast", "--no-steering", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    worst_time = is_yellow.sum((1, 2)).argmax() / 30
    assert any(start <= worst_time <= end for start, end in facts["doubtful"])
    assert facts["zoom"] == 1
    words = summary_in_words({**facts, "zoom": 1.025})
    assert "Check the border at 0." in words
    assert "Zoomed in by up to 2.5%" in words
