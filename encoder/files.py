"""Encoding whole videos to files and pipes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import cast

from lfpcodec.decoder.files import StreamReader
from lfpcodec.decoder.stream import DisplayOrder
from lfpcodec.encoder.chunks import ChunkEncoder
from lfpcodec.encoder.recording import Recording
from lfpcodec.encoder.resume import Interrupted, Journal
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.encoder.stream import EncodedPacket
from lfpcodec.encoder.writer import EncodeReport, OnPacket, StreamWriter
from lfpcodec.errors import DamagedInputError, InputError, OutputError, SettingsError, check_kind, switch, whole_number
from lfpcodec.files import PathOrFile, create_output, is_live, is_temporary, name_of, path_of
from lfpcodec.inference.device import Device
from lfpcodec.parallel import Workers
from lfpcodec.predictors.registry import model_files
from lfpcodec.video.array_layout import layout_of
from lfpcodec.video.format import VideoFormat, parse_rate
from lfpcodec.video.frame import Frame, FrameLike
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.metadata import with_metadata
from lfpcodec.video.readers.arrays import HeldArrayReader, is_array
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.inputs import open_video
from lfpcodec.video.readers.memory import MemoryReader
from lfpcodec.video.records import LAYOUT, Channel, Channels, Record, held
from lfpcodec.video.writers.outputs import EXTENSIONS, create_video
from lfpcodec.video.writers.y4m import without_length


def _check_arguments(settings: object, on_packet: object) -> None:
    check_kind("settings", settings, EncoderSettings | None, "an EncoderSettings")
    check_kind("on_packet", on_packet, Callable | None, "a function")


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
    live: bool = True,
    metadata: object = None,
) -> Iterator[StreamWriter]:
    """Gives a writer of frames. The file takes its name as the block ends, and never replaces `inputs`.

    If the block fails, the stream is finished with the frames that it has, unless there are none or `live` is false.
    """
    _check_arguments(settings, on_packet)
    check_kind("video", video, VideoFormat, "a VideoFormat")
    video, recording = with_metadata(video, metadata), Recording(switch("live", live))
    with recording.listening(), create_output(destination, switch("overwrite", overwrite), inputs) as file:
        encoder = ChunkEncoder(video, settings, threads=threads, device=device)
        writer = StreamWriter(file, name_of(destination), encoder, on_packet, recording)
        recording.release()
        with writer._keeping():
            try:
                recording.exposed = True
                yield writer
                recording.forget()
                recording.exposed = False
            except BaseException as error:
                recording.exposed = False
                if not (recording.live and writer._taken and writer._sound):
                    raise
                recording.error = error
            writer._finish()
    writer._tell_of_early_end()


def encode(
    source: PathOrFile | Iterable[FrameLike],
    destination: PathOrFile,
    settings: EncoderSettings | None = None,
    *,
    fps: Fraction | float | str | None = None,
    metadata: object = None,
    frames: int | None = None,
    recon: PathOrFile | None = None,
    threads: int | None = None,
    device: Device = "cpu",
    workers: Workers | None = None,
    resume: bool = False,
    salvage: bool = False,
    overwrite: bool = False,
    on_packet: OnPacket | None = None,
) -> EncodeReport:
    """Codes a video file, a reader from `open_video`, or frames such as numpy images, which are shown at `fps`.

    `frames` stops it early. `recon` gets the frames that a decoder will give, and `on_packet` each new packet.
    `workers`, from `open_workers`, code several chunks of `keyint` frames at once. A run that fails keeps its
    finished chunks in hidden files beside `destination`, and `resume` goes on from them. `salvage` keeps the whole
    frames of a damaged source. `metadata` is any JSON value, which `info` gives back.

    If a source that can't be read again fails or is interrupted, the stream is finished before the error is raised.
    """
    _check_arguments(settings, on_packet)
    check_kind("workers", workers, Workers | None, "the result of open_workers")
    frames = None if frames is None else whole_number("frames", frames, 1)
    resume, overwrite = switch("resume", resume), switch("overwrite", overwrite)
    given, path = settings or EncoderSettings(), path_of(destination)
    with ExitStack() as stack:
        reader = _reader(source, fps, switch("salvage", salvage), stack)
        settings = _settings_for(reader, given)
        recording = Recording(
            cannot_be_read_again(reader) and not (isinstance(source, Sized) or is_array(source)), reader.files
        )
        stack.enter_context(recording.listening())
        models: list[str | Path] = [*model_files(settings.predictor_name), *settings.find_tools().values()]
        inputs = [*reader.files, *models]
        recorded = Interrupted(path).recorded if path and resume and not overwrite else 0
        shown = None
        if recon is not None:
            if _place(recon) == _place(destination):
                raise OutputError("the stream and --recon need different names")
            shown = stack.enter_context(create_video(recon, reader.video, overwrite=overwrite, inputs=inputs))
        file = stack.enter_context(create_output(destination, overwrite or bool(recorded), inputs))
        if path and path.suffix[1:].lower() in EXTENSIONS:
            raise OutputError(f"a stream is no {path.suffix} file, so choose a name such as {path.stem}.lfp")
        is_excerpt = frames is not None and not (reader.frame_count and reader.frame_count <= frames)
        video = with_metadata(without_length(reader.video) if is_excerpt else reader.video, metadata)
        if path:
            reader.pass_over(path)
        channels = _channels(reader, settings)
        encoder = ChunkEncoder(video, given, threads=threads, device=device, channels=channels)
        journal = Journal(path, Path(file.name), encoder.header, settings) if path and is_temporary(file) else None

        def tell(packet: EncodedPacket) -> None:
            if journal:
                journal.add(replace(packet.frame, planes=packet.coded.source))
            if shown:
                for frame in order.add(packet.frame):
                    shown.write(frame)
            if on_packet:
                on_packet(packet)

        writer = StreamWriter(file, name_of(destination), encoder, tell, recording)
        rest = recording.take(islice(_checked(reader, encoder), frames))
        try:
            resumed = _resume(journal, writer, encoder, rest, frames) if resume else 0
        except InputError:
            recording.release()
            raise
        if shown and resumed:
            with StreamReader(
                file.name, frames=resumed, models=models, threads=threads, device=device, max_pixels=MAX_SIDE**2
            ) as earlier:
                for frame in earlier:
                    shown.write(frame)
        order = DisplayOrder(resumed)
        with writer._keeping():
            writer._put_packets(encoder.encode_all(rest, workers, threads))
            writer._finish(recording.take_rest(_appendix(reader)) if channels else ())
            if recorded and (not resumed or writer.report.frames < recorded):
                raise OutputError(f"{path} has frames that this run lacks; use --force to replace it all the same")
    if journal:
        journal.finish(writer.report.frames if recording.error else None)
    writer._tell_of_early_end()
    notes, damage = (*reader.notes, *writer.report.notes), tuple(reader.damage)
    left_out = tuple(name for name in reader.extras if name not in held(channels))
    return replace(writer.report, left_out=left_out, resumed=resumed, notes=notes, damage=damage)


def cannot_be_read_again(reader: VideoReader) -> bool:
    return not reader.files or is_live(reader.files[0])


@contextmanager
def advising_salvage() -> Iterator[None]:
    try:
        yield
    except DamagedInputError as error:
        raise DamagedInputError(f"{error}; --salvage (salvage=True in Python) keeps its whole frames") from None


def _settings_for(reader: VideoReader, given: EncoderSettings) -> EncoderSettings:
    settings = given.for_video(reader.video)
    if reader.inexact and settings.parameters.max_error is not None:
        instead = "" if given.parameters.max_error is None else " in place of --lossless or --max-error"
        raise InputError(
            f"{reader.name} is {reader.inexact}, which can't be coded without converting its samples; "
            f"to accept that, give --qp{instead}"
        )
    return settings


def _channels(reader: VideoReader, settings: EncoderSettings) -> Channels:
    layout = [Channel(LAYOUT, (), reader.decoded_as.encode())] if reader.decoded_as else []
    exact, offered = settings.parameters.max_error == 0, () if settings.video_only else (*reader.channels, *layout)
    return tuple(channel for channel in offered if exact or not channel.needs_exact_frames)


def _checked(reader: VideoReader, encoder: ChunkEncoder) -> Iterator[Frame]:
    """A frame that the encoder would refuse fails here, as a fault of the input."""
    with advising_salvage():
        for item in reader.with_records() if encoder.channels else reader:
            if isinstance(item, Record):
                encoder.carry(item)
            else:
                yield encoder.check(item)


def _appendix(reader: VideoReader) -> Iterator[Record]:
    with advising_salvage():
        yield from reader.appendix()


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
    source: PathOrFile | Iterable[FrameLike], fps: Fraction | float | str | None, salvage: bool, stack: ExitStack
) -> VideoReader:
    with advising_salvage():
        if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
            return stack.enter_context(open_video(cast(PathOrFile, source), fps=fps, salvage=salvage))
        if isinstance(source, VideoReader):
            source.salvage |= salvage
            is_part = isinstance(source, StreamReader) and not source.whole and layout_of(source.video)
            if fps is None and not is_part:
                return source
        if is_array(source):
            return HeldArrayReader.as_video(source, parse_rate(fps))
        check_kind("source", source, () if isinstance(source, bytes) else Iterable, "a path, a binary file or frames")
        return MemoryReader(source, parse_rate(fps))
