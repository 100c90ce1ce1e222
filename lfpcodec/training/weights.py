"""Float weights and checkpoints, which are safetensors files with JSON notes, and the networks that they fit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from lfpcodec.errors import ModelError, SettingsError
from lfpcodec.files import create_output
from lfpcodec.inference.store import MODELS, shipped_names
from lfpcodec.predictors.guard import plugin_errors
from lfpcodec.predictors.registry import load_target
from lfpcodec.training.architectures import ARCHITECTURES
from lfpcodec.training.frame_network import FrameNetwork, as_frame_network
from lfpcodec.training.recipes import MAX_SIZE, SIZES, companion

WEIGHTS = ".safetensors"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with create_output(path, overwrite=True) as file:
        file.write(safetensors.torch.save(copies, {"lfpcodec": json.dumps(notes, sort_keys=True)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise ModelError(f"can't read {path}: there is no such file")
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads((file.metadata() or {})["lfpcodec"])
            notes["sizes"], notes["predicts_change"] = dict(notes["sizes"]), bool(notes["predicts_change"])
            return {name: file.get_tensor(name) for name in file.keys()}, notes  # noqa: SIM118
    except (SafetensorError, KeyError, OSError, TypeError, ValueError) as error:
        raise ModelError(f"{path} isn't from `lfpcodec train`, or is damaged") from error


def weights_path(name_or_path: str) -> Path:
    """The float weights of a shipped model, those beside a model file, or a weights file itself."""
    path = MODELS / f"{name_or_path}.lfpm" if name_or_path in shipped_names() else Path(name_or_path)
    return path if path.suffix == WEIGHTS else companion(path, WEIGHTS)


def check_sizes(sizes: Mapping[str, int]) -> None:
    if not all(key in SIZES and type(size) is int and 0 < size <= MAX_SIZE for key, size in sizes.items()):
        raise ModelError(f"a network's sizes are its {' and '.join(SIZES)}, from 1 to {MAX_SIZE}")


def build_network(name: str, sizes: Mapping[str, int], predicts_change: bool) -> FrameNetwork:
    """One of the paper's networks, or a plugin's, which decides for itself whether it predicts a change."""
    check_sizes(sizes)
    if name in ARCHITECTURES:
        network = ARCHITECTURES[name](**sizes)
        network.predicts_change = predicts_change
        return network
    target = load_target(name)
    if not issubclass(target, nn.Module):
        raise SettingsError(f"{name} isn't a torch module: train flow, {', '.join(ARCHITECTURES)} or a plugin's module")
    with plugin_errors(name):
        return as_frame_network(target(**sizes))


def fill(network: nn.Module, tensors: Mapping[str, Tensor], source: object) -> None:
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(f"the weights in {source} are for another architecture or size") from error


def as_bytes(tensor: Tensor) -> Tensor:
    """A tensor's bits, which is how a model file holds the weights of a network with no integer form."""
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
