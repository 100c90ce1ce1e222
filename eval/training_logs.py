"""Reads the logs that `lfpcodec train` writes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.eval.names import distinct_names
from lfpcodec.files import os_errors_as

SUFFIX = ".log.jsonl"


@dataclass(frozen=True)
class TrainingLog:
    name: str
    frames: list[int]
    losses: list[float]
    steps: int
    seconds: float
    peak_memory: float | None
    """The most bytes kept for backpropagation, if the log has it."""


def read_logs(paths: Iterable[Path]) -> list[TrainingLog]:
    """Takes logs, and folders of them."""
    found: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path} holds no training logs, whose names end in {SUFFIX}")
        found |= {file.resolve(): file for file in inside}
    names = distinct_names(file.with_name(file.name.removesuffix(SUFFIX) + ".log") for file in found.values())
    return [_read(name.removesuffix(".log"), file) for name, file in zip(names, found.values(), strict=True)]


def _read(name: str, path: Path) -> TrainingLog:
    with os_errors_as(InputError, f"read {path}"):
        lines = path.read_bytes().splitlines(keepends=True)
    if lines and not lines[-1].rstrip().endswith(b"}"):  # training is under way, or was killed
        lines.pop()
    try:
        entries = [json.loads(line) for line in lines if line.strip()]
        memory = max((float(entry["peak_memory"]) for entry in entries if entry.get("peak_memory")), default=None)
        losses = sorted({int(entry["frames"]): float(entry["loss"]) for entry in entries}.items())
        steps, seconds = int(entries[-1]["step"]), float(entries[-1]["seconds"])
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{path} is not a log from `lfpcodec train`, or has no entries yet") from None
    return TrainingLog(name, [frames for frames, _ in losses], [loss for _, loss in losses], steps, seconds, memory)
