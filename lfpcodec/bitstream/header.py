"""The stream's header. Its framing (magic, version, length, CRC-32) is the same in every version of the format."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from enum import IntFlag
from typing import IO

from lfpcodec.bitstream.parity import GROUP_BYTES
from lfpcodec.bitstream.records import read_channels, write_channels
from lfpcodec.bitstream.video_fields import read_video, write_video
from lfpcodec.coding.parameters import DEEPEST_PLAIN, PRESETS, CodingParameters
from lfpcodec.coding.profile import Profile, choose_profile
from lfpcodec.errors import StreamError
from lfpcodec.fields import EndOfData, FieldReader, blob, text, varint
from lfpcodec.files import read_up_to
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.readers.inputs import STREAM_MAGIC
from lfpcodec.video.records import Channels

LATEST_VERSION = 2
MAX_HEADER_BYTES = {1: 1 << 17, 2: 1 << 25}
MAX_EMBEDDED_BYTES = 1 << 26
HASH_DIGITS = 8
"""A model is named by this many hexadecimal digits from the start of its SHA-256."""


class _Flag(IntFlag):
    """The two lowest bits hold the preset."""

    MAX_ERROR = 4
    PREDICTOR_ONLY = 8
    PREDICTOR_MODEL = 16
    EMBEDDED = 32
    NOT_PORTABLE = 64
    PARITY = 128  # from format 2 on
    CHANNELS = 256


@dataclass(frozen=True)
class Header:
    """All that a decoder needs before the first packet."""

    video: VideoFormat
    parameters: CodingParameters
    predictor: str
    predictor_model: str | None = None
    shared_models: tuple[str, ...] = ()
    """Hashes, in the order of `profile.models`."""
    embedded_size: int = 0
    """The size of the predictor's model if it follows the header, and otherwise 0."""
    portable: bool = True
    version: int = 1
    parity_from: int | None = None
    """The file has parity if the stream has at least this many bytes."""
    channels: Channels = ()

    @property
    def channel_bytes(self) -> int:
        return len(write_channels(self.channels)) if self.channels else 0

    @property
    def profile(self) -> Profile:
        return choose_profile(self.version, self.parameters)

    def to_bytes(self) -> bytes:
        max_error = self.parameters.max_error
        flags = (
            PRESETS.index(self.parameters.preset)
            | _Flag.MAX_ERROR * (max_error is not None)
            | _Flag.PREDICTOR_ONLY * self.parameters.predictor_only
            | _Flag.PREDICTOR_MODEL * (self.predictor_model is not None)
            | _Flag.EMBEDDED * bool(self.embedded_size)
            | _Flag.NOT_PORTABLE * (not self.portable)
            | _Flag.PARITY * (self.parity_from is not None)
            | _Flag.CHANNELS * bool(self.channels)
        )
        body = [
            varint(flags) if max_error is None else varint(flags, max_error),
            b"" if self.parity_from is None else varint(self.parity_from),
            text(self.predictor, "the predictor's name"),
            bytes.fromhex(self.predictor_model or ""),
            varint(self.embedded_size) if self.embedded_size else b"",
            varint(len(self.shared_models)),
            bytes.fromhex("".join(self.shared_models)),
            write_video(self.video),
            write_channels(self.channels) if self.channels else b"",
        ]
        return with_checksum(STREAM_MAGIC + bytes([self.version]) + blob(b"".join(body)))


def version_for(video: VideoFormat, parameters: CodingParameters) -> int:
    """The format that the encoder writes: the earliest that has all that the stream needs."""
    plain = parameters.max_error is None and video.geometry.bit_depth <= DEEPEST_PLAIN
    return 1 if plain and not video.documents else 2


def with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "little")


def read_header(file: IO[bytes], name: str) -> tuple[Header, bytes]:
    """Returns the header, and its bytes. An embedded model is left unread."""
    magic = bytes(read_up_to(file, len(STREAM_MAGIC)))
    if not magic:
        raise StreamError(f"{name} is empty")
    if not STREAM_MAGIC.startswith(magic):
        raise StreamError(f"{name} isn't an lfpcodec stream, or its header is damaged")
    fields = FieldReader(file)
    fields.consumed += magic
    try:
        version = fields.integer(1)
        if version <= LATEST_VERSION:
            body = fields.blob(MAX_HEADER_BYTES[version or 1], "the header")
            if zlib.crc32(fields.consumed) != fields.integer(4) or version == 0:
                raise StreamError("the checksum is wrong")
    except StreamError as error:
        state = "truncated or damaged" if isinstance(error, EndOfData) else "damaged"
        raise StreamError(f"{name} is {state} in its header, before frame 0: {error}") from None
    if version > LATEST_VERSION:
        raise StreamError(f"{name} is in format {version}, so upgrade lfpcodec (or it is damaged)")
    try:
        return _parse(version, FieldReader(body)), bytes(fields.consumed)
    except StreamError as error:  # the checksum is right, so a later release wrote it
        raise StreamError(f"{name} is in a newer format ({error}), so upgrade lfpcodec") from None


def read_embedded(file: IO[bytes], name: str, header: Header) -> bytes | None:
    """Reads the model that follows the header, if there is one."""
    if not header.embedded_size:
        return None
    model = read_up_to(file, header.embedded_size)
    if len(model) < header.embedded_size or read_up_to(file, 4) != zlib.crc32(model).to_bytes(4, "little"):
        raise StreamError(f"{name} is truncated or damaged in its embedded model, before frame 0")
    return bytes(model)


def _parse(version: int, fields: FieldReader) -> Header:
    flags = fields.varint()
    if flags > (sum(_Flag) | 3 if version > 1 else _Flag.PARITY - 1) or flags & 3 >= len(PRESETS):
        raise StreamError("it has unknown flags")
    max_error = fields.varint(255, "the largest error") if flags & _Flag.MAX_ERROR else None
    parity_from = fields.varint(GROUP_BYTES, "the size that has parity") if flags & _Flag.PARITY else None
    predictor = fields.text("the predictor's name")
    predictor_model = fields.take(HASH_DIGITS // 2).hex() if flags & _Flag.PREDICTOR_MODEL else None
    embedded_size = fields.varint(MAX_EMBEDDED_BYTES, "the model's size") if flags & _Flag.EMBEDDED else 0
    shared_models = tuple(fields.take(HASH_DIGITS // 2).hex() for _ in range(fields.varint(64, "the model count")))
    video = read_video(fields, version)
    channels = read_channels(fields) if flags & _Flag.CHANNELS else ()
    if fields.rest():
        raise StreamError("it has unknown fields")
    parameters = CodingParameters(PRESETS[flags & 3], max_error, bool(flags & _Flag.PREDICTOR_ONLY))
    portable = not flags & _Flag.NOT_PORTABLE
    return Header(
        video,
        parameters,
        predictor,
        predictor_model,
        shared_models,
        embedded_size,
        portable,
        version,
        parity_from,
        channels,
    )
