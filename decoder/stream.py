"""Packets in coding order to checked frames in display order."""

import io
from collections.abc import Iterator

from lfpcodec.bitstream.header import Header, read_embedded, read_header
from lfpcodec.bitstream.limits import MAX_PIXELS, check_pixels
from lfpcodec.bitstream.packets import SYNC, Packet, Unpacker, damage_error
from lfpcodec.decoder.models import ModelPaths, restore_toolkit
from lfpcodec.decoder.segment import start_segment
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.errors import StreamError, check_kind
from lfpcodec.inference.device import Device
from lfpcodec.video.frame import Frame


class DisplayOrder:
    """Holds frames until those before them have come."""

    def __init__(self, first: int = 0) -> None:
        self._next = first
        self._held: dict[int, Frame] = {}

    def add(self, frame: Frame) -> list[Frame]:
        """Returns the frames that can now be shown."""
        self._held[frame.index] = frame
        ready = []
        while self._next in self._held:
            ready.append(self._held.pop(self._next))
            self._next += 1
        return ready

    def drain(self) -> list[Frame]:
        """Gives up on the missing frames, and returns those that were waiting for them."""
        return [self._held.pop(index) for index in sorted(self._held)]


class FrameDecoder:
    """Decodes packets whose order an `Unpacker` has checked."""

    def __init__(self, header: Header, toolkit: Toolkit, name: str) -> None:
        self._header, self._toolkit, self._name = header, toolkit, name
        self.order = DisplayOrder()

    def decode(self, packet: Packet) -> list[Frame]:
        if packet.key:
            self._segment, self._key = start_segment(self._toolkit), packet.index
            self.order = DisplayOrder(packet.index)
        try:
            planes = self._segment.decode(packet.index - self._key, packet.payload)
        except StreamError as error:
            raise damage_error(self._name, packet.index, error) from None
        if not packet.matches(planes):
            cause = "it is damaged" if self._header.portable else "its predictor isn't portable between machines"
            raise StreamError(f"frame {packet.index} of {self._name} doesn't decode to what was encoded: {cause}")
        planes = tuple(plane.copy() for plane in planes)  # callers may change theirs, and later frames need ours
        frame = Frame(planes, self._header.video, packet.index, packet.pts, packet.duration, packet.y4m_parameters)
        return self.order.add(frame)


class Decoder:
    """Decodes packets as they arrive. It takes an `Encoder`'s header, and may begin at any key frame."""

    _NAME = "the stream"

    def __init__(
        self,
        header: bytes,
        *,
        models: ModelPaths = (),
        threads: int | None = None,
        device: Device = "cpu",
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        check_kind("header", header, bytes | bytearray | memoryview, "bytes")
        file = io.BytesIO(header)
        self.header = read_header(file, self._NAME)[0]
        self.video = self.header.video
        check_pixels(self._NAME, self.video.geometry, max_pixels)
        toolkit = restore_toolkit(self.header, read_embedded(file, self._NAME, self.header), models, threads, device)
        if file.read(1):
            raise StreamError("a Decoder takes the header alone, and then the packets through decode")
        self._frames = FrameDecoder(self.header, toolkit, self._NAME)
        self._unpacker = Unpacker(self.header, joining=True)

    def decode(self, data: bytes) -> list[Frame]:
        """Takes whole packets, or the stream's end, and returns the frames that can now be shown.

        A lost or damaged packet raises `StreamError`, as does each one after it until the next key frame.
        """
        check_kind("a packet's data", data, bytes | bytearray | memoryview, "bytes")
        try:
            return [frame for packet in self._packets(bytes(data)) for frame in self._frames.decode(packet)]
        except StreamError:
            self._unpacker = Unpacker(self.header, joining=True)
            raise

    def _packets(self, data: bytes) -> Iterator[Packet]:
        file = io.BytesIO(data)
        while file.tell() < len(data):
            if data.startswith(SYNC, file.tell()):  # whatever was lost before it, a key frame is a fresh start
                self._unpacker = Unpacker(self.header, joining=True)
            frame = self._unpacker.next_shown
            try:
                record = self._unpacker.read(file)
            except StreamError as error:
                raise damage_error(self._NAME, frame, error) from None
            if isinstance(record, Packet):
                yield record
