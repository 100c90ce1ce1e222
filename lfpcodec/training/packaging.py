"""Makes a model file's contents from a frame network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from lfpcodec.errors import ModelError
from lfpcodec.inference.model import MAX_DESCRIPTION_BYTES, MAX_MODEL_BYTES, Model
from lfpcodec.predictors.guard import plugin_errors
from lfpcodec.predictors.network import FRAME_NETWORK, check_frame_network
from lfpcodec.training.frame_network import FrameNetwork, Unrolled
from lfpcodec.training.quantisation.export import export
from lfpcodec.training.weights import as_bytes


def package(name: str, unrolled: Unrolled, notes: Mapping[str, Any]) -> Model:
    """An integer model. A network with no integer form gives its weights alone, which need its plugin to run."""
    network = unrolled.network
    metadata = {**notes, "predictor": name, "predicts_change": network.predicts_change}
    metadata["parameters"] = sum(parameter.numel() for parameter in network.parameters())
    if unrolled.quantised:
        return Model.build(networks={FRAME_NETWORK: export(unrolled.quantised)}, metadata=metadata)
    tables = {key: as_bytes(tensor).numpy() for key, tensor in network.state_dict().items()}
    return Model.build(tables=tables, metadata=metadata)


def check_exportable(name: str, network: FrameNetwork) -> None:
    """Raises now what would otherwise be raised after training: a wrong interface, or a size past a limit."""
    unrolled = Unrolled(network).eval()
    frames = torch.zeros(1, network.history, 16, 16)
    with plugin_errors(name), torch.no_grad():
        prediction, _ = unrolled(frames, network.initial_state(frames))
    unrolled.train()
    if prediction.shape != (1, 1, 16, 16):
        raise ModelError(f"predictor {name!r} must return one channel at the frame's size")
    if unrolled.quantised:
        unrolled.calibrate([frames])
        check_frame_network(export(unrolled.quantised))
    size = sum(t.numel() * (1 if unrolled.quantised else t.element_size()) for t in network.state_dict().values())
    if size > MAX_MODEL_BYTES - MAX_DESCRIPTION_BYTES:
        raise ModelError(f"{name} is too large for a model file, which holds {MAX_MODEL_BYTES >> 20} MiB")
