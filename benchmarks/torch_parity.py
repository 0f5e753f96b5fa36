"""Holds the Flax ResNet-50 and PWC-Net against PyTorch's operators, on the same weights.

    pip install torch
    python benchmarks/torch_parity.py

ResNet-50 has timm's ImageNet weights. PWC-Net has random ones, which are saved and read in the
official checkpoint's layout.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional

from ovs_jax.models.import_pwc import read_pwc
from ovs_jax.models.import_resnet import read_resnet
from ovs_jax.models.pwc import PWCNet
from ovs_jax.models.resnet import ResNet

ENCODER = "timm/resnet50.a1_in1k"
TOLERANCE = 1e-4
State = dict[str, torch.Tensor]


def resnet(state: State, x: torch.Tensor) -> list[torch.Tensor]:
    """Runs ResNet-50 in PyTorch, and returns its stages."""

    def layer(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = state[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        keys = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(state[f"{norm}.{key}"] for key in keys))

    x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    stages = []
    for stage, count in enumerate((3, 4, 6, 3), 1):
        for index in range(count):
            name = f"layer{stage}.{index}"
            stride = 2 if stage > 1 and index == 0 else 1
            residual = layer(x, f"{name}.conv1", f"{name}.bn1").relu()
            residual = layer(residual, f"{name}.conv2", f"{name}.bn2", stride).relu()
            residual = layer(residual, f"{name}.conv3", f"{name}.bn3")
            if index == 0:
                x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + residual).relu()
        stages.append(x)
    return stages


def warp_or_zero(features: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
    """Warps features backward in PyTorch, with zeros where the flow leaves the picture."""
    height, width = features.shape[2:]
    grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1)
    targets = 2 * (grid + flow.permute(0, 2, 3, 1)) / torch.tensor([width - 1, height - 1]) - 1
    inside = functional.grid_sample(torch.ones_like(features), targets, align_corners=True)
    return functional.grid_sample(features, targets, align_corners=True) * (inside >= 0.9999)


def pwc(state: State, pair: torch.Tensor) -> torch.Tensor:
    """Runs PWC-Net in PyTorch, and returns its finest flow."""

    def conv(x: torch.Tensor, name: str, stride: int = 1, dilation: int = 1) -> torch.Tensor:
        parameters = state[f"{name}.weight"], state[f"{name}.bias"]
        y = functional.conv2d(x, *parameters, stride, dilation, dilation)
        is_flow = y.shape[1] == 2
        return y if is_flow else functional.leaky_relu(y, 0.1)

    def up(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.conv_transpose2d(x, state[f"{name}.weight"], state[f"{name}.bias"], 2, 1)

    features = [pair.flip(1)]
    for level in range(1, 7):
        strided, middle = ("aa", "a") if level == 6 else ("a", "aa")
        x = conv(features[-1], f"conv{level}{strided}", 2)
        features.append(conv(conv(x, f"conv{level}{middle}"), f"conv{level}b"))
    context: list[torch.Tensor] = []
    for level, scale in ((6, 0), (5, 0.625), (4, 1.25), (3, 2.5), (2, 5)):
        first, second = features[level].split(1)
        if context:
            second = warp_or_zero(second, scale * context[0])
            context = [first, *context]
        shifted = functional.unfold(second, 9, padding=4).view(1, -1, 81, *first.shape[2:])
        costs = (shifted * first[:, :, None]).mean(1)
        x = torch.cat([functional.leaky_relu(costs, 0.1), *context], 1)
        for index in range(5):
            x = torch.cat([conv(x, f"conv{level}_{index}"), x], 1)
        flow = conv(x, f"predict_flow{level}")
        context = [up(flow, f"deconv{level}"), up(x, f"upfeat{level}")] if level > 2 else []
    for index, dilation in enumerate((1, 2, 4, 8, 16, 1, 1), 1):
        x = conv(x, f"dc_conv{index}", dilation=dilation)
    return flow + x


def random_pwc_state(rng: np.random.Generator) -> State:
    """Returns random weights for PWC-Net, under the official checkpoint's keys."""
    picture = np.zeros((1, 64, 64, 3), np.float32)
    shapes = jax.eval_shape(PWCNet().init, jax.random.key(0), picture, picture)
    state = {}
    for name, layer in shapes["params"].items():
        fan_in = layer["kernel"].size / layer["bias"].size
        weight = rng.standard_normal(layer["kernel"].shape[::-1], np.float32) * (2 / fan_in) ** 0.5
        bias = rng.standard_normal(layer["bias"].shape, np.float32) / 10
        state[f"{name}.weight"] = torch.from_numpy(weight)
        state[f"{name}.bias"] = torch.from_numpy(bias)
    return state


def report(name: str, ours: jax.Array, theirs: torch.Tensor) -> bool:
    """Prints how far two results differ, and tells whether they agree."""
    difference = np.abs(ours - theirs.permute(0, 2, 3, 1).numpy()).max()
    print(f"{name}: largest difference {difference:.1e}, largest value {theirs.abs().max():.1f}")
    return bool(difference < TOLERANCE)


def main() -> int:
    """Compares both networks, and returns 1 if either differs."""
    jax.config.update("jax_default_matmul_precision", "highest")
    rng = np.random.default_rng(0)
    images = rng.random((2, 128, 192, 3), np.float32)
    tensors = torch.from_numpy(images).permute(0, 3, 1, 2)
    ours = jax.jit(ResNet().apply)(read_resnet(ENCODER), images)
    theirs = resnet(load_file(hf_hub_download(ENCODER, "model.safetensors")), tensors)
    agree = [report(f"ResNet-50 stage {k + 1}", ours[k], theirs[k]) for k in range(4)]

    state = random_pwc_state(rng)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pwc_net.pth.tar"
        torch.save({"state_dict": state}, path)
        variables = read_pwc(path)
    pyramid = jax.jit(partial(PWCNet().apply, method="pyramid"))(variables, images[:1], images[1:])
    agree.append(report("PWC-Net", pyramid[-1], pwc(state, tensors)))
    return int(not all(agree))


if __name__ == "__main__":
    sys.exit(main())
