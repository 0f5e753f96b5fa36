"""MeshFlow (Liu, Tan, Yuan, Sun and Zeng, 2016): smooths vertex profiles, less in fast motion."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.coordinates import as_pairs, vertices
from ovs_jax.stabilizers.common.profiles import smooth_profiles, vertex_paths
from ovs_jax.types import FrameMotion, Model, Move, PairMotion


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame."""

    def smooth_chunk(links: list[PairMotion], span: float) -> np.ndarray:
        paths = vertex_paths(links, canvas)
        return paths - _smooth_paths(paths, adaptive_strength(paths, canvas), span)

    return smooth_profiles(motions, canvas, model, smooth_chunk)


def adaptive_strength(paths: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the paper's λ for each frame, from the affine motion into it.

    It falls as the translation grows, and as the motion stretches one axis more than the other.
    The coefficients of both lines are the paper's.

    Args:
        paths: (frames, rows, columns), complex, from `vertex_paths`.
        canvas: The canvas that the paths were measured on.

    Returns:
        (frames,), from 0 to 0.95.
    """
    points = as_pairs(vertices(paths.shape[1:], canvas).ravel())
    basis = np.insert(points, 2, 1, axis=1)  # (vertices, 3): x, y and 1.
    flows = np.diff(paths, axis=0, prepend=paths[:1]).reshape(len(paths), -1)
    affine = np.linalg.pinv(basis) @ as_pairs(flows)  # (frames, 3, 2)
    translation = np.linalg.norm(affine[:, 2] / (canvas.width, canvas.height), axis=1)
    larger, smaller = np.linalg.svd(affine[:, :2] + np.eye(2), compute_uv=False).T
    by_translation = 0.95 - 1.93 * translation
    by_anisotropy = 5.83 * smaller / larger - 4.88
    strength = np.minimum(by_translation, by_anisotropy).clip(0)
    return scipy.ndimage.gaussian_filter1d(strength, sigma=1)


def _smooth_paths(paths: np.ndarray, strength: np.ndarray, span: float) -> np.ndarray:
    """Returns the P that minimises Σₜ |P(t) - C(t)|² + Σₜ Σᵣ λ w(t - r) |P(t) - P(r)|².

    Args:
        paths: C, (frames, rows, columns), complex.
        strength: λ, (frames,). A pair of frames takes the mean of its two.
        span: The Gaussian w is sized to smooth about as much as a blur with this σ, in frames.
    """
    sigma = max(0.64 * span, 1e-3) ** (2 / 3)
    times = np.arange(len(paths))
    closeness = np.exp(-0.5 * ((times[:, None] - times) / sigma) ** 2)
    weights = closeness * (strength[:, None] + strength) / 2  # (frames, frames)
    system = np.diag(1 + weights.sum(1)) - weights
    return np.linalg.solve(system, paths.reshape(len(paths), -1)).reshape(paths.shape)
