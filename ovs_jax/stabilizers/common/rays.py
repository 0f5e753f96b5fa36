"""The rays that a frame's doubt is sampled on. Each leaves the frame's edge at a right angle.

Points are complex, as in coordinates.py. How far an output frame reaches along each ray is all that
matters of its warp here.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.motion.detail import unit_length
from ovs_jax.stabilizers.common.coordinates import as_complex, as_pairs
from ovs_jax.warps.meshes import at_points

SAMPLES = 8  # Along each ray.
# In `unit_length`s:
_RAY_SPACING = 10
_SAMPLE_SPACING = 5
_THINNEST_NOTICED = 1.5  # No fault shows in a thinner border,
_ALWAYS_NOTICED = 3.5  # and every fault shows in a deeper one.


class Rays(NamedTuple):
    """The rays around a frame, clockwise from its top left corner, in analysis pixels."""

    origins: np.ndarray  # (rays,), complex: on the frame's edge.
    directions: np.ndarray  # (rays,), complex, of length 1.
    step: float  # From one sample of a ray to the next. The first lies half as far from its origin.

    @property
    def radius(self) -> float:
        """The RMS distance of the frame's edge from its centre."""
        return float(np.sqrt(np.mean(np.abs(self.origins) ** 2)))

    def samples(self) -> np.ndarray:
        """Returns the complex places of the samples, (rays, SAMPLES)."""
        depths = (np.arange(SAMPLES) + 0.5) * self.step
        return self.origins[:, None] + self.directions[:, None] * depths

    def nearest_samples(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the ray and the place on it of the sample nearest each complex point (...)."""
        _, nearest = scipy.spatial.KDTree(as_pairs(self.samples().ravel())).query(as_pairs(points))
        return np.divmod(nearest, SAMPLES)

    def along(self, displacements: np.ndarray) -> np.ndarray:
        """Returns the outward part of complex displacements (..., rays) of the origins."""
        return (displacements * self.directions.conj()).real


@functools.cache
def border_rays(canvas: Canvas) -> Rays:
    """Returns the rays of a canvas."""
    unit = unit_length(canvas)

    def spread(length: int) -> np.ndarray:
        count = math.ceil(length / (_RAY_SPACING * unit))
        return ((np.arange(count) + 0.5) / count - 0.5) * length

    top = spread(canvas.width) - 0.5j * canvas.height
    right = 1j * spread(canvas.height) + 0.5 * canvas.width
    origins = np.concatenate([top, right, -top, -right])
    directions = np.repeat([-1j, 1, 1j, -1], [len(top), len(right)] * 2)
    return Rays(origins, directions, _SAMPLE_SPACING * unit)


def border_depth(warp: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns how far (rays,) a warp looks past the frame's edge, in analysis pixels."""
    rays = border_rays(canvas)
    size = (canvas.width, canvas.height)
    in_shares = np.stack([rays.origins.real, rays.origins.imag], -1) / size + 0.5
    return rays.along(as_complex(at_points(warp, in_shares) * size))


def doubt_at(doubt: np.ndarray, depth: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Interpolates doubt (..., rays, SAMPLES) at one depth (..., rays) on each ray."""
    return _interpolate(doubt, depth / border_rays(canvas).step - 0.5)


def expected_faults(doubt: np.ndarray, depth: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the share of a frame's pixels that are expected to be faulty.

    Args:
        doubt: (..., rays, SAMPLES), the probability of a fault at each sample.
        depth: (..., rays), how far the output looks along each ray, in analysis pixels.
        canvas: The canvas that the doubt was measured on.

    Returns:
        (...).
    """
    step = border_rays(canvas).step
    sums_before = np.tri(SAMPLES + 1, SAMPLES, -1, dtype=np.float32)
    faulty_depth = step * _interpolate(doubt @ sums_before.T, depth / step)
    noticed = np.interp(depth / unit_length(canvas), [_THINNEST_NOTICED, _ALWAYS_NOTICED], [0, 1])
    return (noticed * faulty_depth).mean(-1) * canvas.perimeter_per_area


def _interpolate(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Reads values (..., count) at fractional indices (...) into their last axis, clamped."""
    count = values.shape[-1]
    index = index.clip(0, count - 1)
    before = np.minimum(index.astype(int), count - 2)
    fraction = index - before
    flat_before = before + count * np.arange(index.size).reshape(index.shape)
    return values.take(flat_before) * (1 - fraction) + values.take(flat_before + 1) * fraction
