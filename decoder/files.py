"""Decoding whole streams from files and pipes."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.decoder.models import ModelPaths, Recipe, list_models, restore_toolkit
from lfpcodec.decoder.records import Record, decode_records, spread_records
from lfpcodec.decoder.stream import FrameDecoder
from lfpcodec.errors import OutputError, SettingsError, StreamError
from lfpcodec.files import PathOrFile, name_of, open_input, os_errors_as
from lfpcodec.inference.device import Device
from lfpcodec.parallel import Workers
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, Timeline
from lfpcodec.video.readers.base import VideoReader, check_frame_limit
from lfpcodec.video.writers.outputs import OutputOptions, create_video


class StreamReader(VideoReader):
    """A stream's frames, each checked against the encoder's checksum. Indices count from the stream's start.

    It gives up to `frames` frames from `start` on. Damage raises `StreamError`, unless `salvage` is set: then it
    gives every intact frame, and lists the rest in `lost`. `models` are files or folders of models that the stream
    lacks. `workers`, from `open_workers`, decode several segments at once.
    """

    def __init__(
        self,
        source: PathOrFile,
        *,
        start: int = 0,
        frames: int | None = None,
        salvage: bool = False,
        models: ModelPaths = (),
        threads: int | None = None,
        device: Device = "cpu",
        workers: Workers | None = None,
    ) -> None:
        if start < 0:
            raise SettingsError(f"start must be at least 0, not {start}")
        check_frame_limit(frames)
        super().__init__(name_of(source))
        self._start, self._stop, self._salvage = start, None if frames is None else start + frames, salvage
        self._threads, self._workers = threads, workers
        models = list_models(models)
        self.files = [source, *models]
        self.damage: list[str] = []
        """A message for each fault that salvage met."""
        self.lost: list[tuple[int, int | None]] = []
        """The first and last frame of each run that salvage lost. None means up to an unknown end."""
        with ExitStack() as resources:
            file = resources.enter_context(open_input(source))
            if salvage and not file.seekable():
                file = _spooled(file, resources)
            reader = self._reader = PacketReader(file, self.name, salvage)
            self.header, self.video = reader.header, reader.header.video
            self.damage += [str(reader.header_damage)] if reader.header_damage else []
            if reader.index:
                self._check_start(reader.index.frames)
                self.frame_count = min(reader.index.frames, self._stop or reader.index.frames) - start
            self._toolkit = restore_toolkit(self.header, reader.embedded_model, models, threads, device)
            self.resources = resources.pop_all()

    @property
    def bytes_read(self) -> int:
        """How much of the stream has been read and found intact."""
        return self._reader.bytes_read

    def __iter__(self) -> Iterator[Frame]:
        expected = self._start
        for frame in self._all_frames():
            if frame.index < expected:
                continue
            self._lose(expected, frame.index)
            expected = frame.index + 1
            if self._stop is None or frame.index < self._stop:
                yield frame
            if self._stop is not None and expected >= self._stop:
                return
        if self._reader.index:
            self._check_start(self._reader.index.frames)
        self._lose(expected, self._reader.index.frames if self._reader.index else None)

    def _all_frames(self) -> Iterator[Frame]:
        if self._workers and self._workers.remote:
            recipe = Recipe.of(self.header, self._toolkit, self._threads or self._workers.threads)
            stop = self._stop or math.inf
            items = spread_records(self._workers, recipe, self.name, self._records(), self._start, stop)
        else:
            items = decode_records(FrameDecoder(self.header, self._toolkit, self.name), self._records())
        for item in items:
            if isinstance(item, Frame):
                yield item
            elif self._salvage:
                self.damage.append(str(item))
            else:
                raise item

    def _records(self) -> Iterator[Record]:
        following, start = 0, self._start
        while True:
            try:
                if start:
                    start = 0
                    self._reader.seek(self._start)
                for packet in self._reader.packets():
                    following = max(following, packet.index + 1)
                    yield packet
                return
            except StreamError as error:
                yield error
            if not (self._salvage and self._reader.resynchronise(following)):
                return

    def _lose(self, first: int, stop: int | None) -> None:
        stop = min((end for end in (stop, self._stop) if end is not None), default=None)
        if stop is None or first < stop:
            self.lost.append((first, None if stop is None else stop - 1))

    def _check_start(self, frames: int) -> None:
        if self._start >= frames:
            raise SettingsError(f"there is no frame {self._start}: {self.name} has frames 0 to {frames - 1}")


def _spooled(pipe: IO[bytes], resources: ExitStack) -> IO[bytes]:
    with os_errors_as(OutputError, "copy the stream to a temporary file"):
        file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
        file.seek(0)
    return file


@dataclass(frozen=True)
class DecodeReport:
    video: VideoFormat
    frames: int
    seconds: float
    """The length of the video written."""
    left_out: tuple[str, ...]
    """What the stream holds and the output has no place for, such as rotation."""


def decode(
    source: PathOrFile | StreamReader,
    destination: PathOrFile,
    options: OutputOptions | None = None,
    *,
    overwrite: bool = False,
    on_frame: Callable[[Frame], object] | None = None,
) -> DecodeReport:
    """Decodes a stream to a video file. Pass a `StreamReader` to seek, salvage or set its other options."""
    with ExitStack() as stack:
        reader = source if isinstance(source, StreamReader) else stack.enter_context(StreamReader(source))
        output = create_video(destination, reader.video, options, overwrite=overwrite, inputs=reader.files)
        writer, timeline = stack.enter_context(output), Timeline()
        for frame in reader:
            writer.write(frame)
            timeline.add(frame)
            if on_frame:
                on_frame(frame)
        if not timeline.frames:
            raise StreamError(f"no frame could be salvaged: {reader.damage[0]}")
    return DecodeReport(writer.video, timeline.frames, timeline.seconds, tuple(writer.left_out))
