"""The models that ship with lfpcodec.

The encoder takes them by name, and the decoder by hash. So a model that is replaced stays in the folder for its
streams, under any other name, such as `flow-0.1.lfpm`.
"""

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


def find_shipped(digest: str, likely_name: str) -> Model | None:
    """The shipped model whose hash begins with `digest`. Models are slow to load, so the likely one goes first."""
    models = map(shipped_model, sorted(shipped_names(), key=lambda name: name != likely_name))
    return next((model for model in models if model.digest.startswith(digest)), None)
