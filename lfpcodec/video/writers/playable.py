"""Writes what phones and browsers open: upright, progressive, 8-bit 4:2:0 H.264 with square pixels."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from math import sqrt
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import OutputContainer

from lfpcodec.files import private_folder
from lfpcodec.video.av_filters import FilterChain
from lfpcodec.video.av_planes import CHROMA_LOCATIONS
from lfpcodec.video.conversion import BT709, MATRICES, PRECISE
from lfpcodec.video.format import UNSPECIFIED, VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.levels import plane_levels
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.pixel_formats import CHROMA, FULL
from lfpcodec.video.writers.codecs import FIRST_FIELDS, Codec, is_even
from lfpcodec.video.writers.container import ContainerWriter
from lfpcodec.video.writers.encoding import open_container
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import Property

MAX_SIDE, MAX_PIXELS = 4096, 4096 * 2160
"""What hardware decoders commonly take."""
X264_OPTIONS = {"crf": "18", "profile": "high"}

_YUV420, _YUV444 = (FULL, CHROMA["420"], CHROMA["420"]), (FULL,) * 3
HDR_TRANSFERS = (16, 18)
"""PQ and HLG."""


class PlayableWriter(ContainerWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        self._staged: tuple[Path, IO[bytes]] | None = None
        self._working = _working_format(video)
        super().__init__(_playable_format(self._working), output, resources)
        self._given, self._kept = video, {*self._kept, *Property} - {Property.DISORDER}
        self._chain = FilterChain(_filters(self._working, self.video))
        self._times: deque[tuple[int | None, int | None]] = deque()

    def finish(self) -> None:
        super().finish()
        if self._staged:
            with self._staged[0].open("rb") as staged:
                shutil.copyfileobj(staged, self._staged[1])

    def _choose_codec(self) -> Codec:
        return Codec("libx264", "yuv420p", {**X264_OPTIONS, **self._output.options.codec_options})

    def _open_container(self, file: IO[bytes]) -> OutputContainer:
        """To move the index to the front, FFmpeg must open the file again by name. A pipe's fragments need none."""
        if not file.seekable():
            return super()._open_container(file)
        path = self._resources.enter_context(private_folder()) / "playable"
        self._staged = path, file
        container = open_container(str(path), self._output.extension, self._muxer_options(["faststart"]))
        return self._resources.enter_context(container)

    def _pictures(self, frame: Frame | None) -> Iterator[av.VideoFrame]:
        given = None
        if frame is not None:
            self._times.append((frame.pts, frame.duration))
            given = replace(_on_black(frame).converted(self._working), pts=None).to_av()
        for picture in self._chain.filter(given):
            pts, duration = self._times.popleft()
            picture.pts, picture.duration, picture.time_base = pts, duration or 0, self._time_base
            yield picture


def _on_black(frame: Frame) -> Frame:
    """Lays a frame with alpha over black."""
    geometry, (*colors, alpha) = frame.video.geometry, frame.planes
    if len(frame.planes) % 2:
        return frame
    opacity, planes = alpha / np.float32(geometry.peak), []
    for plane, levels, (down, across) in zip(colors, plane_levels(frame.video), geometry.subsampling, strict=False):
        blended = (plane - np.float32(levels.zero)) * opacity[:: 1 << down, :: 1 << across] + levels.zero
        planes.append(blended.round().astype(plane.dtype))
    return replace(frame, planes=(*planes, alpha))


def _working_format(video: VideoFormat) -> VideoFormat:
    """Limited-range YUV for the filters. It has full chroma wherever they would cut or turn chroma samples."""
    geometry = video.geometry
    is_yuv, is_hdr = len(geometry.subsampling) > 2 and not geometry.rgb, video.color_transfer in HDR_TRANSFERS
    is_plain = geometry.subsampling[:3] == _YUV420 and is_even(geometry) and Orientation.of(video) == Orientation()
    geometry = Geometry(geometry.width, geometry.height, 16 if is_hdr else 8, _YUV420 if is_plain else _YUV444)
    matrix = video.color_matrix if video.color_matrix in MATRICES else UNSPECIFIED
    if not is_yuv or (is_hdr and matrix == UNSPECIFIED):
        matrix = BT709
    siting = video.chroma_siting if is_plain else "left"
    return replace(video, geometry=geometry, color_range="limited", color_matrix=matrix, chroma_siting=siting)


def _shown_size(video: VideoFormat) -> tuple[int, int]:
    """Upright, with square pixels, by stretching one side, and within the limits."""
    video = Orientation.of(video).turned(video)
    ratio = video.aspect_ratio or 1
    width, height = video.geometry.width * max(ratio, 1), video.geometry.height / min(ratio, 1)
    scale = min(1, MAX_SIDE / max(width, height), sqrt(MAX_PIXELS / (width * height)))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _playable_format(working: VideoFormat) -> VideoFormat:
    width, height = _shown_size(working)
    video = replace(
        working,
        geometry=Geometry(width + width % 2, height + height % 2, 8, _YUV420),
        aspect_ratio=Fraction(1),
        scan="progressive",
        display_matrix=working.display_matrix if Orientation.of(working) == Orientation() else None,
        y4m_header=None,
        raw_format=None,
    )
    if working.color_transfer in HDR_TRANSFERS:
        return replace(video, color_primaries=BT709, color_transfer=BT709, color_matrix=BT709)
    return video


def _filters(working: VideoFormat, playable: VideoFormat) -> list[tuple[str, str]]:
    orientation, (width, height), geometry = Orientation.of(working), _shown_size(working), playable.geometry
    turned, filters = orientation.turned(working).geometry, []
    if working.scan in FIRST_FIELDS and min(turned.width, turned.height) >= 8:  # the least that it takes
        filters.append(("bwdif", f"mode=send_frame:parity={FIRST_FIELDS[working.scan]}"))
    filters += [("transpose", "cclock_flip")] * orientation.transposed
    filters += [("vflip", "")] * orientation.flips_rows + [("hflip", "")] * orientation.flips_columns
    if (width, height) == (turned.width, turned.height) != (geometry.width, geometry.height):
        filters.append(("pad", f"{geometry.width}:{geometry.height}"))
        filters.append(("fillborders", f"right={width % 2}:bottom={height % 2}:mode=smear"))
    siting = CHROMA_LOCATIONS[playable.chroma_siting]
    scale = f"{geometry.width}:{geometry.height}:flags={PRECISE}:out_range=limited:out_chroma_loc={siting}"
    scale += f":in_chroma_loc={siting}"
    if working.color_transfer in HDR_TRANSFERS:
        scale += ":out_color_matrix=bt709:out_primaries=bt709:out_transfer=bt709:intent=perceptual"
    return [*filters, ("scale", scale), ("format", "yuv420p"), ("setfield", "prog")]
