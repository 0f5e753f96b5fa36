"""Converts the official PyTorch checkpoint of PWC-Net."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ovs_jax.errors import InputError


def convert_pwc(state: Mapping[str, Any]) -> dict[str, Any]:
    """Flax variables from a state dict with keys such as `conv1a.0.weight` and `predict_flow6.bias`."""
    params: dict[str, dict[str, np.ndarray]] = {}
    for key, value in state.items():
        layer, *_, kind = key.removeprefix("module.").split(".")
        if layer != "deconv2":  # The official model holds this layer and never runs it.
            array = np.asarray(value, np.float32)
            # Convolutions are (out, in, h, w) and transposed ones (in, out, h, w); one permutation serves both.
            entry = {"kernel": array.transpose(2, 3, 1, 0)} if kind == "weight" else {"bias": array}
            params.setdefault(layer, {}).update(entry)
    return {"params": params}


def read_pwc(path: Path) -> dict[str, Any]:
    """Flax variables from the checkpoint file itself. PyTorch reads it, in the mode that runs no code."""
    try:
        import torch
    except ImportError as error:
        raise InputError(
            f"{path}: reading a PyTorch checkpoint needs PyTorch: pip install torch"
        ) from error
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return convert_pwc(state.get("state_dict", state))
    except OSError:
        raise
    except Exception as error:  # PyTorch's reader has no error type of its own.
        raise InputError(f"{path}: not a PyTorch checkpoint of plain tensors") from error
