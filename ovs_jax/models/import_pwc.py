"""Converts the official PyTorch checkpoint of PWC-Net."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ovs_jax.errors import InputError

_UNUSED_LAYER = "deconv2"  # The official model holds it and never runs it.


def convert_pwc(state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `PWCNet`'s variables, from a state dict with keys such as `conv1a.0.weight`."""
    params: dict[str, dict[str, np.ndarray]] = {}
    for key, value in state.items():
        layer, *_, kind = key.removeprefix("module.").split(".")
        if layer == _UNUSED_LAYER:
            continue
        array = np.asarray(value, np.float32)
        if kind == "weight":
            # A convolution is (out, in, h, w) and a transposed one (in, out, h, w). Flax wants the
            # same permutation of both.
            params.setdefault(layer, {})["kernel"] = array.transpose(2, 3, 1, 0)
        else:
            params.setdefault(layer, {})["bias"] = array
    return {"params": params}


def read_pwc(path: Path) -> dict[str, Any]:
    """Returns `PWCNet`'s variables from a checkpoint, which PyTorch reads without running code."""
    try:
        import torch
    except ImportError as error:
        advice = "reading a PyTorch checkpoint needs PyTorch: pip install torch"
        raise InputError(f"{path}: {advice}") from error
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return convert_pwc(state.get("state_dict", state))
    except OSError:
        raise
    except Exception as error:  # PyTorch's reader has no error type of its own.
        raise InputError(f"{path}: not a PyTorch checkpoint of plain tensors") from error
