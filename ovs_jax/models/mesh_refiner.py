"""DUT's motion refinement network (Xu, Zhang, Maybank and Tao), for the coarse stage."""

from functools import partial
from typing import Any

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import RefinerConfig

_OFFSET_SCALE = 8  # Attention falls by e over an eighth of the frame, until it is trained.
_LONGEST_RESIDUAL = 16  # Pixels. Longer ones are stray matches.


class MeshRefiner(nn.Module):
    """Carries the motion that the homographies leave from the keypoints to the mesh's vertices.

    Each vertex attends over the keypoints, by their residual motion and their offset from it.
    """

    config: RefinerConfig = RefinerConfig()
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, residuals: Array, offsets: Array, valid: Array) -> Array:
        """Predicts each vertex's residual motion, which is 0 until the network is trained.

        Args:
            residuals: (keypoints, 2), in pixels.
            offsets: (vertices, keypoints, 2), from vertex to keypoint, in frame lengths.
            valid: (keypoints,), false for padding.

        Returns:
            (vertices, 2), in pixels.
        """
        chex.assert_shape(residuals, (len(valid), 2))
        chex.assert_shape(offsets, (None, len(valid), 2))
        # Flax numbers these layers as they are made, so stored weights fix their order.
        dense = partial(nn.Dense, dtype=self.dtype)
        width = self.config.width

        motion_features = jnp.arcsinh(residuals)  # This tames stray matches.
        for channels in (width // 2, width // 2, width):
            motion_features = nn.leaky_relu(dense(channels)(motion_features))

        # These are (vertices, keypoints, ...).
        offsets = _OFFSET_SCALE * offsets
        squared_distance = jnp.sum(offsets**2, -1)
        position = jnp.concatenate([offsets, jnp.exp(-squared_distance)[..., None]], -1)
        position_features = nn.leaky_relu(dense(width // 4)(position))
        pair_features = dense(width // 4)(position_features) + dense(width // 4)(motion_features)
        pair_features = nn.leaky_relu(pair_features)
        logits = dense(1, use_bias=False)(pair_features)[..., 0].astype(jnp.float32)
        logits -= jnp.sqrt(squared_distance + 1e-6)
        attention = nn.softmax(jnp.where(valid, logits, -1e9)) * valid

        # These are (vertices, ...).
        bounded = jnp.clip(residuals, -_LONGEST_RESIDUAL, _LONGEST_RESIDUAL)
        mean_residual = jnp.matmul(attention, bounded, precision="highest")
        attended_pairs = jnp.einsum("vk,vkc->vc", attention, pair_features)
        features = jnp.concatenate([attention @ motion_features, attended_pairs], -1)
        for channels in (width, 3 * width // 4):
            features = nn.leaky_relu(dense(channels)(features))
        head = nn.Dense(3, kernel_init=nn.initializers.zeros, dtype=jnp.float32)
        shift, gain = jnp.split(head(features), [2], -1)
        return (shift + gain * mean_residual) * valid.any()
