"""The models that ship with lfpcodec."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from lfpcodec.errors import ModelError
from lfpcodec.inference.model import Model

MODELS = Path(__file__).parent.parent / "models"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in MODELS.glob("*.lfpm"))


@cache
def shipped_model(name: str) -> Model:
    if name not in shipped_names():
        raise ModelError(f"no model called {name!r} ships with this version of lfpcodec")
    return Model.load(MODELS / f"{name}.lfpm")
