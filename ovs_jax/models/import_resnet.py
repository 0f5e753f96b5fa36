"""Starts the U-Net's encoder from an ImageNet ResNet in timm's layout."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from ovs_jax.errors import InputError
from ovs_jax.models.unet import INPUT_CHANNELS

# Flax's collection and name for each of batch norm's arrays.
_BATCH_NORM = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}
# A weights file omits its frozen encoder, and fits only the values that it was trained with.
_REVISIONS = {"timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef"}


def read_resnet(name: str) -> dict[str, Any]:
    """Returns `ResNet`'s variables, from a safetensors file or a model on Hugging Face.

    A model is named as OWNER/NAME or OWNER/NAME@REVISION. The shipped weights' one is pinned.
    """
    try:
        path = name if Path(name).is_file() else _download(name)
        return convert_resnet(load_file(path))
    except Exception as error:  # Network, hub and file errors share no base class.
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: cannot load this encoder: {cause}") from error


def convert_resnet(state: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Returns `ResNet`'s variables, from a state dict with keys such as `layer2.0.bn1.bias`."""
    flat = {}
    for key, value in state.items():
        *path, kind = key.split(".")
        if path[0] == "fc" or kind not in _BATCH_NORM:
            continue
        if value.ndim == 4:
            flat["params", *_flax_module(path), "conv", "kernel"] = value.transpose(2, 3, 1, 0)
        else:
            collection, name = _BATCH_NORM[kind]
            flat[collection, *_flax_module(path), "bn", name] = value
    return dict(unflatten_dict(flat))


def widen_stem(variables: dict[str, Any]) -> dict[str, Any]:
    """Fits an RGB encoder to Eq. 3's inputs. It starts by seeing only the two pictures' mean."""
    stem = variables["params"]["stem"]
    two_pictures = np.tile(stem["conv"]["kernel"] / 2, (1, 1, 2, 1))  # (h, w, 6, out)
    other_channels = INPUT_CHANNELS - two_pictures.shape[2]
    kernel = np.pad(two_pictures, [(0, 0), (0, 0), (0, other_channels), (0, 0)])
    params = {**variables["params"], "stem": {**stem, "conv": {"kernel": kernel}}}
    return {**variables, "params": params}


def _download(name: str) -> str:
    model, _, revision = name.partition("@")
    return hf_hub_download(model, "model.safetensors", revision=revision or _REVISIONS.get(model))


def _flax_module(path: list[str]) -> tuple[str, ...]:
    """Returns the path of the `ConvNorm` that holds one of timm's layers."""
    if len(path) == 1:
        return ("stem",)
    stage, block, layer = path[:3]
    return f"{stage}.{block}", layer if layer == "downsample" else layer[-1]
