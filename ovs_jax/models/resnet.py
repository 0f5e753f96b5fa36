"""A bottleneck ResNet (He et al., 2016) that returns its stages. Layers are named as in timm and torchvision."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class ConvNorm(nn.Module):
    """Convolution and batch norm. Padding is symmetric, as in PyTorch; Flax's "SAME" is not at stride 2."""

    width: int
    kernel: int
    stride: int = 1
    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None  # The devices that batch statistics are shared over.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        start, size = nn.initializers.he_normal(), (self.kernel, self.kernel)
        x = nn.Conv(
            self.width,
            size,
            self.stride,
            self.kernel // 2,
            use_bias=False,
            kernel_init=start,
            dtype=self.dtype,
            name="conv",
        )(x)
        return nn.BatchNorm(
            not self.train, momentum=0.9, dtype=self.dtype, axis_name=self.axis_name, name="bn"
        )(x)


class Bottleneck(nn.Module):
    """One residual block, with its stride on the 3×3 convolution."""

    width: int
    stride: int
    layer: Any  # `ConvNorm`, with the settings that all layers share.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = nn.relu(self.layer(self.width, 1, name="1")(x))
        y = nn.relu(self.layer(self.width, 3, self.stride, name="2")(y))
        y = self.layer(4 * self.width, 1, name="3")(y)
        if x.shape != y.shape:
            x = self.layer(4 * self.width, 1, self.stride, name="downsample")(x)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Features at 1/4, 1/8, ... of the input's size. A width of 64 and blocks (3, 4, 6, 3) make ResNet-50."""

    width: int
    blocks: tuple[int, ...]
    layer: Any = ConvNorm
    remat: bool = False
    stem: int = 7
    frozen: bool = False  # Past the stem, batch norm keeps its statistics while training.

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        block = nn.remat(Bottleneck) if self.remat else Bottleneck
        x = nn.relu(self.layer(self.width, self.stem, 2, name="stem")(x))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        stages, layer = [], partial(self.layer, train=False) if self.frozen else self.layer
        for stage, count in enumerate(self.blocks):
            for index in range(count):
                stride = 2 if stage and not index else 1
                x = block(self.width * 2**stage, stride, layer, name=f"layer{stage + 1}.{index}")(x)
            stages.append(x)
        return stages
