"""Between our planes and PyAV's frames. Samples are moved by our own code, so that nothing rescales them unasked."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from lfpcodec.errors import InputError, OutputError
from lfpcodec.video.format import ColorRange, Siting, VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.packing import pack, unpack
from lfpcodec.video.pixel_formats import FULL, describe, format_name, pixel_format
from lfpcodec.video.samples import Samples

RANGES: tuple[ColorRange, ...] = ("unknown", "limited", "full")
"""In the order of FFmpeg's numbers."""
CHROMA_LOCATIONS: dict[Siting, str] = {"center": "center", "left": "left", "top-left": "topleft"}
"""FFmpeg's names."""

_PRECISE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.BITEXACT

UNPACKED = {
    **dict.fromkeys(("v30xle", "xv30le", "yuv444p10msble"), "yuv444p10le"),
    **dict.fromkeys(("x2rgb10le", "x2bgr10le", "gbrp10msble"), "gbrp10le"),
    **{f"y2{depth}le": f"yuv422p{depth}le" for depth in (10, 12, 16)},
    "xv36le": "yuv444p12le",
    "xv48le": "yuv444p16le",
    "ayuv64le": "yuva444p16le",
}
"""Deep formats that FFmpeg unpacks without changing a sample."""


def read_picture(picture: av.VideoFrame) -> tuple[Samples, VideoFormat]:
    """Copies a PyAV frame's samples and tags."""
    planes, geometry = _palette_planes(picture) if picture.format.has_palette else _planes(picture)
    matrix = picture.side_data.get(SideData.DISPLAYMATRIX)
    time_base = picture.time_base if picture.pts is not None else None
    return planes, VideoFormat(
        geometry,
        time_base=Fraction(time_base.numerator, time_base.denominator) if time_base else None,
        color_range="full" if picture.format.name.startswith("yuvj") else RANGES[picture.color_range],
        color_primaries=picture.color_primaries,
        color_transfer=picture.color_trc,
        color_matrix=picture.colorspace,
        display_matrix=tuple(_bytes(matrix).view(np.int32).tolist()) if matrix else None,
    )


def make_picture(planes: Samples, video: VideoFormat, name: str | None = None) -> av.VideoFrame:
    """Copies planes and colour tags into a pixel format that holds it: by default, the usual one."""
    geometry = video.geometry
    name = name or format_name(geometry) or ""
    layout = pixel_format(name)
    if layout is None or name not in av.video.format.names:
        raise OutputError(f"FFmpeg has no pixel format for {describe(geometry)}")
    picture = av.VideoFrame(geometry.width, geometry.height, name)
    for target, samples in zip(_buffers(picture, layout.dtype), pack(planes, layout), strict=True):
        target[:, : samples.shape[1]] = samples
    picture.color_range, picture.colorspace = RANGES.index(video.color_range), video.color_matrix
    picture.color_primaries, picture.color_trc = video.color_primaries, video.color_transfer
    return picture


def _bytes(buffer: Any) -> NDArray[np.uint8]:
    return np.frombuffer(buffer, np.uint8)


def _buffers(picture: av.VideoFrame, dtype: str) -> list[NDArray[Any]]:
    """Views of a frame's memory as [rows, padded samples]."""
    views = []
    for plane in picture.planes[: 1 if picture.format.has_palette else None]:
        rows = _bytes(plane).reshape(plane.height, abs(plane.line_size))
        views.append(rows.view(dtype)[:: -1 if plane.line_size < 0 else 1])
    return views


def _planes(picture: av.VideoFrame) -> tuple[Samples, Geometry]:
    layout = pixel_format(picture.format.name)
    if layout is None:
        try:
            return _planes(
                picture.reformat(
                    format=UNPACKED.get(picture.format.name) or _nearest(picture.format),
                    interpolation=_PRECISE,
                    threads=1,
                )
            )
        except av.FFmpegError as error:
            raise InputError(f"the pixel format {picture.format.name} isn't supported") from error
    geometry = layout.geometry(picture.width, picture.height)
    return unpack(_buffers(picture, layout.dtype), layout, geometry), geometry


def _nearest(source: av.VideoFormat) -> str:
    """The layout of ours that loses least of another."""
    deep = any(component.bits > 8 for component in source.components) or "16" in source.name
    alpha = any(component.is_alpha for component in source.components)
    if len(source.components) == 1:
        return "gray16le" if deep else "gray"
    if source.is_rgb or source.name.startswith("xyz"):
        return ("rgba64le" if alpha else "rgb48le") if deep else ("rgba" if alpha else "rgb24")
    return f"yuv{'a' if alpha else ''}444p{'16le' if deep else ''}"


def _palette_planes(picture: av.VideoFrame) -> tuple[Samples, Geometry]:
    indices = _buffers(picture, "u1")[0][:, : picture.width]
    palette = _bytes(picture.planes[1]).view(np.uint32)  # 0xAARRGGBB
    shifts = (8, 0, 16) if (palette[: int(indices.max()) + 1] >> 24 == 255).all() else (8, 0, 16, 24)
    planes = tuple((palette >> shift).astype(np.uint8)[indices] for shift in shifts)
    return planes, Geometry(picture.width, picture.height, 8, (FULL,) * len(planes), rgb=True)
