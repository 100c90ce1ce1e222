"""The record of a mirror: a CSV file with a row for each source and stream."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Any

from lfpcodec.errors import InputError, OutputError
from lfpcodec.files import create_output, os_errors_as, writing
from lfpcodec.text import CSV_MARK, csv_lines

MANIFEST = "manifest.csv"


class Outcome(StrEnum):
    ENCODED = "encoded"
    SKIPPED = "skipped"
    VERIFIED = "verified"
    NOT_VIDEO = "not a video"
    NO_SOURCE = "no source"
    NO_STREAM = "no stream"
    FAILED = "failed"


@dataclass(frozen=True)
class Entry:
    """A row. Names are relative to their trees. A stream's checksums are those from when it was found right."""

    source: str = ""
    stream: str = ""
    outcome: Outcome = Outcome.FAILED
    detail: str = ""
    lacks: str = ""
    """What the source holds and the stream doesn't."""
    frames: int | None = None
    source_bytes: int | None = None
    stream_bytes: int | None = None
    source_sha256: str = ""
    stream_sha256: str = ""
    settings: str = ""
    verified: str = ""
    """When the stream was last decoded and found right, in UTC."""

    @property
    def failed(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.NO_STREAM)

    @property
    def complete(self) -> bool:
        """Whether the source has a stream that is right, and lacks nothing."""
        return self.outcome in (Outcome.ENCODED, Outcome.SKIPPED, Outcome.VERIFIED) and not self.lacks

    @property
    def key(self) -> tuple[str, str]:
        return self.stream, "" if self.stream else self.source


_COLUMNS = [column.name for column in fields(Entry)]
_NAMES, _NUMBERS = ("source", "stream"), ("frames", "source_bytes", "stream_bytes")


def read_manifest(path: Path) -> list[Entry]:
    """The rows that are whole. Of several for one stream, the last counts."""
    with os_errors_as(InputError, f"read {path}"):
        if not path.exists():
            return []
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = map(_cells, file)
            if next(rows, None) != _COLUMNS:
                raise OutputError(f"{path} is no manifest as lfpcodec writes them, so rename it")
            return list({entry.key: entry for entry in map(_parse, rows) if entry}.values())


class Manifest:
    """Rows are appended as they come, so that they outlive a kill, and put in order at the end."""

    def __init__(self, path: Path, entries: list[Entry]) -> None:
        self._path, self._entries = path, {entry.key: entry for entry in entries}

    @contextmanager
    def keeping(self) -> Iterator[None]:
        self._write()
        try:
            yield
        finally:
            self._write()

    def add(self, entry: Entry) -> None:
        before, self._entries[entry.key] = self._entries.get(entry.key), entry
        if entry != before and entry.outcome != Outcome.SKIPPED:
            with writing(self._path), self._path.open("ab") as file:
                file.write(csv_lines([_row(entry)]))
                file.flush()
                os.fsync(file.fileno())

    def _write(self) -> None:
        entries = sorted(self._entries.values(), key=lambda entry: entry.source or entry.stream)
        with create_output(self._path, overwrite=True) as file:
            file.write(CSV_MARK + csv_lines([_COLUMNS, *map(_row, entries)]))


def _row(entry: Entry) -> list[object]:
    """Names begin with `./`, so that none is taken for a number, a date or a formula."""
    values = asdict(entry)
    for column in filter(values.get, _NAMES):
        values[column] = "./" + values[column].replace("\\", "\\\\").replace(";", r"\x3b").removeprefix("./")
    return list(values.values())


def _cells(line: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line]), [])
    return []


def _parse(row: list[str]) -> Entry | None:
    with suppress(ValueError):
        values: dict[str, Any] = dict(zip(_COLUMNS, row, strict=True))
        for column in filter(values.get, _NAMES):
            name = values[column].removeprefix("./") or "./"
            values[column] = name.encode("latin-1", "backslashreplace").decode("unicode_escape")
        values |= {column: int(values[column]) if values[column] else None for column in _NUMBERS}
        values["outcome"] = Outcome(values["outcome"])
        return Entry(**values)
    return None
