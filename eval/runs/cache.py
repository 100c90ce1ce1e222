"""Finished measurements, each stored under a hash of all that decides it."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from lfpcodec.errors import OutputError
from lfpcodec.files import create_output, os_errors_as
from lfpcodec.inference.store import shipped_model, shipped_names
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.registry import load_target, predictor_names

_MEASURING = ("eval.anchors", "eval.benchmarks", "eval.metrics", "eval.runs", "video")


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lfpcodec" / "points"


def key_of(*parts: object) -> str:
    """Each part's `repr` must say all that matters about it."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Cache:
    """A folder of JSON files. A damaged one counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with os_errors_as(OutputError, f"keep results in {folder}"):
            folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: str) -> Any:
        try:
            return json.loads((self.folder / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def put(self, key: str, value: object) -> None:
        with create_output(self.folder / f"{key}.json", overwrite=True) as file:
            file.write(json.dumps(value).encode())


def hash_files(paths: Iterable[Path]) -> str:
    return key_of(sorted((path.name, hashlib.sha256(path.read_bytes()).digest()) for path in paths))


def _folder(package: str) -> Path:
    return Path(import_module(package).__path__[0])


@cache
def measuring_digest() -> str:
    """Covers the code that runs anchors and takes measurements."""
    folders = [_folder(f"lfpcodec.{name}") for name in _MEASURING]
    return hash_files(
        [*_folder("lfpcodec.eval").glob("*.py"), *(path for each in folders for path in each.rglob("*.py"))]
    )


@cache
def codec_digest() -> str:
    """Covers the codec's code, and the shipped models that belong to no one predictor."""
    root = _folder("lfpcodec")
    apart = {"cli", "decoder", "encoder", "eval", "training"}
    shared = [path for path in root.rglob("*.py") if path.relative_to(root).parts[0] not in apart]
    sides = [hash_files(_folder(f"lfpcodec.{side}").rglob("*.py")) for side in ("encoder", "decoder")]
    models = [shipped_model(name).digest for name in shipped_names() if name not in predictor_names()]
    return key_of(hash_files(shared), sides, models)


def predictor_digest(predictor: Predictor) -> str:
    """Covers a predictor's model and, for a plugin, its package's files, which may include weights."""
    files: list[Path] = []
    if predictor.name in predictor_names():
        module = sys.modules[load_target(predictor.name).__module__.partition(".")[0]]
        if module.__name__ != "lfpcodec":
            inside = [path for folder in getattr(module, "__path__", ()) for path in Path(folder).rglob("*")]
            files = [path for path in inside if path.is_file() and "__pycache__" not in path.parts]
            files = files or [Path(str(module.__file__))]
            files += _folder("lfpcodec.training").rglob("*.py")  # which runs a plugin's torch module
    return key_of(predictor.name, predictor.model and predictor.model.digest, hash_files(files))
