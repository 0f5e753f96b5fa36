"""Holds the Flax ResNet-50 and PWC-Net against PyTorch's operators on the same weights. Needs `pip install torch`.

    python benchmarks/torch_parity.py

ResNet-50 has timm's ImageNet weights. PWC-Net has random ones, saved and read in the official checkpoint's layout.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

from ovs_jax.config import PWCConfig
from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet
from ovs_jax.models.pwc import PWCNet
from ovs_jax.models.resnet import ResNet
from ovs_jax.weights.networks import initialize

ENCODER, TOLERANCE = "timm/resnet50.a1_in1k", 1e-4
State = dict[str, torch.Tensor]


def resnet(state: State, x: torch.Tensor) -> list[torch.Tensor]:
    def layer(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = state[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(
            x,
            *(state[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")),
        )

    x, stages = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1), []
    for stage, count in enumerate((3, 4, 6, 3), 1):
        for index in range(count):
            name, stride, y = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1, x
            for k in (1, 2, 3):
                y = layer(y.relu(), f"{name}.conv{k}", f"{name}.bn{k}", stride if k == 2 else 1)
            x = (
                y
                + (x if index else layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride))
            ).relu()
        stages.append(x)
    return stages


def pwc(state: State, pair: torch.Tensor) -> torch.Tensor:
    def conv(x: torch.Tensor, name: str, stride: int = 1, dilation: int = 1) -> torch.Tensor:
        y = functional.conv2d(
            x, state[f"{name}.weight"], state[f"{name}.bias"], stride, dilation, dilation
        )
        return y if y.shape[1] == 2 else functional.leaky_relu(y, 0.1)

    def up(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.conv_transpose2d(x, state[f"{name}.weight"], state[f"{name}.bias"], 2, 1)

    features = [pair.flip(1)]
    for level in range(1, 7):
        first, second = (
            f"conv{level}{suffix}" for suffix in (("aa", "a") if level == 6 else ("a", "aa"))
        )
        features.append(conv(conv(conv(features[-1], first, 2), second), f"conv{level}b"))
    context: list[torch.Tensor] = []
    for level, scale in ((6, 0), (5, 0.625), (4, 1.25), (3, 2.5), (2, 5)):
        own, other = features[level].split(1)
        height, width = own.shape[2:]
        if context:
            grid = torch.stack(
                torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1
            )
            grid = (
                2
                * (grid + scale * context[0].permute(0, 2, 3, 1))
                / torch.tensor([width - 1, height - 1])
                - 1
            )
            other, inside = (
                functional.grid_sample(x, grid, align_corners=True)
                for x in (other, torch.ones_like(other))
            )
            other, context = other * (inside >= 0.9999), [own, *context]
        costs = (
            functional.unfold(other, 9, padding=4).view(1, -1, 81, height, width) * own[:, :, None]
        ).mean(1)
        x = torch.cat([functional.leaky_relu(costs, 0.1), *context], 1)
        for index in range(5):
            x = torch.cat([conv(x, f"conv{level}_{index}"), x], 1)
        flow = conv(x, f"predict_flow{level}")
        context = [up(flow, f"deconv{level}"), up(x, f"upfeat{level}")] if level > 2 else []
    for index, dilation in enumerate((1, 2, 4, 8, 16, 1, 1), 1):
        x = conv(x, f"dc_conv{index}", dilation=dilation)
    return flow + x


def report(name: str, ours: jax.Array, theirs: torch.Tensor) -> bool:
    difference = np.abs(ours - theirs.permute(0, 2, 3, 1).numpy()).max()
    print(f"{name}: largest difference {difference:.1e}, largest value {theirs.abs().max():.1f}")
    return bool(difference < TOLERANCE)


def main() -> int:
    jax.config.update("jax_default_matmul_precision", "highest")
    rng = np.random.default_rng(0)
    images = rng.random((2, 128, 192, 3), np.float32)
    tensors = torch.from_numpy(images).permute(0, 3, 1, 2)
    ours = jax.jit(ResNet(64, (3, 4, 6, 3)).apply)(read_resnet(ENCODER), images)
    theirs = resnet(load_file(hf_hub_download(ENCODER, "model.safetensors")), tensors)
    agree = [report(f"ResNet-50 stage {k + 1}", ours[k], theirs[k]) for k in range(4)]

    state = {}
    for name, layer in jax.eval_shape(lambda: initialize("flow", PWCConfig(), jax.random.key(0)))[
        "params"
    ].items():
        shape = layer["kernel"].shape[::-1]
        weight = (
            rng.standard_normal(shape, np.float32)
            * (2 / layer["kernel"].size * layer["bias"].size) ** 0.5
        )
        state[f"{name}.weight"] = torch.from_numpy(weight)
        state[f"{name}.bias"] = torch.from_numpy(
            rng.standard_normal(layer["bias"].shape, np.float32) / 10
        )
    with tempfile.TemporaryDirectory() as folder:
        torch.save({"state_dict": state}, path := Path(folder) / "pwc_net.pth.tar")
        variables = read_pwc(path)
    flows = jax.jit(
        lambda v: PWCNet(PWCConfig()).apply(v, images[:1], images[1:], method="pyramid")
    )(variables)
    agree.append(report("PWC-Net", flows[-1], pwc(state, tensors)))
    return int(not all(agree))


if __name__ == "__main__":
    sys.exit(main())
