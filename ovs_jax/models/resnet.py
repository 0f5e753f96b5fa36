"""ResNet (He et al., 2016). Its layers are named as in timm and torchvision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class ConvNorm(nn.Module):
    """A convolution, and then batch norm."""

    width: int
    kernel: int
    stride: int = 1
    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None  # The `pmap` axis that batch statistics are averaged over.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps (N, H, W, C) to (N, H / stride, W / stride, width)."""
        conv = nn.Conv(
            self.width,
            (self.kernel, self.kernel),
            self.stride,
            padding=self.kernel // 2,  # Symmetric, as in PyTorch. "SAME" is not, at stride 2.
            use_bias=False,
            kernel_init=nn.initializers.he_normal(),
            dtype=self.dtype,
            name="conv",
        )
        norm = nn.BatchNorm(
            not self.train, momentum=0.9, dtype=self.dtype, axis_name=self.axis_name, name="bn"
        )
        return norm(conv(x))


class Bottleneck(nn.Module):
    """One residual block, with its stride on the 3×3 convolution."""

    width: int
    stride: int
    conv_norm: Callable[..., nn.Module]  # `ConvNorm`, with the settings that all layers share.

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps (N, H, W, C) to (N, H / stride, W / stride, 4 × width)."""
        residual = nn.relu(self.conv_norm(self.width, 1, name="1")(x))
        residual = nn.relu(self.conv_norm(self.width, 3, self.stride, name="2")(residual))
        residual = self.conv_norm(4 * self.width, 1, name="3")(residual)
        if x.shape != residual.shape:
            x = self.conv_norm(4 * self.width, 1, self.stride, name="downsample")(x)
        return nn.relu(x + residual)


class BasicBlock(nn.Module):
    """The residual block of ResNet-18 and ResNet-34."""

    width: int
    stride: int
    conv_norm: Callable[..., nn.Module]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps (N, H, W, C) to (N, H / stride, W / stride, width)."""
        residual = nn.relu(self.conv_norm(self.width, 3, self.stride, name="1")(x))
        residual = self.conv_norm(self.width, 3, name="2")(residual)
        if x.shape != residual.shape:
            x = self.conv_norm(self.width, 1, self.stride, name="downsample")(x)
        return nn.relu(x + residual)


class ResNet(nn.Module):
    """The encoder. Its defaults make ResNet-50.

    Attributes:
        width: The stem's channels.
        blocks: The number of blocks in each stage.
        conv_norm: `ConvNorm`, with the settings that all layers share.
        remat: Whether blocks are recomputed in the backward pass.
        stem: The kernel size of the first convolution.
        frozen: Whether batch norm keeps its statistics while training, except in the stem.
        block: The kind of residual block.
    """

    width: int = 64
    blocks: tuple[int, ...] = (3, 4, 6, 3)
    conv_norm: Callable[..., nn.Module] = ConvNorm
    remat: bool = False
    stem: int = 7
    frozen: bool = False
    block: type[Bottleneck | BasicBlock] = Bottleneck

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        """Maps (N, H, W, C) to each stage's features, at 1/4, 1/8, ... of that size."""
        x = nn.relu(self.conv_norm(self.width, self.stem, 2, name="stem")(x))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))

        block = nn.remat(self.block) if self.remat else self.block
        conv_norm = partial(self.conv_norm, train=False) if self.frozen else self.conv_norm
        stages = []
        for stage, count in enumerate(self.blocks):
            width = self.width * 2**stage
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                x = block(width, stride, conv_norm, name=f"layer{stage + 1}.{index}")(x)
            stages.append(x)
        return stages
