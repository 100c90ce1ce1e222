"""Encoding whole videos to files and pipes."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import IO, cast

from lfpcodec.decoder.files import StreamReader
from lfpcodec.decoder.stream import DisplayOrder
from lfpcodec.encoder.chunks import ChunkEncoder
from lfpcodec.encoder.resume import Journal
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.encoder.stream import EncodedPacket, Encoder
from lfpcodec.errors import InputError, OutputError, SettingsError
from lfpcodec.files import PathOrFile, create_output, is_temporary, name_of, path_of, writing
from lfpcodec.inference.device import Device
from lfpcodec.parallel import Workers
from lfpcodec.predictors.registry import model_files
from lfpcodec.video.format import VideoFormat, parse_rate
from lfpcodec.video.frame import Frame, FrameLike, Timeline
from lfpcodec.video.readers.base import VideoReader, check_frame_limit
from lfpcodec.video.readers.inputs import open_video
from lfpcodec.video.readers.memory import MemoryReader
from lfpcodec.video.writers.outputs import EXTENSIONS, create_video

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


class StreamWriter:
    """Writes an encoder's packets to a file as they become ready. `create_stream` makes one."""

    def __init__(self, file: IO[bytes], name: str, encoder: Encoder, on_packet: OnPacket | None) -> None:
        self._file, self._name, self._encoder, self._on_packet = file, name, encoder, on_packet
        self._timeline, self._size = Timeline(), 0
        self._put(encoder.header)

    @property
    def report(self) -> EncodeReport:
        """What has been written so far."""
        encoder, timeline = self._encoder, self._timeline
        return EncodeReport(
            encoder.video, timeline.frames, timeline.seconds, self._size, embedded=encoder.embedded_size
        )

    def write(self, frame: FrameLike) -> None:
        self._put_packets(self._encoder.encode_lazily(frame))

    def _finish(self) -> None:
        self._put_packets(self._encoder.flush_lazily())
        self._put(self._encoder.end())

    def _put_packets(self, packets: Iterable[EncodedPacket]) -> None:
        for packet in packets:
            self._put(packet.data)
            self._timeline.add(packet.frame)
            if self._on_packet:
                self._on_packet(packet)

    def _put(self, data: bytes) -> None:
        with writing(self._name):
            self._file.write(data)
            self._file.flush()
        self._size += len(data)


@contextmanager
def create_stream(
    destination: PathOrFile,
    video: VideoFormat,
    settings: EncoderSettings | None = None,
    *,
    threads: int | None = None,
    device: Device = "cpu",
    overwrite: bool = False,
    inputs: Iterable[PathOrFile] = (),
    on_packet: OnPacket | None = None,
) -> Iterator[StreamWriter]:
    """Gives a writer of frames. The file takes its name only if the block succeeds, and never replaces `inputs`."""
    with create_output(destination, overwrite, inputs) as file:
        encoder = Encoder(video, settings, threads=threads, device=device)
        writer = StreamWriter(file, name_of(destination), encoder, on_packet)
        yield writer
        writer._finish()


def encode(
    source: PathOrFile | Iterable[FrameLike],
    destination: PathOrFile,
    settings: EncoderSettings | None = None,
    *,
    fps: Fraction | float | str | None = None,
    frames: int | None = None,
    recon: PathOrFile | None = None,
    threads: int | None = None,
    device: Device = "cpu",
    workers: Workers | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_packet: OnPacket | None = None,
) -> EncodeReport:
    """Codes a video file, a reader from `open_video`, or frames such as numpy images, which are shown at `fps`.

    `frames` stops it early. `recon` gets the frames that a decoder will give, and `on_packet` each new packet.
    `workers`, from `open_workers`, code several chunks of `keyint` frames at once. A run that fails keeps its
    finished chunks in hidden files beside `destination`, and `resume` goes on from them.
    """
    settings = settings or EncoderSettings()
    check_frame_limit(frames)
    with ExitStack() as stack:
        reader = _reader(source, fps, stack)
        if reader.inexact and settings.parameters.max_error is not None:
            raise InputError(f"{reader.name} is {reader.inexact}, which can't be coded without converting its samples")
        models: list[str | Path] = [*model_files(settings.predictor), *settings.find_tools().values()]
        inputs, rest = [*reader.files, *models], islice(reader, frames)
        shown = None
        if recon is not None:
            if _place(recon) == _place(destination):
                raise OutputError("the stream and --recon need different names")
            shown = stack.enter_context(create_video(recon, reader.video, overwrite=overwrite, inputs=inputs))
        file = stack.enter_context(create_output(destination, overwrite, inputs))
        path = path_of(destination)
        if path and path.suffix[1:].lower() in EXTENSIONS:
            raise OutputError(f"a stream is no {path.suffix} file, so choose a name such as {path.stem}.lfp")
        encoder = ChunkEncoder(reader.video, settings, threads=threads, device=device)
        journal = Journal(path, Path(file.name), encoder.header, settings) if path and is_temporary(file) else None

        def tell(packet: EncodedPacket) -> None:
            if journal:
                journal.add(replace(packet.frame, planes=packet.coded.source))
            if shown:
                for frame in order.add(packet.frame):
                    shown.write(frame)
            if on_packet:
                on_packet(packet)

        writer = StreamWriter(file, name_of(destination), encoder, tell)
        resumed = _resume(journal, writer, encoder, rest, frames) if resume else 0
        if shown and resumed:
            with StreamReader(file.name, frames=resumed, models=models, threads=threads, device=device) as earlier:
                for frame in earlier:
                    shown.write(frame)
        order = DisplayOrder(resumed)
        writer._put_packets(encoder.encode_all(rest, workers, threads))
        writer._finish()
    if journal:
        journal.finish()
    return replace(writer.report, left_out=tuple(reader.extras), resumed=resumed)


def _resume(
    journal: Journal | None, writer: StreamWriter, encoder: ChunkEncoder, frames: Iterator[Frame], limit: int | None
) -> int:
    def skip(given: Frame) -> Frame:
        writer._timeline.add(frame := encoder.skip(given))
        return frame

    if journal is None:
        raise SettingsError("only a stream that is written to a file can be resumed")
    return journal.resume(map(skip, frames), limit, lambda packet: writer._put(encoder.repack(packet)))


def _place(destination: PathOrFile) -> object:
    path = path_of(destination)
    return os.path.realpath(path) if path else destination


def _reader(
    source: PathOrFile | Iterable[FrameLike], fps: Fraction | float | str | None, stack: ExitStack
) -> VideoReader:
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return stack.enter_context(open_video(cast(PathOrFile, source), fps=fps))
    if isinstance(source, VideoReader) and fps is None:
        return source
    return MemoryReader(source, parse_rate(fps))
