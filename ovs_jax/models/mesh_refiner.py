"""DUT's motion refinement network (Xu, Zhang, Maybank and Tao): what the planes leave, from keypoints to vertices."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import RefinerConfig


class MeshRefiner(nn.Module):
    """Each vertex attends over the keypoints, by their residual motion and their offset from it."""

    config: RefinerConfig
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, residuals: Array, offsets: Array, valid: Array) -> Array:
        """`residuals` (K, 2) in pixels, `offsets` (V, K, 2) in frame lengths and `valid` (K,), to (V, 2) pixels."""
        dense, width = partial(nn.Dense, dtype=self.dtype), self.config.width
        motion = jnp.arcsinh(residuals)  # Stray matches are far longer than the rest.
        for each in (width // 2, width // 2, width):
            motion = nn.leaky_relu(dense(each)(motion))
        distance2 = jnp.sum((8 * offsets) ** 2, -1)
        place = nn.leaky_relu(
            dense(width // 4)(jnp.concatenate([8 * offsets, jnp.exp(-distance2)[..., None]], -1))
        )
        pair = nn.leaky_relu(dense(width // 4)(place) + dense(width // 4)(motion))
        score = dense(1, use_bias=False)(pair)[..., 0].astype(jnp.float32) - jnp.sqrt(
            distance2 + 1e-6
        )
        attention = nn.softmax(jnp.where(valid, score, -1e9)) * valid
        nearby = jnp.einsum(
            "vk,kc->vc", attention, jnp.clip(residuals, -16, 16), precision="highest"
        )
        x = jnp.concatenate([attention @ motion, jnp.einsum("vk,vkc->vc", attention, pair)], -1)
        for each in (width, 3 * width // 4):
            x = nn.leaky_relu(dense(each)(x))
        output = nn.Dense(3, kernel_init=nn.initializers.zeros, dtype=jnp.float32)(x)
        return (output[:, :2] + output[:, 2:] * nearby) * valid.any()
