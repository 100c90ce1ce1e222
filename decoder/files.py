"""Decoding whole streams from files and pipes."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import IO, cast

from lfpcodec.bitstream.limits import MAX_PIXELS, check_pixels
from lfpcodec.bitstream.packets import Packet
from lfpcodec.bitstream.reader import LostRecord, PacketReader
from lfpcodec.decoder.models import ModelPaths, Recipe, list_models, restore_toolkit
from lfpcodec.decoder.packets import Coded, decode_packets, spread_packets
from lfpcodec.decoder.stream import FrameDecoder
from lfpcodec.errors import OutputError, SettingsError, StreamError, check_kind, switch, whole_number
from lfpcodec.files import PathOrFile, View, name_of, open_input, os_errors_as, writing
from lfpcodec.inference.device import Device
from lfpcodec.parallel import Workers
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, Timeline
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.records import Channels, Record, held
from lfpcodec.video.spool import Spool
from lfpcodec.video.writers.outputs import OutputOptions, create_video

Runs = list[tuple[int, int | None]]


class StreamReader(VideoReader):
    """A stream's frames, each checked against the encoder's checksum. Indices count from the stream's start.

    It gives up to `frames` frames from `start` on. Damage raises `StreamError`, unless `salvage` is set: then it
    gives every intact frame, and lists the rest in `lost`. `models` are files or folders of models that the stream
    lacks. `workers`, from `open_workers`, decode several segments at once. Frames of over `max_pixels` are refused.

    Each loop over it starts afresh, which a pipe allows only once.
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
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        super().__init__(name_of(source), switch("salvage", salvage))
        start = self._start = whole_number("start", start, 0)
        self._stop = None if frames is None else start + whole_number("frames", frames, 1)
        check_kind("workers", workers, Workers | None, "the result of open_workers")
        self._threads, self._workers = threads, workers
        models = list_models(models)
        self.files = [source, *models]
        self._waiting, self._ended = Spool[Record](lambda record: len(record.data)), False
        self._rest: Iterator[Coded | Record] = iter(())
        self.lost: Runs = []
        """The first and last frame of each run that salvage lost. None means up to an unknown end."""
        with ExitStack() as resources:
            file = resources.enter_context(open_input(source))
            self._file = _spooled(file, resources) if salvage and not file.seekable() else file
            self._origin, self._begun = self._file.tell() if self._file.seekable() else None, False
            reader = self._open()
            self.header, self.video = reader.header, reader.header.video
            self.extras = held(self.channels)
            check_pixels(self.name, self.geometry, max_pixels)
            if reader.index:
                self._check_start(reader.index.frames)
                self.frame_count = min(reader.index.frames, self._stop or reader.index.frames) - start
            self._toolkit = restore_toolkit(self.header, reader.embedded_model, models, threads, device)
            self.resources = resources.pop_all()

    @property
    def bytes_read(self) -> int:
        """How much of the stream the latest loop has read and found intact."""
        return self._reader.bytes_read

    @property
    def carried_bytes(self) -> int:
        """How much of `bytes_read` is other than video."""
        return self._reader.carried_bytes

    @property
    def channels(self) -> Channels:
        return self.header.channels

    @property
    def repairs(self) -> list[str]:
        """A message for each fault that the file's parity has shown. The frames may be right, but the file isn't."""
        return self._reader.repairs

    @property
    def whole(self) -> bool:
        """Whether a loop that ends without an error has given every frame."""
        return not self._start and self._stop is None and not self.salvage

    def __iter__(self) -> Iterator[Frame]:
        return self._begin(carrying=False)

    def with_records(self) -> Iterator[Frame | Record]:
        return self._after_their_records(self._begin(carrying=True))

    def appendix(self) -> Iterator[Record]:
        if self._ended:
            yield from self._waiting.take()
            for item in self._rest:
                if isinstance(item, Record):
                    yield item
                elif isinstance(item, StreamError):
                    self._note(item, self.damage)

    def later_records(self) -> Iterator[Record] | None:
        """If `frames` has stopped `with_records` early, the records that follow, up to any damage."""
        rest = takewhile(lambda item: not isinstance(item, StreamError), chain(self._waiting.take(), self._rest))
        return None if self._ended else (item for item in rest if isinstance(item, Record))

    def _begin(self, carrying: bool) -> Iterator[Frame]:
        """Checks the first packet at once, so that a caller needn't allocate frames for a header alone."""
        if getattr(self._file, "closed", False):
            raise SettingsError(f"{self.name} is closed, so read it inside its `with` block")
        if self._begun and self._origin is None:
            raise SettingsError(f"{self.name} is a pipe, and can be read only once; keep its frames with list(reader)")
        reader, self._begun = self._open() if self._begun else self._reader, True
        self._waiting, self._ended = Spool[Record](lambda record: len(record.data)), False
        self._rest = self._contents(reader, carrying, self.damage)
        packets = _set_records_aside(self._rest, self._waiting)
        first = list(islice(packets, 1))
        if first and isinstance(first[0], StreamError) and not self.salvage:
            raise first[0]
        return self._frames(reader, self._decoded(chain(first, packets), self.damage), self.lost)

    def _after_their_records(self, frames: Iterator[Frame]) -> Iterator[Frame | Record]:
        waiting, index = self._waiting, 0

        def is_due(record: Record) -> bool:
            return record.frame is not None and record.frame <= index

        for frame in frames:
            index = frame.index
            yield from waiting.take(is_due)
            yield frame

    def _open(self) -> PacketReader:
        file = self._file if self._origin is None else cast(IO[bytes], View(self._file, self._origin))
        reader = self._reader = PacketReader(file, self.name, self.salvage)
        self.damage, self.lost = [str(reader.header_damage)] if reader.header_damage else [], []
        return reader

    def _frames(self, reader: PacketReader, decoded: Iterator[Frame], lost: Runs) -> Iterator[Frame]:
        expected = self._start
        for frame in decoded:
            if frame.index < expected:
                continue
            lost += self._run(expected, frame.index)
            expected = frame.index + 1
            if self._stop is None or frame.index < self._stop:
                yield frame
            if self._stop is not None and expected >= self._stop:
                return
        if reader.frames is not None:
            self._check_start(reader.frames)
        lost += self._run(expected, reader.frames)
        self._ended = True

    def _decoded(self, packets: Iterator[Coded], damage: list[str]) -> Iterator[Frame]:
        if self._workers and self._workers.remote:
            recipe = Recipe.of(self.header, self._toolkit, self._threads or self._workers.threads)
            items = spread_packets(self._workers, recipe, self.name, packets, self._start, self._stop or math.inf)
        else:
            items = decode_packets(FrameDecoder(self.header, self._toolkit, self.name), packets)
        for item in items:
            if isinstance(item, Frame):
                yield item
            else:
                self._note(item, damage)

    def _note(self, error: StreamError, damage: list[str]) -> None:
        if not self.salvage:
            raise error
        damage.append(str(error))

    def _contents(self, reader: PacketReader, carrying: bool, damage: list[str]) -> Iterator[Coded | Record]:
        for item in self._past_damage(reader, carrying):
            if isinstance(item, LostRecord) and self.salvage:  # the frames are none the worse
                damage.append(str(item))
            else:
                yield item

    def _past_damage(self, reader: PacketReader, carrying: bool) -> Iterator[Coded | Record]:
        following, start = 0, self._start
        while True:
            try:
                if start:
                    start = 0
                    reader.seek(self._start)
                for item in reader.contents(carrying):
                    if isinstance(item, Packet):
                        following = max(following, item.index + 1)
                    yield item
                return
            except StreamError as error:
                yield error
            if not (self.salvage and (yield from reader.resynchronise(following, carrying))):
                return

    def _run(self, first: int, stop: int | None) -> Runs:
        """The wanted frames from `first` up to `stop`, if there are any."""
        stop = min((end for end in (stop, self._stop) if end is not None), default=None)
        return [(first, None if stop is None else stop - 1)] if stop is None or first < stop else []

    def _check_start(self, frames: int) -> None:
        if self._start >= frames:
            raise SettingsError(f"there is no frame {self._start}: {self.name} has frames 0 to {frames - 1}")


def _set_records_aside(contents: Iterator[Coded | Record], waiting: Spool[Record]) -> Iterator[Coded]:
    """Stops at the appendix, which can then be read without waiting."""
    for item in contents:
        if not isinstance(item, Record):
            yield item
            continue
        waiting.put(item)
        if item.frame is None:
            return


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
    repairs: tuple[str, ...] = ()
    """A message for each fault that the file's parity showed."""
    notes: tuple[str, ...] = ()
    """What the user should know about what was written, as sentences."""


def decode(
    source: PathOrFile | StreamReader,
    destination: PathOrFile,
    options: OutputOptions | None = None,
    *,
    overwrite: bool = False,
    on_frame: Callable[[Frame], object] | None = None,
    max_pixels: int = MAX_PIXELS,
) -> DecodeReport:
    """Decodes a stream to a video file. Pass a `StreamReader` to seek, salvage or set its other options."""
    check_kind("options", options, OutputOptions | None, "an OutputOptions")
    check_kind("on_frame", on_frame, Callable | None, "a function")
    overwrite = switch("overwrite", overwrite)
    with ExitStack() as stack:
        if isinstance(source, StreamReader):
            reader = source
        else:
            reader = stack.enter_context(StreamReader(source, max_pixels=max_pixels))
        items = reader.with_records()
        output = create_video(
            destination,
            reader.video,
            options,
            overwrite=overwrite,
            inputs=reader.files,
            whole=reader.whole,
            channels=reader.channels,
        )
        writer, timeline = stack.enter_context(output), Timeline()
        if reader.frame_count and not reader.salvage:
            writer.expect(reader.frame_count)
        for item in chain(items, reader.appendix()):
            if isinstance(item, Record):
                with writing(destination):
                    writer.add(item)
                continue
            writer.write(item)
            timeline.add(item)
            if on_frame:
                on_frame(item)
        if later := reader.later_records():
            with writing(destination):
                writer.cut(later)
        if not timeline.frames:
            raise StreamError(f"no frame could be salvaged: {reader.damage[0]}")
    left_out, repairs, notes = tuple(writer.left_out), tuple(reader.repairs), tuple(writer.notes)
    return DecodeReport(writer.video, timeline.frames, timeline.seconds, left_out, repairs, notes)
