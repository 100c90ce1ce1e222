"""The classical codecs that lfpcodec is compared with, run through PyAV."""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import av
import numpy as np

from lfpcodec.errors import InputError
from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement, timed
from lfpcodec.eval.metrics.quality import measure_quality
from lfpcodec.video.av_frames import from_av
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import CHROMA, FULL, describe, format_name, holds
from lfpcodec.video.samples import Samples
from lfpcodec.video.writers.codecs import crashes

Structure = Literal["low-delay", "b-frames", "lossless"]

_X264_BANNER = b"x264 - core"
_LAMBDA_A_QP = 118
"""FFmpeg's unit for the quality that encoders report."""


@dataclass(frozen=True)
class Anchor:
    """`options` are FFmpeg's, and {} in them stands for one of `settings`."""

    encoder: str
    decoder: str
    structure: Structure
    options: dict[str, str]
    settings: tuple[int, ...] | None = None
    """None means the same QPs as lfpcodec's."""
    min_side: int = 1

    def ffmpeg_options(self, setting: object, keyint: int, threads: int) -> dict[str, str]:
        options = {name: text.format(setting) for name, text in self.options.items()}
        if "x265-params" in options:
            options["x265-params"] += f":info=0:log-level=none:pools={threads}" + ":frame-threads=1" * (threads == 1)
        if "svtav1-params" in options and threads == 1:
            options["svtav1-params"] += ":lp=1"
        return options | {"g": str(keyint), "threads": str(threads), "thread_type": "frame"}

    def command(self, keyint: int, threads: int) -> str:
        """The same settings for the ffmpeg program."""
        options = self.ffmpeg_options("Q", keyint, threads)
        return " ".join([f"-c:v {self.encoder}", *(f"-{name} {text}" for name, text in options.items())])

    def obstacle(self, geometry: Geometry) -> str | None:
        """Why it can't code such frames, or None if it can."""
        if self.encoder not in av.codecs_available or self.decoder not in av.codecs_available:
            return f"this build of PyAV lacks {self.encoder} or {self.decoder}"
        if min(geometry.width, geometry.height) < self.min_side:
            return f"{self.encoder} needs {self.min_side} pixels a side"
        if crashes(self.encoder, geometry):
            return f"{self.encoder} needs 32 rows at this width"
        return None if self.layout(geometry) else f"{self.encoder} can't code {describe(geometry)}"

    def layout(self, geometry: Geometry) -> tuple[Geometry, str] | None:
        """What the encoder is given. Only FFV1 takes alpha, and sizes that chroma doesn't divide."""
        names = [entry.name for entry in av.Codec(self.encoder, "w").video_formats or ()]
        if self.encoder != "ffv1":
            if len(geometry.subsampling) % 2 == 0:
                return None
            if len(geometry.subsampling) == 1 and "gray" not in names:
                geometry = replace(geometry, subsampling=(FULL, CHROMA["420"], CHROMA["420"]))
            (rows, columns), (down, across) = geometry.shapes[-1], geometry.subsampling[-1]
            geometry = replace(geometry, width=columns << across, height=rows << down)
        fitting = [name for name in names if holds(name, geometry)]
        return (geometry, min(fitting, key=lambda name: name != format_name(geometry))) if fitting else None


_BEST = {"preset": "veryslow", "tune": "psnr"}
_SVT_AV1 = {"preset": "2", "crf": "{}", "svtav1-params": "tune=1"}
ANCHORS = {
    "x264-ld": Anchor("libx264", "h264", "low-delay", _BEST | {"x264-params": "bframes=0:qp={}"}),
    "x265-ld": Anchor("libx265", "hevc", "low-delay", _BEST | {"x265-params": "bframes=0:qp={}"}, min_side=16),
    "x265": Anchor("libx265", "hevc", "b-frames", _BEST | {"x265-params": "crf={}"}, (17, 22, 27, 33), 16),
    "svt-av1": Anchor("libsvtav1", "libdav1d", "b-frames", _SVT_AV1, (28, 40, 52, 63), 64),
    "ffv1": Anchor("ffv1", "ffv1", "lossless", {"level": "3", "coder": "1", "context": "1", "slicecrc": "0"}, (0,), 8),
    "x264-lossless": Anchor("libx264", "h264", "lossless", {"preset": "veryslow", "qp": "0"}, (0,)),
    "x265-lossless": Anchor("libx265", "hevc", "lossless", {"preset": "slow", "x265-params": "lossless=1"}, (0,), 16),
}


@dataclass(frozen=True)
class AnchorStream:
    extradata: bytes
    packets: list[bytes]
    columns: dict[str, list[Any]]
    """Each frame's qp and bits, in display order."""

    @property
    def size(self) -> int:
        """In bytes, with no container, and without the text in which x264 lists its settings."""
        return len(self.extradata) + sum(self.columns["bits"]) // 8


def encode_anchor(anchor: Anchor, clip: Clip, setting: int, keyint: int, threads: int) -> AnchorStream:
    layout = anchor.layout(clip.video.geometry)
    if layout is None:
        raise InputError(anchor.obstacle(clip.video.geometry))
    geometry, pix_fmt = layout
    os.environ.setdefault("SVT_LOG", "1")  # or else SVT-AV1 prints its settings
    video = VideoFormat(geometry, clip.video.nominal_rate)
    encoder = cast(av.VideoCodecContext, av.CodecContext.create(anchor.encoder, "w"))
    encoder.width, encoder.height, encoder.pix_fmt = geometry.width, geometry.height, pix_fmt
    encoder.framerate, encoder.time_base = video.nominal_rate, 1 / video.nominal_rate
    if anchor.encoder == "libx264" and anchor.structure != "lossless":
        setting += 6 * (geometry.bit_depth - 8)  # its QPs begin at the finest step, whatever the depth
    encoder.options = dict(anchor.ffmpeg_options(setting, keyint, threads))
    packets = []
    for index, frame in enumerate(clip.read()):
        packets += encoder.encode(Frame(_filled(frame.planes, geometry), video, index).to_av(pix_fmt))
    packets += encoder.encode(None)
    shown = sorted(packets, key=lambda packet: packet.pts or 0)
    bits = [8 * packet.size for packet in shown]
    if anchor.encoder == "libx264":
        first = bytes(shown[0])
        bits[0] -= 8 * first[first.index(_X264_BANNER) :].index(0)
    columns: dict[str, list[Any]] = {"qp": [_reported_qp(packet) for packet in shown], "bits": bits}
    return AnchorStream(encoder.extradata or b"", [bytes(packet) for packet in packets], columns)


def _reported_qp(packet: "av.Packet[Any]") -> int | None:
    if not packet.has_sidedata("quality_stats"):
        return None
    return round(int.from_bytes(bytes(packet.get_sidedata("quality_stats"))[:4], "little") / _LAMBDA_A_QP)


def _filled(planes: Samples, geometry: Geometry) -> Samples:
    """Repeats the last row and column to an even size, and gives grey video neutral chroma."""
    padded = [
        np.pad(plane, ((0, rows - plane.shape[0]), (0, columns - plane.shape[1])), "edge")
        for plane, (rows, columns) in zip(planes, geometry.shapes, strict=False)
    ]
    neutral = 1 << (geometry.bit_depth - 1)
    return (*padded, *(np.full(shape, neutral, planes[0].dtype) for shape in geometry.shapes[len(planes) :]))


def decode_anchor(anchor: Anchor, stream: AnchorStream, geometry: Geometry, threads: int) -> Iterator[av.VideoFrame]:
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(anchor.decoder, "r"))
    decoder.width, decoder.height, decoder.extradata = geometry.width, geometry.height, stream.extradata or None
    decoder.thread_count, decoder.thread_type = threads, "AUTO"
    for data in stream.packets:
        yield from decoder.decode(av.Packet(data))
    yield from decoder.decode(None)


def measure_anchor(anchor: Anchor, clip: Clip, setting: int, keyint: int, threads: int) -> Measurement:
    """Codes a clip, and scores what the stream decodes to."""
    geometry, types, started = clip.video.geometry, [], time.perf_counter()
    stream = encode_anchor(anchor, clip, setting, keyint, threads)
    figures = {"bytes": stream.size, "encode_seconds": time.perf_counter() - started}

    def pairs() -> Iterable[tuple[Samples, Samples]]:
        pictures = timed(decode_anchor(anchor, stream, geometry, threads), figures, "decode_seconds")
        for source, picture in zip(clip.read(), pictures, strict=True):
            types.append(av.video.frame.PictureType(picture.pict_type).name)
            planes = zip(from_av(picture).planes, geometry.shapes, strict=False)
            yield source.planes, tuple(plane[:rows, :columns] for plane, (rows, columns) in planes)

    quality = measure_quality(geometry, pairs())
    return Measurement(figures | quality.clip, {"type": types} | stream.columns | quality.frames)
