"""What a stream's header and index say, without decoding it."""

from collections import deque
from dataclasses import dataclass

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

    @property
    def seconds(self) -> float:
        """The length at the nominal rate."""
        return float(self.frames / self.header.video.nominal_rate)


def info(source: PathOrFile) -> StreamInfo:
    """Describes a stream. Of a file it reads only the two ends, so use `verify` to find damage between them."""
    with open_input(source) as file:
        size = bytes_left(file)
        reader = PacketReader(file, name_of(source))
        if reader.index is None:
            deque(reader.packets(), maxlen=0)
    index = reader.index
    assert index is not None
    return StreamInfo(reader.header, index.frames, tuple(key for key, _ in index.key_frames), size or reader.bytes_read)
