"""Starts the U-Net's encoder from an ImageNet ResNet in timm's layout."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from ovs_jax.errors import InputError
from ovs_jax.models.unet import INPUTS

_NORM = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}


def convert_resnet(state: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Variables for `ResNet` from a state dict with keys such as `layer2.0.bn1.running_mean`."""
    flat = {}
    for key, value in state.items():
        *path, kind = key.split(".")
        if path[0] == "fc" or kind not in _NORM:
            continue
        if len(path) == 1:
            module: tuple[str, ...] = ("stem",)
        else:
            module = (".".join(path[:2]), "downsample" if path[2] == "downsample" else path[2][-1])
        if value.ndim == 4:
            flat["params", *module, "conv", "kernel"] = value.transpose(2, 3, 1, 0)
        else:
            flat[_NORM[kind][0], *module, "bn", _NORM[kind][1]] = value
    return dict(unflatten_dict(flat))


def widen_stem(variables: dict[str, Any]) -> dict[str, Any]:
    """The same encoder for the 15 inputs: it sees the mean of the two pictures, and at first nothing else."""
    kernel = variables["params"]["stem"]["conv"]["kernel"]
    wide = np.pad(np.tile(kernel / 2, (1, 1, 2, 1)), [(0, 0), (0, 0), (0, INPUTS - 6), (0, 0)])
    stem = {**variables["params"]["stem"], "conv": {"kernel": wide}}
    return {**variables, "params": {**variables["params"], "stem": stem}}


def read_resnet(name: str) -> dict[str, Any]:
    """`ResNet` variables from a safetensors file, or from a Hugging Face model such as timm/resnet50.a1_in1k."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        return convert_resnet(
            load_file(name if Path(name).is_file() else hf_hub_download(name, "model.safetensors"))
        )
    except Exception as error:  # Network, hub and file errors share no base class.
        raise InputError(
            f"{name}: cannot load this encoder: {str(error).strip().splitlines()[0]}"
        ) from error
