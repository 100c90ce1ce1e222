"""What a stream's header and index say, without decoding it."""

import hashlib
import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import safetensors

from lfpcodec.bitstream.header import Header
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.files import PathOrFile, bytes_left, name_of, open_input


@dataclass(frozen=True)
class StreamInfo:
    header: Header
    frames: int
    key_frames: tuple[int, ...]
    size: int
    """In bytes."""
    embedded_model: bytes | None = field(default=None, repr=False)

    @property
    def seconds(self) -> float:
        """The length at the nominal rate."""
        return float(self.frames / self.header.video.nominal_rate)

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
        if reader.index is None:
            deque(reader.packets(), maxlen=0)
    index = reader.index
    assert index is not None
    key_frames = tuple(key for key, _ in index.key_frames)
    return StreamInfo(reader.header, index.frames, key_frames, size or reader.bytes_read, reader.embedded_model)
