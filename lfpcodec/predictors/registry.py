"""Finds predictors by name: the built-in ones, and those that other packages add through an entry point."""

from __future__ import annotations

import os
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, cast

from lfpcodec.errors import ModelError
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model, shipped_names
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.guard import GuardedPredictor, plugin_errors
from lfpcodec.predictors.network import FRAME_NETWORK, NetworkPredictor

GROUP = "lfpcodec.predictors"
ADAPTERS = "lfpcodec.adapters"
"""The entry points that make a predictor from a framework's class. The training code plugs torch in there."""
PAPER_NETWORKS = ("crnn", "clstm", "crnn-stateless", "clstm-stateless", "fcnn")

_BUILT_IN = {
    "previous": "lfpcodec.predictors.previous:PreviousPredictor",
    "flow": "lfpcodec.predictors.flow.predictor:FlowPredictor",
    **dict.fromkeys(PAPER_NETWORKS, "lfpcodec.predictors.network:NetworkPredictor"),
}


def predictor_names() -> list[str]:
    """The built-in predictors, and then the plugins. No plugin is imported."""
    return [*_BUILT_IN, *sorted(entry_points(group=GROUP).names - set(_BUILT_IN))]


def load_predictor(name_or_path: str | os.PathLike[str]) -> Predictor:
    """A predictor to encode with: an installed one by its name, or a model file by its path."""
    name = os.fspath(name_or_path)
    if not isinstance(name_or_path, str) or _entry(name) is None:
        if not Path(name).is_file():
            raise ModelError(f"{name!r} is not a model file or a predictor ({', '.join(predictor_names())})")
        model = Model.load(name)
        owner = model.metadata.get("predictor")
        if not isinstance(owner, str):
            raise ModelError(f"{name} is not a predictor's model")
        return restore_predictor(owner, model)
    ships = name in _BUILT_IN and name in shipped_names()
    return restore_predictor(name, shipped_model(name) if ships else None)


def model_files(name_or_path: str) -> list[str]:
    """The file that `load_predictor` reads for it, if any."""
    return [] if name_or_path in predictor_names() else [name_or_path]


def own_model(name: str) -> Model | None:
    """The model that an installed predictor has when it is used by name. A plugin's may have no file."""
    return load_predictor(name).model if name in predictor_names() else None


def restore_predictor(name: str, model: Model | None) -> Predictor:
    """The predictor that a stream's header names. The name only selects among what is installed."""
    if model is not None and FRAME_NETWORK in model.networks and "predicts_change" in model.metadata:
        return NetworkPredictor(name, model)  # self-contained, so its plugin needn't be installed
    target = load_target(name)
    if name in _BUILT_IN:
        return cast(Predictor, target(name, model))
    with plugin_errors(name):
        if issubclass(target, Predictor):
            return GuardedPredictor(name, target(name, model))
        return GuardedPredictor(name, entry_points(group=ADAPTERS)["torch"].load()(name, model))


def load_target(name: str) -> type[Any]:
    """The class that a name stands for: a `Predictor`, or a plugin's torch module."""
    entry = _entry(name)
    if entry is None:
        raise ModelError(f"predictor {name!r} isn't installed: install its package, or upgrade lfpcodec")
    with plugin_errors(name):
        target = entry.load()
    if not isinstance(target, type):
        raise ModelError(f"predictor {name!r} must name a class, and {entry.value} isn't one")
    return target


def _entry(name: str) -> EntryPoint | None:
    if name in _BUILT_IN:
        return EntryPoint(name, _BUILT_IN[name], GROUP)
    found = {entry.value: entry for entry in entry_points(group=GROUP, name=name)}
    if len(found) > 1:
        raise ModelError(f"several packages provide predictor {name!r}: {', '.join(sorted(found))}")
    return next(iter(found.values()), None)


def describe_model(model: Model) -> str:
    """A model's size, in words."""
    parameters = model.metadata.get("parameters")
    size = f"{parameters:,} parameters" if isinstance(parameters, int) else f"{len(model.data):,} bytes"
    if FRAME_NETWORK not in model.networks:
        return size
    return f"{size}, {model.networks[FRAME_NETWORK].multiply_adds:,.0f} multiply-adds a pixel"
