"""Writing an encoder's packets to a file or a pipe."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lfpcodec.bitstream.parity import ParityWriter
from lfpcodec.encoder.chunks import ChunkEncoder
from lfpcodec.encoder.recording import Recording
from lfpcodec.encoder.stream import EncodedPacket
from lfpcodec.errors import InputError, SettingsError
from lfpcodec.files import is_temporary, keep_unfinished, writing
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import FrameLike, Timeline
from lfpcodec.video.records import Record, held

OnPacket = Callable[[EncodedPacket], object]


@dataclass(frozen=True)
class EncodeReport:
    video: VideoFormat
    frames: int
    seconds: float
    """The video's length."""
    size: int
    """The stream's, in bytes."""
    left_out: tuple[str, ...] = ()
    """What the source holds and the stream doesn't, such as sound."""
    resumed: int = 0
    """How many of the frames an interrupted run had coded."""
    embedded: int = 0
    """How many of the bytes are the predictor's model."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the source was read and coded, as sentences."""
    damage: tuple[str, ...] = ()
    """A message for each fault in the source that salvage met."""
    parity: int = 0
    """How many of the bytes are parity."""
    carried: int = 0
    """How many of the bytes are the source's other contents, such as sound."""
    kept: tuple[str, ...] = ()
    """What those are."""


class StreamWriter:
    """Writes an encoder's packets to a file as they become ready. `create_stream` makes one."""

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        encoder: ChunkEncoder,
        on_packet: OnPacket | None,
        recording: Recording,
    ) -> None:
        self._file, self._name, self._encoder, self._recording = file, name, encoder, recording
        self._on_packet = on_packet and recording.shield(on_packet)
        self._timeline, self._size, self._temporary = Timeline(), 0, is_temporary(file)
        self._taken, self._sound = 0, True
        self._parity = None if encoder.parity_from is None else ParityWriter(encoder.parity_from)
        self._covered = 0
        self._put(encoder.header)
        encoder.on_record = self._put

    @property
    def report(self) -> EncodeReport:
        """What has been written so far."""
        encoder, frames, seconds = self._encoder, self._timeline.frames, self._timeline.seconds
        return EncodeReport(
            encoder.video,
            frames,
            seconds,
            self._size,
            embedded=encoder.embedded_size,
            notes=encoder.notes,
            parity=self._size - self._covered,
            carried=encoder.carried_bytes,
            kept=tuple(held(encoder.channels)),
        )

    def write(self, frame: FrameLike) -> None:
        """Codes the next frame. Ctrl-C takes effect once that is done."""
        self._check_sound()
        self._recording.forget()
        self._recording.exposed = False
        try:
            packets = self._encoder.encode_lazily(frame)
            self._taken += 1
            self._put_packets(packets)
        finally:
            self._recording.exposed = True
        self._recording.release()

    def _check_sound(self) -> None:
        if not self._sound:
            raise SettingsError(f"{self._name} failed in the middle of a frame, and can't go on")

    def _finish(self, appendix: Iterable[Record] = ()) -> None:
        self._check_sound()
        self._put_packets(self._encoder.flush_lazily())
        self._encoder.append(appendix)
        self._put(self._encoder.end())
        if self._parity:
            self._write(self._parity.end())

    def _put_packets(self, packets: Iterable[EncodedPacket]) -> None:
        self._sound = False
        for packet in packets:
            self._put(packet.data)
            self._timeline.add(packet.frame)
            if self._on_packet:
                self._on_packet(packet)
        self._sound = True

    def _put(self, data: bytes) -> None:
        self._write(self._parity.add(data) if self._parity else data)
        self._covered += len(data)

    def _write(self, data: bytes) -> None:
        with writing(self._name):
            self._file.write(data)
            self._file.flush()
        self._size += len(data)

    @contextmanager
    def _keeping(self) -> Iterator[None]:
        """Keeps what has been written of a recording that can't be finished."""
        try:
            yield
        except BaseException as error:
            if self._recording.live and self._temporary and self._timeline.frames:
                keep_unfinished(path := Path(self._file.name))
                error.add_note(f"the recording so far is in {path}, which decode --salvage reads")
            elif self._recording.error and isinstance(error, InputError):
                raise self._recording.error from None  # which is why the input is empty or short
            raise
        if self._recording.live and self._temporary:
            keep_unfinished(Path(self._file.name))  # it has yet to be synced and named

    def _tell_of_early_end(self) -> None:
        if error := self._recording.error:
            frames = self._timeline.frames
            error.add_note(f"{self._name} is finished, with the {frames:,} whole frame{'s' * (frames > 1)} that came")
            raise error
