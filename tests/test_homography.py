"""Table 2's baseline: its network, its loss, and its place as a coarse stage."""

import dataclasses

import cv2
import jax
import numpy as np
import pytest

import ovs_jax
from ovs_jax.alignment.deep_homography import deep_homography_flow
from ovs_jax.config import CanvasConfig, CoarseConfig, Config, FineConfig, HomographyConfig
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.models.homography import corner_homography, window_weights
from ovs_jax.training.stages.homography import HomographyPrediction, HomographySample, triplet_loss
from ovs_jax.types import Model
from ovs_jax.weights.networks import networks

FULL_SIZE = Config(coarse=CoarseConfig(kind="deep_homography"))


def variable_shapes(config):
    return jax.eval_shape(networks(config)["homography"].initialize, jax.random.key(0))


def test_the_estimator_is_a_resnet_34_with_two_inputs():
    params = variable_shapes(FULL_SIZE)["params"]
    without_classifier = 21_797_672 - 513_000
    count = sum(leaf.size for leaf in jax.tree.leaves(params["encoder"]))
    assert count == without_classifier - 7 * 7 * 64
    assert params["head"]["kernel"].shape == (512, 8)


def test_the_homography_moves_the_windows_corners_by_their_offsets():
    offsets = np.random.default_rng(0).normal(0, 10, (3, 4, 2)).astype(np.float32)
    corners = np.float32([[40, 22], [40, 337], [599, 337], [599, 22]])
    for matrix, moves in zip(corner_homography(offsets, (360, 640)), offsets, strict=True):
        moved = cv2.perspectiveTransform(corners[None], np.float64(matrix))[0]
        np.testing.assert_allclose(moved, corners + moves, atol=1e-2)


def test_a_mask_counts_in_full_above_half_its_peak_in_the_window():
    mask = np.full((16, 16, 1), 0.1, np.float32)
    mask[0, 0], mask[5, 5], mask[6, 6] = 1, 0.8, 0.5
    weights = window_weights(mask)[..., 0]
    assert (weights[4, 4], weights[5, 5], weights[0, 0]) == pytest.approx((1, 1, 0.25))


@pytest.mark.parametrize(("use_masks", "expected"), [(False, 0.75), (True, 1.125)])
def test_the_triplet_loss_is_a_weighted_mean_of_hinges(use_masks, expected):
    # The two pixels cost max(1 + 1 - 0.5, 0) and max(1 + 0 - 3, 0).
    prediction = HomographyPrediction(
        homography=None,
        reference=np.float32([0, 0]),
        neighbor=np.float32([0.5, 3]),
        aligned=np.float32([1, 0]),
        weight=np.float32([0.6, 0.2]),
    )
    terms = triplet_loss(prediction, HomographySample(None, use_masks), config=None)
    assert terms["loss"] == pytest.approx(expected)


def zooming_model():
    """Returns a pipeline whose tiny network says that every neighbour is a tenth larger."""
    small = HomographyConfig(size=(16, 32), mask=(2,), width=2, blocks=(1,))
    coarse = CoarseConfig(kind="deep_homography", homography=small)
    config = Config(CanvasConfig(pad=8), coarse, FineConfig(enabled=False))
    variables = jax.tree.map(lambda leaf: np.ones(leaf.shape, "f4"), variable_shapes(config))
    corners = np.float32([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * (13.5, 6.5)  # From the centre.
    variables["params"]["head"] = {"kernel": np.zeros((2, 8), "f4"), "bias": 0.1 * corners.ravel()}
    return Model(config, {"homography": variables})


def test_the_pipeline_aligns_by_the_network(shaky):
    pair = ovs_jax.align(*shaky[:2, :64, :96], preset=zooming_model())
    from_center = pixel_grid(80, 112) - (55.5, 39.5)
    np.testing.assert_allclose(pair.coarse, 0.1 * from_center, atol=1e-2)


def test_the_flow_is_the_same_when_the_padding_counts_as_picture():
    config, variables = zooming_model()
    canvas = Canvas(64, 96, pad=8, stride=4)
    pictures = np.zeros((2, *canvas.shape, 3), np.float32)
    expected = 0.1 * (canvas.nodes() - (47.5, 31.5))
    flow = jax.jit(deep_homography_flow, static_argnums=(2, 3))
    for laid_out in (canvas, dataclasses.replace(canvas, height=80, width=112, pad=0)):
        found = flow(pictures, variables, laid_out, config)
        np.testing.assert_allclose(found, expected, atol=1e-3)
