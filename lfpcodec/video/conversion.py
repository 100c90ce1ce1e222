"""Converts pictures between pixel formats, ranges and matrices, by the tags on both sides."""

from dataclasses import replace

import av
import numpy as np

from lfpcodec.errors import OutputError
from lfpcodec.video.array_layout import ARRAY, TIFF_TAGS
from lfpcodec.video.av_filters import FilterChain
from lfpcodec.video.av_planes import CHROMA_LOCATIONS, make_picture, read_picture
from lfpcodec.video.format import UNSPECIFIED, VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.levels import is_limited, plane_levels, rescale
from lfpcodec.video.packing import sample_type
from lfpcodec.video.pixel_formats import FULL, describe, format_name
from lfpcodec.video.samples import Samples

RGB_MATRIX, BT709, BT601 = 0, 1, 6
MATRICES = {1: "bt709", 4: "fcc", 5: "bt601", 6: "bt601", 7: "smpte240m", 9: "bt2020"}
"""The code points that FFmpeg can convert, with its names for their coefficients."""
PRECISE = "bicubic+accurate_rnd+full_chroma_int+full_chroma_inp+bitexact"

_UNTAGGED = (RGB_MATRIX, UNSPECIFIED, 3)
"""On YUV video, these code points say nothing. FFmpeg takes them for BT.601."""


def converted_format(video: VideoFormat, name: str) -> VideoFormat:
    """What a video becomes in the named pixel format. RGB becomes BT.601, which is also how untagged YUV is read."""
    before = video.geometry
    named = VideoFormat.of(before.width, before.height, name)
    after = named.geometry
    if after == before and not (named.color_range == "full" and is_limited(video)):
        return replace(video, raw_format=name)
    documents = tuple(document for document in video.documents if document[0] not in (ARRAY, TIFF_TAGS))
    video = replace(video, geometry=after, y4m_header=None, raw_format=name, documents=documents)
    if after.rgb:
        return replace(video, color_range="full", color_matrix=RGB_MATRIX)
    if named.color_range == "full" or (_is_grey(after) and not _is_grey(before)):
        video = replace(video, color_range="full")
    elif not _is_grey(after) and (before.rgb or _is_grey(before)):
        video = replace(video, color_range="limited")
    if before.rgb or video.color_matrix == RGB_MATRIX:
        video = replace(video, color_matrix=UNSPECIFIED if _is_grey(after) else BT601)
    return video


def convert(planes: Samples, source: VideoFormat, target: VideoFormat) -> Samples:
    """The planes that show the same picture in another format of the same size."""
    before, after = source.geometry, target.geometry
    if _is_grey(before) or (_is_grey(after) and not before.rgb):
        return _rescaled(planes, source, target, 1)
    alike = before.rgb == after.rgb and before.subsampling[:3] == after.subsampling[:3]
    if alike and (before.rgb or _matrix(source) == _matrix(target)):
        return _rescaled(planes, source, target, 3)
    given, made = _known_to_ffmpeg(source), _known_to_ffmpeg(target)
    return convert(_resampled(convert(planes, source, given), given, made), made, target)


def _is_grey(geometry: Geometry) -> bool:
    return len(geometry.subsampling) < 3


def _matrix(video: VideoFormat) -> str | int:
    return MATRICES.get(BT601 if video.color_matrix in _UNTAGGED else video.color_matrix, video.color_matrix)


def _rescaled(planes: Samples, source: VideoFormat, target: VideoFormat, colors: int) -> Samples:
    """Takes over the first `colors` planes and any alpha. Missing chroma is neutral, and missing alpha is opaque."""
    old, new, geometry = plane_levels(source), plane_levels(target), target.geometry
    origins: list[int | None] = [number if number < colors else 0 if geometry.rgb else None for number in range(3)]
    origins = [*origins[: 1 if _is_grey(geometry) else 3], None if len(planes) % 2 else -1]
    return tuple(
        np.full(shape, levels.zero or levels.span, sample_type(geometry.bit_depth))
        if origin is None
        else rescale(planes[origin], old[origin], levels)
        for origin, levels, shape in zip(origins, new, geometry.shapes, strict=False)
    )


def _known_to_ffmpeg(video: VideoFormat) -> VideoFormat:
    """The same, or at 16 bits if FFmpeg has no pixel format of its depth."""
    if format_name(video.geometry) in av.video.format.names:
        return video
    return replace(video, geometry=replace(video.geometry, bit_depth=16))


def _resampled(planes: Samples, source: VideoFormat, target: VideoFormat) -> Samples:
    matrices = {_matrix(video) for video in (source, target) if not video.geometry.rgb}
    mixes = source.geometry.rgb or target.geometry.rgb or len(matrices) > 1
    if mixes and (unknown := matrices - {*MATRICES.values()}):
        raise OutputError(f"FFmpeg can't convert colours in matrix {unknown.pop()} of ITU-T H.273")
    fields = source.scan in ("top-first", "bottom-first") and source.geometry.height % 4 == 0
    options = [f"flags={PRECISE}:interl={fields:d}"]
    for side, video in (("in", source), ("out", target)):
        if not video.geometry.rgb:
            options.append(f"{side}_range={'limited' if is_limited(video) else 'full'}")
            options.append(f"{side}_color_matrix={_matrix(video) if mixes else 'bt601'}")
        if max(video.geometry.subsampling) != FULL:
            options.append(f"{side}_chroma_loc={CHROMA_LOCATIONS[video.chroma_siting]}")
    name = format_name(target.geometry)
    try:
        chain = FilterChain([("scale", ":".join(options)), ("format", f"{name}")])
        (picture,) = chain.filter(make_picture(planes, VideoFormat(source.geometry)))
    except (av.FFmpegError, ValueError) as error:
        raise OutputError(f"FFmpeg can't convert {describe(source.geometry)} to {describe(target.geometry)}") from error
    return read_picture(picture)[0]
