"""Holds each kernel of `ops/cpu` against its plain operator, at the shipped presets' sizes."""

from functools import partial

import jax
import numpy as np
import pytest

from ovs_jax.geometry import Canvas
from ovs_jax.ops import planes, sample, taps
from ovs_jax.ops.cpu import vectors
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.propagate import propagate

pytestmark = pytest.mark.jax_interfaces
GRID = Canvas(180, 320, pad=48, stride=4).shape  # That of `fast` and `standard`.
HD = (1080, 1920)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def value_and_gradients(function, *arguments):
    """Returns a function's result, and its gradient in every argument for a random cotangent."""

    @jax.jit
    def run(*arguments):
        result, pullback = jax.vjp(function, *arguments)
        return result, *pullback(normal(*result.shape, seed=9))

    return run(*arguments)


def assert_same(kernel, plain, *arguments):
    results = [value_and_gradients(function, *arguments) for function in (kernel, plain)]
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_the_barrier_changes_nothing():
    assert_same(partial(cpu_fusion_barrier, jax.numpy.sin), jax.numpy.sin, normal(*GRID))


@pytest.mark.parametrize("make_taps", [taps.linear_taps, taps.cubic_taps])
def test_the_shifted_gather_is_the_plain_one(make_taps):
    layer = np.random.default_rng(0).integers(82, size=2000)  # The flows of a ring of 41 links.

    def weigh(function, stack, points):
        rows = make_taps(points[:, 1], GRID[0] - 3)
        columns = make_taps(points[:, 0], GRID[1] - 3)
        return function(stack, layer, rows, columns)

    kernel, plain = sample.weigh_taps, sample.weigh_taps.__wrapped__
    points = 40 + 40 * normal(2000, 2)
    assert_same(partial(weigh, kernel), partial(weigh, plain), normal(82, *GRID, 2), points)


@pytest.mark.parametrize(
    ("size", "dtype", "roll", "rough_share"),
    [
        (HD, np.uint8, 0.03, 0),
        ((33, 37), np.uint8, 0, 0),
        ((33, 37), np.uint8, 0.05, 0.5),
        ((33, 37), np.uint8, 0.5, 1),
        ((33, 37), np.uint16, 0.05, 0.5),
        ((33, 37), np.float32, 0.05, 0.5),
    ],
)
def test_vectors_sample_as_single_pixels_do_unless_they_are_rough(size, dtype, roll, rough_share):
    frames = np.random.default_rng(0).integers(256, size=(2, *size)).astype(dtype)
    columns = np.arange(size[1] // 16 * 16 + 32) - 13.4
    rows = np.arange(size[0] // 4 * 4 + 9) - 3.3
    grid = columns + 1j * rows[:, None]
    turned = grid * np.exp(1j * roll * np.where(grid.real > 18, 1, 1.5))
    points = np.stack([turned.real, turned.imag], -1).astype(np.float32)

    stacks = [np.stack(planes.store_planes(frames))]
    by_vectors = jax.jit(partial(vectors.bicubic_by_vectors, spacing=4, size=size, peak=255))
    (drawn,), is_rough = by_vectors(stacks, np.int32(1), points[::4, :, 0], points[::4, :, 1])
    expected = jax.jit(sample.bicubic)(frames[1, ..., None], points[:-1])[..., 0]
    expected = expected if dtype == np.float32 else expected.clip(0, 255)
    is_gentle = ~np.kron(is_rough, np.ones((4, vectors.VECTOR), bool))
    compared = is_gentle & (sample.depth_inside(points[:-1], *size) >= 0)
    assert np.mean(is_rough) == rough_share
    tolerance = 0.6 if size == HD else 0.51  # A coordinate near 2,000 is rounded to 1e-4 px.
    np.testing.assert_allclose(drawn[compared], expected[compared], atol=tolerance)


def test_the_gathering_gradient_of_propagation_is_the_plain_one():
    grid = (2, 35, 52)  # Two of `standard`'s halved grids.
    shared = np.random.default_rng(0).random((*grid, 1), np.float32)
    kernel, plain = (partial(propagate, steps=8, reverse_only=flag) for flag in (True, False))
    assert_same(kernel, plain, normal(*grid, 2), normal(*grid, 81, seed=1), shared)
