"""Each operator against a slow version or OpenCV, and its gradient against finite differences."""

import itertools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import ndimage

from ovs_jax.geometry import mesh_vertices, pixel_grid
from ovs_jax.ops import filters, mesh, sample, splat
from ovs_jax.ops.correlation import cost_volume
from ovs_jax.ops.planes import bicubic_stored, store_planes
from ovs_jax.ops.propagate import propagate


def random(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def slow_sample(image, points, kernel):
    height, width, channels = image.shape
    result = np.zeros((len(points), channels))
    for index, (x, y) in enumerate(np.clip(points, 0, (width - 1, height - 1))):
        for row, column in itertools.product(range(-2, height + 2), range(-2, width + 2)):
            value = image[np.clip(row, 0, height - 1), np.clip(column, 0, width - 1)]
            result[index] += kernel(abs(x - column)) * kernel(abs(y - row)) * value
    return result


def tent(d):
    return max(1 - d, 0)


def keys(d):
    if d <= 1:
        return 1.25 * d**3 - 2.25 * d**2 + 1
    return -0.75 * (d**3 - 5 * d**2 + 8 * d - 4) * (d < 2)


def slow_splat(values, flow):
    total = np.zeros(values.shape)
    for y, x, v, u in itertools.product(*map(range, values.shape[:2] * 2)):
        weight = tent(abs(x + flow[y, x, 0] - u)) * tent(abs(y + flow[y, x, 1] - v))
        total[v, u] += weight * values[y, x]
    return total


@pytest.mark.parametrize(("function", "kernel"), [(sample.bilinear, tent), (sample.bicubic, keys)])
@pytest.mark.parametrize("size", [(5, 7), (1, 4)])
def test_sampling_matches_a_loop_in_batches_and_outside(function, kernel, size):
    images, points = random(2, *size, 3), random(2, 20, 2, seed=1) * 11 - 2
    expected = [slow_sample(*member, kernel) for member in zip(images, points, strict=True)]
    np.testing.assert_allclose(jax.jit(function)(images, points), expected, atol=1e-5)


def test_bicubic_has_opencvs_kernel_and_pixel_centres():
    image, points = random(20, 30, 1), np.round(random(6, 6, 2, seed=1) * 15 * 32) / 32 + 2
    expected = cv2.remap(image, points, None, cv2.INTER_CUBIC)
    np.testing.assert_allclose(jax.jit(sample.bicubic)(image, points)[..., 0], expected, atol=1e-5)


def test_each_point_reads_its_own_layer():
    stack = np.arange(3, dtype=np.uint8)[:, None, None, None] * np.ones((3, 4, 4, 1), np.uint8)
    sampled = sample.bilinear(stack, random(3, 2) * 9, np.array([2, 0, 1]))
    np.testing.assert_allclose(sampled[:, 0], [2, 0, 1], atol=1e-6)


def test_splat_matches_a_loop_and_drops_what_leaves():
    values, flow = random(2, 5, 6, 2), random(2, 5, 6, 2, seed=1) * 8 - 4
    expected = [slow_splat(*member) for member in zip(values, flow, strict=True)]
    np.testing.assert_allclose(jax.jit(splat.splat_sum)(values, flow), expected, atol=1e-5)


def test_flow_reverse_matches_a_loop():
    flow, mask = random(5, 6, 2) * 4 - 2, np.float32(random(5, 6, 1, seed=1) > 0.5)
    hits = slow_splat(mask, flow)
    backward, shared = jax.jit(splat.reverse_flow)(flow, mask)
    np.testing.assert_array_equal(shared, hits > 1e-4)
    expected = slow_splat(-flow * mask, flow) / np.maximum(hits, 1e-9) * shared
    np.testing.assert_allclose(backward, expected, atol=1e-4)


def test_reversing_a_shift_marks_the_shared_view():
    shift = jnp.zeros((4, 6, 2)).at[..., 0].set(2)
    backward, shared = splat.reverse_flow(shift, jnp.ones((4, 6, 1)))
    np.testing.assert_array_equal(shared[0, :, 0], [0, 0, 1, 1, 1, 1])
    np.testing.assert_array_equal(backward[:, 2:, 0], -2)


def test_sobel_matches_opencv():
    image = random(8, 9, 3)
    gray = image.mean(-1)
    dx = cv2.Sobel(gray, -1, 1, 0, scale=1 / 8, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.Sobel(gray, -1, 0, 1, scale=1 / 8, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(filters.sobel(gray), [dx, dy], atol=1e-6)
    np.testing.assert_allclose(filters.edges(image[None])[0, ..., 0], np.hypot(dx, dy), atol=1e-5)


def test_blur_median_and_pool_match_scipy_and_opencv():
    image = random(12, 16, 2)
    blurred = ndimage.gaussian_filter(image, (1.5, 1.5, 0), mode="constant")
    cover = ndimage.gaussian_filter(np.ones_like(image), (1.5, 1.5, 0), mode="constant")
    np.testing.assert_allclose(filters.blur(image, 1.5), blurred / cover, atol=1e-5)
    median = ndimage.median_filter(image, (5, 5, 1), mode="nearest")
    np.testing.assert_allclose(filters.median(image, 2), median)
    pooled = cv2.resize(image, (4, 3), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(filters.pool(image, 4), pooled, atol=1e-6)


def test_spread_carries_weighted_values_and_ignores_the_rest():
    weight = np.zeros((9, 20, 1), np.float32)
    weight[:, :6] = 1
    spread = filters.spread(np.where(weight > 0, 3, 100.0), weight, (1, 3, 9), prior=0.001)
    np.testing.assert_allclose(spread, 3, rtol=0.02)


def test_a_mesh_reproduces_an_affine_map_to_the_pictures_edge():
    size, matrix = (18, 25), np.array([[1.02, 0.05, -1], [-0.03, 0.97, 2], [0, 0, 1]], np.float32)
    vertices, pixels = mesh_vertices((3, 4), size), pixel_grid(*size)
    moves = mesh.project(matrix, vertices) - vertices
    expected = cv2.perspectiveTransform(pixels, matrix)
    np.testing.assert_allclose(pixels + mesh.densify(moves, size), expected, atol=1e-4)
    np.testing.assert_allclose(pixels + mesh.at_points(moves, pixels, size), expected, atol=1e-4)


def test_a_dense_mesh_is_opencvs_resize_between_its_outer_vertices():
    moves = random(4, 4, 2)
    dense = mesh.densify(moves[None], (12, 12))[0]
    resized = cv2.resize(moves, (12, 12))
    np.testing.assert_allclose(dense[1:-1, 1:-1], resized[1:-1, 1:-1], atol=1e-5)


def test_project_matches_opencv():
    matrix = np.array([[1, 0.1, 3], [0, 0.9, -2], [1e-3, -2e-3, 1]], np.float32)
    points = random(4, 5, 2) * 50
    expected = cv2.perspectiveTransform(points, matrix)
    np.testing.assert_allclose(mesh.project(matrix, points), expected, atol=1e-4)


def test_cost_volume_matches_a_loop():
    first, second = random(2, 1, 4, 5, 3)
    expected = np.zeros((4, 5, 25))
    for y, x, a, b in itertools.product(range(4), range(5), range(-2, 3), range(-2, 3)):
        if 0 <= y + a < 4 and 0 <= x + b < 5:
            expected[y, x, (a + 2) * 5 + b + 2] = np.mean(first[0, y, x] * second[0, y + a, x + b])
    np.testing.assert_allclose(cost_volume(first, second, 2)[0], expected, atol=1e-6)


IMAGE, FLOW = random(5, 6, 2), random(5, 6, 2, seed=1) * 0.6 + 0.2  # Off the kinks at whole pixels.
POINTS, MASK = FLOW + np.float32([2, 1]), np.ones((5, 6, 1), np.float32)
DIFFERENTIABLE = {
    "bilinear": (sample.bilinear, IMAGE, POINTS),
    "bicubic": (sample.bicubic, IMAGE, POINTS),
    "splat": (splat.splat_sum, IMAGE, FLOW),
    "reverse_flow": (lambda flow, mask: splat.reverse_flow(flow, mask)[0], FLOW, MASK),
    "edges": (filters.edges, IMAGE),
    "blur": (lambda image: filters.blur(image, 1), IMAGE),
    "median": (
        lambda image: filters.median(image, 1),
        np.float32(np.argsort(IMAGE, None).reshape(IMAGE.shape) / 30),
    ),
    "pool": (lambda image: filters.pool(image, 2), IMAGE[:4]),
    "spread": (
        lambda image, weight: filters.spread(image, weight, (1, 2), 0.1),
        IMAGE,
        FLOW[..., :1],
    ),
    "warp": (sample.warp, IMAGE, FLOW),
    "densify": (lambda values: mesh.densify(values, (7, 9)), IMAGE),
    "project": (mesh.project, np.eye(3, dtype=np.float32), POINTS),
    "cost_volume": (lambda first, second: cost_volume(first, second, 1), IMAGE, FLOW),
    "propagate": (
        lambda flow, affinity, shared: propagate(flow, affinity, shared, 3),
        IMAGE,
        random(5, 6, 9) + 0.2,
        MASK / 2,
    ),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_and_reverse_gradients_in_every_argument(name):
    function, *arguments = DIFFERENTIABLE[name]
    check_grads(jax.jit(function), arguments, 1, ["fwd", "rev"], atol=1e-2, rtol=1e-2, eps=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (170, 2)])
def test_a_mesh_on_a_grid_is_the_mesh_at_its_points(shape):
    values = np.random.default_rng(0).normal(size=(*shape, 2)).astype(np.float32)
    expected = mesh.at_points(values, pixel_grid(200, 9), (200, 9))
    np.testing.assert_allclose(mesh.densify(values, (200, 9)), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("width", [1, 12, 13, 14, 15])
@pytest.mark.jax_interfaces
def test_stored_planes_sample_as_plain_ones_do(width, dtype):
    rng = np.random.default_rng(0)
    planes = rng.integers(256, size=(2, 9, width), dtype=dtype)
    points = rng.uniform(-3, 18, (500, 2)).astype("f4")
    stored = np.stack(store_planes(planes))
    sampled = jax.jit(bicubic_stored, static_argnums=4)(stored, 1, *points.T, (9, width))
    expected = slow_sample(planes[1, ..., None], points, keys)[:, 0]
    np.testing.assert_allclose(sampled, expected, atol=1e-2)


def test_points_that_are_not_numbers_read_inside_the_picture():
    points = np.float32([[np.nan, np.nan], [np.inf, -np.inf]])
    np.testing.assert_allclose(sample.bilinear(IMAGE, points), [IMAGE[0, 0], IMAGE[0, -1]])


@pytest.mark.parametrize("size", [(8, 10), (9, 11)])
def test_halving_and_doubling_keep_a_ramp_in_its_place(size):
    ramp = pixel_grid(*size)
    restored = filters.double(filters.halve(ramp), size)
    np.testing.assert_allclose(restored[1:-2, 1:-2], ramp[1:-2, 1:-2], atol=1e-5)
