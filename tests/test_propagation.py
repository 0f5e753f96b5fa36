"""Section 3.3's convergence claim, for affinities that no well-behaved network would give."""

import itertools

import jax
import numpy as np
import pytest

from ovs_jax.ops.propagate import CAP, SLOW_UPDATE, contraction_factor, normalize, propagate, step

HEIGHT, WIDTH = 7, 10
AFFINITIES = {
    "positive": lambda rng, shape: rng.random(shape),
    "signed": lambda rng, shape: rng.normal(size=shape),
    "negative": lambda rng, shape: -rng.random(shape),
    "zero": lambda rng, shape: np.zeros(shape),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-30,
    "huge": lambda rng, shape: rng.uniform(-1, 1, shape) * 3e38,
    "sparse": lambda rng, shape: rng.normal(size=shape) * 1e6 * (rng.random(shape) < 0.02),
    "cancelling": lambda rng, shape: np.ones(shape) * np.sign(np.arange(81) - 40)[:, None, None],
}
MASKS = {
    "empty": lambda rng, shape: np.zeros(shape),
    "full": lambda rng, shape: np.ones(shape),
    "patchy": lambda rng, shape: rng.random(shape) < 0.5,
    "soft": lambda rng, shape: rng.random(shape),
}


@pytest.fixture(params=list(itertools.product(AFFINITIES, MASKS)), ids="-".join)
def case(request):
    rng = np.random.default_rng(request.param_index)
    affinity = np.float32(AFFINITIES[request.param[0]](rng, (81, HEIGHT, WIDTH)))
    mask = np.float32(MASKS[request.param[1]](rng, (HEIGHT, WIDTH, 1)))
    return affinity, mask, np.float32(rng.normal(size=(3, 2, HEIGHT, WIDTH)) * 10)


def dense_system(affinity, mask):
    """Eq. 9 with Eq. 12, written from the definitions: one step is B ← matrix @ B + source · B⁰."""
    matrix, source = np.zeros((HEIGHT, WIDTH, HEIGHT, WIDTH)), np.zeros((HEIGHT, WIDTH))
    offsets = [(a, b) for a in range(-4, 5) for b in range(-4, 5) if (a, b) != (0, 0)]
    for u, v in np.ndindex(HEIGHT, WIDTH):
        raw = np.clip([float(affinity[(a + 4) * 9 + b + 4, u, v]) for a, b in offsets], -1e30, 1e30)
        weights, held = raw * CAP / max(np.abs(raw).sum(), 1), 0.9 * mask[u, v, 0]
        for (a, b), weight in zip(offsets, weights, strict=True):
            row = min(max(u - a, 0), HEIGHT - 1)
            column = min(max(v - b, 0), WIDTH - 1)
            matrix[u, v, row, column] += (1 - held) * weight
        source[u, v] = (1 - held) * (1 - weights.sum()) + held
    return matrix.reshape(HEIGHT * WIDTH, -1), source.reshape(-1, 1)


def channels_last(planes):
    return np.moveaxis(planes, 0, -1)


def test_contraction_one_step_shrinks_any_distance_by_the_stated_factor(case):
    affinity, mask, (initial, first, second) = case
    weights = normalize(affinity)
    factor = float(contraction_factor(weights, mask))
    assert factor <= CAP * (1 - SLOW_UPDATE * mask.min()) + 1e-6 < 1
    after = np.abs(step(first, initial, weights, mask) - step(second, initial, weights, mask)).max()
    assert after <= factor * np.abs(first - second).max() + 1e-4


def test_contraction_converges_geometrically_to_the_dense_solution(case):
    affinity, mask, (initial, _, _) = case
    matrix, source = dense_system(affinity, mask)
    start = channels_last(initial).reshape(-1, 2)
    solution = np.linalg.solve(np.eye(len(matrix)) - matrix, source * start)
    weights, flow = normalize(affinity), initial
    factor, distance = float(contraction_factor(weights, mask)), np.abs(start - solution).max()
    for count in range(1, 40):
        flow = step(flow, initial, weights, mask)
        remaining = np.abs(channels_last(flow).reshape(-1, 2) - solution).max()
        assert remaining <= factor**count * distance + 1e-3
    final = propagate(channels_last(initial), channels_last(affinity), mask, 1000)
    np.testing.assert_allclose(np.reshape(final, (-1, 2)), solution, rtol=2e-4, atol=5e-3)


def test_contraction_nothing_blows_up_over_1000_steps(case):
    affinity, mask, (initial, _, _) = case
    final = propagate(channels_last(initial), channels_last(affinity), mask, 1000)
    assert np.abs(final).max() <= np.abs(initial).max() * (1 + CAP) / (1 - CAP)


def test_contraction_constant_flow_is_a_fixed_point(case):
    affinity, mask, _ = case
    constant = np.broadcast_to(np.float32([3.5, -20]), (HEIGHT, WIDTH, 2))
    final = propagate(constant, channels_last(affinity), mask, 1000)
    np.testing.assert_allclose(final, constant, rtol=1e-4)


def test_contraction_slow_update_ends_a_tenth_as_far_from_the_start_in_the_shared_view(case):
    affinity, mask, (initial, flow, _) = case
    weights, shared = normalize(affinity), np.float32(mask > 0.5)
    slow = step(flow, initial, weights, shared, SLOW_UPDATE) - initial
    free = step(flow, initial, weights, shared, 0.0) - initial
    np.testing.assert_allclose(slow, free * np.where(shared[..., 0], 0.1, 1), atol=1e-4)


def test_a_batch_propagates_like_its_members():
    rng = np.random.default_rng(0)
    flow = rng.random((2, 5, 6, 2))
    affinity = rng.normal(size=(2, 5, 6, 9))
    mask = rng.random((2, 5, 6, 1))
    singly = [propagate(flow[k], affinity[k], mask[k], 3) for k in range(2)]
    np.testing.assert_allclose(propagate(flow, affinity, mask, 3), singly, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 6, 80), (81, 5, 6)])
def test_affinities_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"taps|shape"):
        propagate(np.zeros((5, 6, 2)), np.zeros(shape), np.zeros((5, 6, 1)), 1)


def three_slow_steps(initial, affinity, shared):
    """Propagates in float64 and NumPy, one tap at a time."""
    taps = affinity.shape[-1]
    side = round(taps**0.5)
    off_center = affinity * (np.arange(taps) != taps // 2)
    weights = off_center * CAP / np.maximum(np.abs(off_center).sum(-1, keepdims=True), 1)
    flow = initial
    for _ in range(3):
        padded = np.pad(flow, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)], "edge")
        mixed = (1 - weights.sum(-1, keepdims=True)) * initial
        for tap, (y, x) in enumerate(reversed(list(np.ndindex(side, side)))):
            mixed = mixed + weights[..., tap, None] * padded[:, y : y + 5, x : x + 6]
        flow = (1 - SLOW_UPDATE * shared) * mixed + SLOW_UPDATE * shared * initial
    return flow


@pytest.mark.jax_interfaces
@pytest.mark.parametrize("mode", ["forward", "reverse", "reverse only"])
def test_the_gradient_of_81_taps_in_every_argument_is_that_of_the_steps(mode):
    rng = np.random.default_rng(0)
    inputs = [
        rng.normal(size=(2, 5, 6, 2)),
        rng.normal(size=(2, 5, 6, 81)),
        rng.random((2, 5, 6, 1)),
    ]
    probe = rng.normal(size=inputs[0].shape)

    def total(*inputs):
        return (propagate(*inputs, 3, reverse_only=mode == "reverse only") * probe).sum()

    @jax.jit
    def slope(inputs, direction):
        if mode == "forward":
            return jax.jvp(total, inputs, direction)[1]
        gradients = jax.grad(total, (0, 1, 2))(*inputs)
        return sum((a * b).sum() for a, b in zip(gradients, direction, strict=True))

    for argument in (0, 1, 2) * 4:
        direction = [rng.normal(size=x.shape) * (k == argument) for k, x in enumerate(inputs)]
        nudged = [x + 1e-7 * step for x, step in zip(inputs, direction, strict=True)]
        change = ((three_slow_steps(*nudged) - three_slow_steps(*inputs)) * probe).sum()
        assert abs(change) > 1e-9
        assert slope(inputs, direction) == pytest.approx(change / 1e-7, abs=1e-4)
