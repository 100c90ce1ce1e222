"""The records in which a stream stores a source's files. See docs/format/images.md."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import PurePath
from typing import IO

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob, signed, varint
from lfpcodec.video.images.deflation import deflate, inflate
from lfpcodec.video.records import FILES, Channel, Channels, Record

CHANNEL = FILES
IMAGES, OTHERS = "the image files", "the folder's other files"
"""What messages call the channel's contents."""
PIECE_BYTES = 1 << 20
MAX_NAME_BYTES, MAX_DEPTH = 4096, 64
ON_WINDOWS = os.name == "nt"

_WINDOWS_MISREADS = re.compile(
    r"[\\:]|[. ]\Z|\A(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|\Z)", re.IGNORECASE
)
"""Separators, drives, streams, endings that are dropped, and devices."""
_SPELLINGS = {"jpeg": "jpg", "tiff": "tif"}
_TRIAL_BYTES = 1 << 16


class Kind(IntEnum):
    IMAGE = 0
    FILE = 1
    FOLDER = 2


@dataclass(frozen=True)
class Item:
    """The data of an image is its skeleton, and a folder has none."""

    kind: Kind
    name: bytes
    """Relative to the source's folder, with slashes."""
    modified: int
    """In nanoseconds since 1970."""
    size: int

    def records(self, data: IO[bytes]) -> Iterator[Record]:
        """At least one. They stop short if the data does."""
        start = varint(self.kind) + blob(self.name) + signed(self.modified) + varint(self.size)
        for offset in range(0, self.size or 1, PIECE_BYTES):
            piece = data.read(length := min(self.size - offset, PIECE_BYTES))
            if len(piece) < length:
                return
            packed = deflate(piece) if self.kind == Kind.FILE and _shrinks(piece) else piece
            yield Record(CHANNEL, start + varint(offset) + min(piece, packed, key=len))

    @property
    def path(self) -> PurePath:
        """A relative path that stays inside any folder."""
        try:
            parts = os.fsdecode(self.name).split("/")
        except UnicodeDecodeError:
            parts = [""]
        if len(parts) > MAX_DEPTH or not all(map(_is_plain, parts)):
            shown = self.name[:200].decode(errors="backslashreplace")
            raise StreamError(f"the stream names a file {shown!r}, which can't be written inside a folder here")
        return PurePath(*parts)


def read_record(data: bytes) -> tuple[Item, int, bytes]:
    """Returns an item, a place in its data, and the piece that lies there."""
    try:
        fields = FieldReader(data)
        kind, name = Kind(fields.varint(max(Kind), "its kind")), fields.blob(MAX_NAME_BYTES, "its name")
        item = Item(kind, name, fields.signed(), fields.varint(0 if kind == Kind.FOLDER else (1 << 63) - 1, "its size"))
        offset, piece = fields.varint(max(item.size - 1, 0), "its offset"), fields.rest()
        length = min(item.size - offset, PIECE_BYTES)
        piece = inflate(piece, length) if kind == Kind.FILE and len(piece) < length else piece
        if len(piece) != length or offset % PIECE_BYTES:
            raise StreamError("its data has the wrong size or place")
    except StreamError as error:
        raise StreamError(f"the record of a stored file is invalid: {error}") from error
    return item, offset, piece


class Skeletons:
    """Gathers the records of one image after another."""

    def __init__(self) -> None:
        self._item: Item | None = None
        self._frame: int | None = None
        self._data = bytearray()

    def add(self, item: Item, offset: int, piece: bytes, frame: int | None = None) -> None:
        if not offset:
            self._item, self._frame, self._data = item, frame, bytearray()
        if (item, frame, offset) == (self._item, self._frame, len(self._data)):
            self._data += piece

    def take(self, frame: int | None = None) -> tuple[Item, bytes] | None:
        """The last image and its skeleton, if that is this frame's, and whole."""
        item, self._item = self._item, None
        return (item, bytes(self._data)) if item and (self._frame, len(self._data)) == (frame, item.size) else None


def make_channel(images: Sequence[PurePath], has_others: bool) -> Channel:
    extensions = {_extension(image.suffix) for image in images}
    description = bytes([len(images) == 1]) + (os.fsencode(extensions.pop()) if len(extensions) == 1 else b"")
    return Channel(CHANNEL, (IMAGES, OTHERS)[: 1 + has_others], description)


def find_channel(channels: Channels) -> Channel | None:
    return next((channel for channel in channels if channel.name == CHANNEL), None)


def is_lone(channel: Channel) -> bool:
    return channel.description[:1] == b"\1"


def has_extension(channel: Channel, extension: str) -> bool:
    """Whether all its images do."""
    return bool(extension) and channel.description[1:] == os.fsencode(_extension(extension))


def _extension(suffix: str) -> str:
    extension = suffix.lower().lstrip(".")
    return _SPELLINGS.get(extension, extension)


def _shrinks(piece: bytes) -> bool:
    """A trial spares the time of compressing sound and video."""
    return len(deflate(piece[:_TRIAL_BYTES])) < 0.95 * min(len(piece), _TRIAL_BYTES)


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and "\0" not in part and not (ON_WINDOWS and _WINDOWS_MISREADS.search(part))
