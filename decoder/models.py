"""Finds the predictor and the models that a header names."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lfpcodec.bitstream.header import Header
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.errors import ModelError, check_kind
from lfpcodec.inference.device import Device, check_device
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import find_shipped
from lfpcodec.parallel import thread_count
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.registry import own_model, restore_predictor

ModelPaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def on_device(predictor: Predictor, device: Device) -> Predictor:
    """The same predictor, with its model's networks run on `device`."""
    model = predictor.model
    return restore_predictor(predictor.name, model.on(device)) if model and model.device != device else predictor


def make_toolkit(
    header: Header, predictor: Predictor, models: dict[str, Model], threads: int | None, device: Device = "cpu"
) -> Toolkit:
    """Runs every model's known-answer test, so that a platform which computes differently codes nothing."""
    threads = thread_count(threads)
    check_device(device)
    predictor, models = on_device(predictor, device), {name: model.on(device) for name, model in models.items()}
    for model in (predictor.model, *models.values()):
        if model is not None:
            model.check(threads)
    return Toolkit(header.video.geometry, header.profile, predictor, models, threads)


def list_models(paths: ModelPaths) -> list[Path]:
    """Model files, from the paths of files and of folders that hold them."""
    paths = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    for given in paths:
        check_kind("each of models", given, str | os.PathLike, "a path")
    return [
        file for path in map(Path, paths) for file in (sorted(path.glob("[!.]*.lfpm")) if path.is_dir() else [path])
    ]


def restore_toolkit(
    header: Header, embedded: bytes | None, paths: ModelPaths, threads: int | None, device: Device = "cpu"
) -> Toolkit:
    """Looks for each model in the stream, then in `paths`, then among those that ship."""
    at_hand = [Model.from_bytes(embedded)] if embedded else []
    return _assemble(header, [*at_hand, *map(Model.load, list_models(paths))], threads, device)


@dataclass(frozen=True)
class Recipe:
    """What another process needs to make the same toolkit."""

    header: Header
    models: tuple[Model, ...]
    """Those that don't ship."""
    threads: int | None
    device: Device

    @classmethod
    def of(cls, header: Header, toolkit: Toolkit, threads: int | None) -> "Recipe":
        named = {toolkit.predictor.name: toolkit.predictor.model, **toolkit.models}.items()
        foreign = (model for name, model in named if model and not find_shipped(model.digest, name))
        return cls(header, tuple(foreign), threads, next((model.device for _, model in named if model), "cpu"))

    def toolkit(self) -> Toolkit:
        return _assemble(self.header, self.models, self.threads, self.device)


def _assemble(header: Header, at_hand: Sequence[Model], threads: int | None, device: Device) -> Toolkit:
    def find(digest: str, name: str) -> Model:
        given = next((model for model in at_hand if model.digest.startswith(digest)), None)
        model = given or find_shipped(digest, name) or own_model(name)
        if model is None or not model.digest.startswith(digest):
            raise ModelError(
                f"the stream needs the model of {name!r} whose SHA-256 begins {digest}: "
                "supply it with --model FILE or FOLDER, or upgrade lfpcodec if a later release ships it"
            )
        return model

    names = header.profile.models
    if len(names) != len(header.shared_models):
        raise ModelError("the stream uses other coding tools than this lfpcodec has, so upgrade lfpcodec")
    models = {name: find(digest, name) for name, digest in zip(names, header.shared_models, strict=True)}
    model = find(header.predictor_model, header.predictor) if header.predictor_model else None
    return make_toolkit(header, restore_predictor(header.predictor, model), models, threads, device)
