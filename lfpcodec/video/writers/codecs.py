"""Which of FFmpeg's encoders hold a video, and with what options."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import av

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import holds

H264 = ("libx264", "libx264rgb")
LOSSLESS_CODECS = {
    "mkv": ("ffv1", *H264),
    "mov": (*H264, "png"),
    "mp4": (*H264, "png", "ffv1"),
    "avi": ("ffv1", *H264, "png"),
    "nut": ("ffv1", *H264, "png"),
    "webm": ("libvpx-vp9",),
}
"""What each container takes, in order of preference."""

FIRST_FIELDS = {"top-first": "tff", "bottom-first": "bff"}


@dataclass(frozen=True)
class Codec:
    """An FFmpeg encoder, with the pixel format and options to give it."""

    name: str
    pix_fmt: str
    options: Mapping[str, str] = field(default_factory=dict)


def pix_fmts(codec: str) -> list[str]:
    """The pixel formats that an encoder takes. There are none if PyAV has no such video encoder."""
    try:
        return [format.name for format in av.Codec(codec, "w").video_formats or ()]
    except ValueError:
        return []


def find_pix_fmt(codec: str, video: VideoFormat) -> str | None:
    """One of an encoder's pixel formats that holds such frames exactly, and implies no other range."""
    names = (name for name in pix_fmts(codec) if video.color_range == "full" or not name.startswith("yuvj"))
    return next((name for name in names if holds(name, video.geometry)), None)


def lossless_codec(extension: str, video: VideoFormat) -> Codec | None:
    """The codec from which the same planes come back, if the container takes one."""
    for name in LOSSLESS_CODECS[extension]:
        options, pix_fmt = _lossless_options(name, video), find_pix_fmt(name, video)
        if pix_fmt and options is not None:
            return Codec(name, pix_fmt, options)
    return None


def named_codec(name: str, options: Mapping[str, str], extension: str, video: VideoFormat) -> Codec | None:
    """The user's codec and options, over defaults that keep fields and times, if it takes such frames."""
    if name in (*H264, "libx265") and not is_even(video.geometry):  # x265's refusal can crash the process
        return None
    if crashes(name, video.geometry):
        return None
    pix_fmt = find_pix_fmt(name, video)
    in_order = {"bf": "0"} if extension in ("avi", "nut") else {}  # there, reordered frames would start late
    return Codec(name, pix_fmt, {**in_order, **_field_options(name, video), **options}) if pix_fmt else None


def crashes(codec: str, geometry: Geometry) -> bool:
    """x265 writes outside its buffers on some frames that are lower than a block and wider than one."""
    return codec == "libx265" and geometry.height < 32 < geometry.width


def is_even(geometry: Geometry, interlaced: bool = False) -> bool:
    """Whether chroma samples cover the frame, or each of its fields, with none cut short."""
    down, across = max(geometry.subsampling)
    return geometry.width % (1 << across) == geometry.height % (1 << down + interlaced) == 0


def _field_options(codec: str, video: VideoFormat) -> dict[str, str]:
    if codec in H264 and video.scan in FIRST_FIELDS and is_even(video.geometry, interlaced=True):
        return {"flags": "+ildct", "x264-params": f"{FIRST_FIELDS[video.scan]}=1"}
    return {}


def _lossless_options(codec: str, video: VideoFormat) -> dict[str, str] | None:
    geometry = video.geometry
    if codec in H264:  # its decoder turns grey into 4:2:0
        fits = is_even(geometry, video.scan in FIRST_FIELDS) and len(geometry.shapes) > 1
        return {"qp": "0", **_field_options(codec, video)} if fits else None
    if codec == "ffv1":  # level 3 has checksums, but its slices lose samples of tiny frames, and of odd 4:1:x
        whole = is_even(geometry) or max(map(max, geometry.subsampling)) < 2
        return {"level": "3" if whole and min(geometry.width, geometry.height) >= 16 else "1", "g": "1"}
    if codec == "libvpx-vp9":  # its decoder drops alpha
        return {"lossless": "1"} if len(geometry.shapes) == 3 else None
    return {}
