"""Sets a track up in a container. PyAV copies codec parameters only from another track, so one is made for it."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NoReturn, cast

import av
from av.container import InputContainer, OutputContainer
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.stream import Disposition, Stream

from lfpcodec.video.av_log import listening
from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.description import Track

SAMPLE_KINDS = {"audio": ("wav", "matroska", "mov"), "data": ("nut",)}
TELEMETRY = "gpmd"
"""GoPro's. It is the only data track of MP4 that FFmpeg writes, and its packets need no description."""
REFUSALS = (av.FFmpegError, ValueError, OverflowError, IndexError)
"""What PyAV raises for parameters that it can't use."""
_USUAL_LAYOUTS = {1: "mono", 2: "stereo"}
"""MP4 must state one."""


@contextmanager
def open_sample(data: bytes, kind: str) -> Iterator[InputContainer]:
    """Reads a header in a given format, with no decoder and no other file."""

    def refuse(*details: object) -> NoReturn:
        raise ValueError("it refers to other files")

    options = {
        "protocol_whitelist": "none",
        "codec_whitelist": "none",
        "fflags": "noparse+nofillin",
        "max_streams": "1",
    }
    with av.open(io.BytesIO(data), "r", kind, options, io_open=refuse) as container:
        yield container


@contextmanager
def scratch(kind: str, file: io.BytesIO | None = None) -> Iterator[OutputContainer]:
    container = av.open(file or io.BytesIO(), "w", kind, container_options={"fflags": "bitexact"})
    try:
        yield container
    finally:
        with suppress(av.FFmpegError):
            container.close()


def write_sample(kind: str, add: Callable[[OutputContainer], Stream], size: int = 32) -> bytes:
    """A file with one track. It has a packet of zeros, since most formats can't be read without one."""
    with scratch(kind, file := io.BytesIO()) as container:
        stream = add(container)
        container.start_encoding()
        container.mux(to_av(TrackPacket(bytes(size), 0, 0, 1), stream, stream.time_base))
        container.close()
    return file.getvalue()


def four_letters(container: InputContainer, index: int) -> str | None:
    """A track's codec tag, which PyAV gives only where it has a decoder."""
    with listening():
        found = re.search(rf"Stream #0:{index}\b.*\(([ -~]+) / 0x[0-9A-F]+\)", container.dumps_format())
    return found[1] if found else None


def has_encoder(track: Track) -> bool:
    try:
        return av.Codec(track.codec, "w").type == track.kind
    except ValueError:
        return False


def add_track(container: OutputContainer, track: Track) -> Stream:
    """Adds a track that takes the packets as they are. It may raise any of `REFUSALS`."""
    stream = _new_stream(container, track)
    if stream.type != track.kind:
        raise ValueError("the codec is of another kind")
    if context := stream.codec_context:
        is_implied = container.format.name == "mp4" and track.layout == f"{track.channels} channels"
        configure(
            context, replace(track, layout=_USUAL_LAYOUTS.get(track.channels, track.layout)) if is_implied else track
        )
    stream.time_base, stream.disposition = track.time_base, Disposition(track.disposition) & ~Disposition.attached_pic
    stream.metadata.update(track.tags)
    return stream


def _new_stream(container: OutputContainer, track: Track) -> Stream:
    if track.kind == "data" and track.codec == TELEMETRY and container.format.name == "mp4":
        return container.add_data_stream("bin_data")
    if track.sample and track.sample_kind in SAMPLE_KINDS.get(track.kind, ()):
        with open_sample(track.sample, track.sample_kind) as sample:
            return container.add_stream_from_template(sample.streams[0], opaque=True)
    if has_encoder(track):
        with scratch("null") as other:  # its encoder is never opened
            return container.add_stream_from_template(other.add_stream(track.codec), opaque=True)
    if track.kind != "subtitle" or track.extradata:
        raise ValueError("PyAV can't set such a track up")
    return container.add_mux_stream(track.codec)


def configure(context: av.CodecContext, track: Track) -> None:
    context.extradata = track.extradata or None
    if isinstance(context, av.AudioCodecContext):
        context.sample_rate, context.layout, context.bit_rate = track.sample_rate, track.layout, track.bit_rate
        context.bits_per_raw_sample, context.initial_padding = track.bits, track.padding
        if context.channels != track.channels:
            raise ValueError("the layout doesn't fit the channels")
        if track.sample_format:
            context.format = track.sample_format


def to_av(packet: TrackPacket, stream: Stream | None, time_base: Any) -> "av.Packet[Stream]":
    made = av.Packet(len(packet.data))  # its own buffer has the padding that FFmpeg reads into
    made.update(packet.data)
    made.pts, made.dts, made.duration, made.is_keyframe = packet.pts, packet.dts, packet.duration, packet.key
    made.stream, made.time_base = stream, time_base
    for kind, data in packet.side_data:
        if data:
            side_data = cast(Any, PacketSideData)(packet_sidedata_type_from_literal(cast(Any, kind)), len(data))
            side_data.update(data)
            made.set_sidedata(side_data)
    return made
