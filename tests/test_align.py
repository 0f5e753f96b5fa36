"""The public `align`, `models` and `ops`, and the aligner's parts."""

import jax
import numpy as np
import pytest

import ovs_jax
from ovs_jax.alignment import align as aligner
from ovs_jax.alignment.affinity import Heads, apply_heads
from ovs_jax.alignment.extrapolate import extrapolate
from ovs_jax.alignment.flow import FineInputs
from ovs_jax.alignment.lightweight import formula, halving
from ovs_jax.config import Config, FineConfig, UNetConfig
from ovs_jax.data.scenes import make_scene
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.models import AffinityUNet, PWCNet
from ovs_jax.ops import propagate
from ovs_jax.types import View
from ovs_jax.weights.load import load_model
from tests.support import SIZE, psnr


def blank_inputs(rows, columns, **fields):
    channels = {"reference": 3, "aligned": 3, "aligned_to_ref": 2, "ref_to_aligned": 2}
    zeros = {name: np.zeros((rows, columns, channels.get(name, 1))) for name in FineInputs._fields}
    return FineInputs(**{**zeros, **fields})


def test_align_shows_the_border_that_only_the_neighbour_saw():
    scene = make_scene(2, SIZE, 2, shake=0, pan=(8, 0), parallax=0, movers=0)
    pair = ovs_jax.align(*scene.frames(), preset="fast")
    pad = pair.canvas.pad
    interior = np.pad(np.ones(SIZE, bool), pad)
    border = (pair.mask[..., 0] > 0.5) & ~interior
    assert border.sum() == pytest.approx(8 * SIZE[0], rel=0.15)
    assert psnr(255 * pair.image[border], scene.frame(0, pad)[border]) > 33
    assert np.abs(pair.coarse - scene.flow(0, 1, pad))[interior].mean() < 0.1
    assert np.abs(pair.flow).max() < 0.5  # The coarse stage leaves nothing of a pan.
    assert pair.shared.sum() == pytest.approx((SIZE[1] - 8) * SIZE[0], rel=0.02)
    assert pair.affinity.shape == (35, 52, 81)
    assert len(repr(pair)) < 400


def test_the_paper_presets_flow_is_the_propagation_of_its_affinities():
    scene = make_scene(2, (96, 96), 2, shake=0, pan=(6, 0), parallax=0, movers=0)
    model = load_model("paper", settings={"canvas.pad": 16})
    pair = ovs_jax.align(*scene.frames(), preset=model)
    assert pair.affinity.shape == (128, 128, 81)
    assert np.ptp(pair.affinity) > 0
    again = propagate(pair.initial, pair.affinity, pair.shared, model.config.fine.steps)
    np.testing.assert_allclose(again, pair.flow, atol=1e-4)


@pytest.mark.parametrize("shapes", [[(64, 64, 3), (64, 60, 3)], [(2, 64, 64, 3)] * 2])
def test_align_takes_two_pictures_of_one_shape(shapes):
    with pytest.raises(ovs_jax.InputError, match="two pictures of one shape"):
        ovs_jax.align(*(np.zeros(shape, np.uint8) for shape in shapes))


def test_the_public_names_are_listed_and_the_models_default_to_the_papers():
    assert {"align", "stabilize", "models", "ops", "register_loss"} <= set(dir(ovs_jax))
    assert all(getattr(ovs_jax, name) for name in ovs_jax.__all__)
    assert (PWCNet().config.search, AffinityUNet().config.blocks) == (4, (3, 4, 6, 3))


def test_both_stages_compose_to_the_flow_from_reference_to_neighbour():
    canvas = Canvas(64, 64, pad=16, stride=4)
    nodes = canvas.nodes()
    alignment = aligner.Alignment(0.1 * nodes, np.full_like(nodes, 2), mesh=None)
    # The reference's p is the aligned neighbour's p - 2, which is the neighbour's 1.1 (p - 2).
    found = aligner.ref_to_neighbor(alignment, canvas)
    np.testing.assert_allclose(found[1:, 1:], (1.1 * (nodes - 2) - nodes)[1:, 1:], atol=1e-4)


def test_extrapolation_resamples_once_so_two_half_pixel_moves_lose_nothing():
    image = np.random.default_rng(0).random((12, 12, 3), np.float32)
    half = np.full((12, 12, 2), 0.5, np.float32)
    alignment = aligner.Alignment(aligned_to_neighbor=-half, aligned_to_ref=half, mesh=None)
    moved, mask = extrapolate(View(image, np.ones_like(image[..., :1])), alignment)
    np.testing.assert_allclose(moved[2:, 2:], image[1:-1, 1:-1], atol=1e-5)
    assert mask[2:, 2:].min() == 1


@pytest.mark.parametrize(("base", "expected"), [("plain", [1, -8]), ("positive", [1, np.exp(-1)])])
def test_the_affinity_head_adds_to_uniform_affinities_or_scales_them(base, expected):
    head = np.float32([0, -1, 0, 0, 0, 0, 0, 0, 0])
    config = Config(fine=FineConfig(network=UNetConfig(base=base)))
    affinities = apply_heads(Heads(head, np.zeros(2), {}), blank_inputs(1, 1), config)
    np.testing.assert_allclose(9 * affinities.affinity[:2], expected, rtol=1e-5)


def test_the_formulas_affinities_do_not_cross_a_change_of_colour():
    picture = np.zeros((9, 9, 3))
    picture[:, 5:] = 1
    affinity = formula.formula_affinity(blank_inputs(9, 9, aligned=picture), spacing=1)
    kernel = np.reshape(affinity[4, 4], (9, 9))[::-1, ::-1]  # Tap (a, b) reads [u - a, v - b].
    assert kernel[:, 5:].max() < 1e-4 * kernel[:, :5].min()


def test_halving_averages_by_confidence_and_restoring_puts_the_measured_flow_back():
    flow = pixel_grid(4, 4)
    confidence = np.zeros((4, 4, 1))
    confidence[1, 1] = 1
    inputs = blank_inputs(4, 4, aligned_to_ref=flow, confidence=confidence, shared=confidence)
    np.testing.assert_allclose(halving.halve_inputs(inputs).aligned_to_ref[0, 0], (1, 1), atol=1e-5)
    restored = halving.restore_full_grid(jax.numpy.full((2, 2, 2), 12.0), inputs)
    np.testing.assert_allclose(restored[1, 1], 1 + (12 - 1) / 11, atol=1e-5)
    np.testing.assert_allclose(restored[2, 2], 12, atol=1e-5)
