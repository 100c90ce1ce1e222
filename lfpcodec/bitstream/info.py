"""What a stream's header and index say, without decoding it."""

import hashlib
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors

from lfpcodec.bitstream.header import Header
from lfpcodec.bitstream.packets import Packet
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.errors import StreamError
from lfpcodec.files import PathOrFile, bytes_left, name_of, open_input
from lfpcodec.video.array_layout import ArrayLayout, layout_for, layout_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.metadata import metadata_of


@dataclass(frozen=True)
class StreamInfo:
    header: Header
    frames: int
    key_frames: tuple[int, ...]
    size: int
    """In bytes."""
    seconds: float
    """From the first frame's timestamp to the end of the last frame."""
    embedded_model: bytes | None = field(default=None, repr=False)
    carried: int = 0
    """How many of the bytes are other than the video's, such as sound."""

    @property
    def parity(self) -> bool:
        """Whether the file was written with parity."""
        return self.header.parity_from is not None and self.size >= self.header.parity_from

    @property
    def metadata(self) -> Any:
        """What was given to `encode`, or None."""
        return metadata_of(self.header.video)

    @property
    def array(self) -> ArrayLayout | None:
        """Its shape, type and axes, if the stream holds an array."""
        video = self.header.video
        return layout_of(video) and layout_for(video, range(self.frames))

    @property
    def predictor_parameters(self) -> int | None:
        """The size of the predictor's model, if that is embedded or ships. Loading it as a `Model` would be slow."""
        digest, name = self.header.predictor_model, self.header.predictor
        shipped = sorted(Path(__file__).parents[1].glob("models/*.lfpm"), key=lambda path: path.stem != name)
        if digest is None:
            return None
        for data in chain([self.embedded_model], map(Path.read_bytes, shipped)):
            if data and hashlib.sha256(data).hexdigest().startswith(digest):
                with suppress(safetensors.SafetensorError, LookupError, RecursionError, TypeError, ValueError):
                    tensors = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
                    count = json.loads(tensors["description"]["data"])["metadata"]["parameters"]
                    return count if type(count) is int else None
        return None


def info(source: PathOrFile) -> StreamInfo:
    """Describes a stream. Of a file it reads only the two ends, so use `verify` to find damage between them."""
    with open_input(source) as file:
        size = bytes_left(file)
        reader = PacketReader(file, name_of(source))
        video, seconds = reader.header.video, None
        if reader.index is None:
            seconds = _length(video, reader.packets())
        elif video.time_base:
            with suppress(StreamError, OverflowError, OSError):  # damage leaves the nominal rate to go by
                seconds = _length(video, reader.skim_ends())
    index = reader.index
    assert index is not None
    key_frames = tuple(key for key, _ in index.key_frames)
    seconds = seconds or float(index.frames / video.nominal_rate)
    size = size or reader.bytes_read
    carried = min(reader.header.channel_bytes + index.record_bytes, size)
    return StreamInfo(reader.header, index.frames, key_frames, size, seconds, reader.embedded_model, carried)


def _length(video: VideoFormat, packets: Iterable[Packet]) -> float | None:
    """The seconds that the packets span, if they have timestamps."""
    start, end = math.inf, -math.inf
    for packet in packets:
        if video.time_base and packet.pts is not None:
            time = packet.pts * video.time_base
            duration = packet.duration * video.time_base if packet.duration else 1 / video.nominal_rate
            start, end = min(start, float(time)), max(end, float(time + duration))
    return end - start if end > start else None
