"""The first line of a Y4M file, read and written."""

import re
from dataclasses import replace
from fractions import Fraction

from lfpcodec.errors import InputError
from lfpcodec.video.format import ColorRange, Scan, Siting, VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.pixel_formats import CHROMA, FULL

MAGIC = b"YUV4MPEG2"
FRAME = b"FRAME"
MAX_LINE = 1 << 16
"""The longest header or FRAME line, in bytes."""

_SCANS: dict[str, Scan] = {"p": "progressive", "t": "top-first", "b": "bottom-first", "m": "mixed", "?": "unknown"}
_SITINGS: dict[str, Siting] = {"jpeg": "center", "mpeg2": "left", "paldv": "top-left"}
_RANGES: dict[str, ColorRange] = {"FULL": "full", "LIMITED": "limited"}
_COLOR_SPACE = re.compile(
    rf"(?P<chroma>mono|{'|'.join(CHROMA)})(?P<siting>jpeg|mpeg2|paldv)?(?:p?(?P<depth>[0-9]{{1,2}}))?(?P<alpha>alpha)?"
)


def parse_header(line: bytes) -> VideoFormat:
    """Reads a header, given without its line feed."""
    words = [word.decode("latin-1") for word in line.split()]
    if words[:1] != [MAGIC.decode()] or b"\n" in line:
        raise InputError("the Y4M header is malformed")
    tags = {word[0]: word[1:] for word in words[1:]}
    extensions = dict(word[1:].partition("=")[::2] for word in words if word[0] == "X")
    color_space = tags.get("C", extensions.get("YSCSS", "420jpeg"))
    match = _COLOR_SPACE.fullmatch(color_space.lower())
    if match is None:
        raise InputError(f"the Y4M colour space {color_space[:40]!a} is unknown")
    subsampling = (FULL,) if match["chroma"] == "mono" else (FULL, *[CHROMA[match["chroma"]]] * 2)
    alpha = (FULL,) if match["alpha"] else ()
    video = VideoFormat(
        Geometry(_side(tags, "W"), _side(tags, "H"), int(match["depth"] or 8), subsampling + alpha),
        frame_rate=_ratio(tags, "F"),
        aspect_ratio=_ratio(tags, "A"),
        scan=_SCANS.get(tags.get("I", "?"), "unknown"),
        chroma_siting=_SITINGS[match["siting"] or "jpeg"],
        color_range=_RANGES.get(extensions.get("COLORRANGE", ""), "unknown"),
        y4m_header=line,
    )
    if video.problem:
        raise InputError(video.problem)
    return video


def verbatim_header(video: VideoFormat) -> bytes | None:
    """The source's own header, if it had one and that still describes the video."""
    line = video.y4m_header
    if line is None or len(line) > MAX_LINE:
        return None
    try:
        return line if parse_header(line) == replace(video, raw_format=None) else None
    except InputError:
        return None


def spell_header(video: VideoFormat) -> bytes | None:
    """The header that FFmpeg would write, or None if Y4M has no name for the pixel format.

    Streams store a Y4M header as a change to this one, so its spelling is part of the stream format.
    """
    color_space = _color_space(video)
    if color_space is None:
        return None
    scan = next(letter for letter, name in _SCANS.items() if name == video.scan)
    rate, aspect = (f"{r.numerator}:{r.denominator}" if r else "0:0" for r in (video.frame_rate, video.aspect_ratio))
    words = [f"W{video.geometry.width} H{video.geometry.height} F{rate} I{scan} A{aspect} C{color_space}"]
    if not color_space.startswith("mono"):
        words.append(f"XYSCSS={color_space.removesuffix('alpha').upper()}")
    if video.color_range != "unknown":
        words.append(f"XCOLORRANGE={video.color_range.upper()}")
    return b" ".join([MAGIC, *(word.encode() for word in words)])


def _color_space(video: VideoFormat) -> str | None:
    subsampling, depth = video.geometry.subsampling, video.geometry.bit_depth
    if len(subsampling) == 1:
        return "mono" if depth == 8 else f"mono{depth}"
    if video.geometry.rgb:
        return None
    if subsampling == (FULL,) * 4 and depth == 8:
        return "444alpha"
    chroma = next((name for name in ("420", "422", "444", "411") if subsampling[1:] == (CHROMA[name],) * 2), None)
    if chroma and depth > 8:
        return f"{chroma}p{depth}"
    siting = next(word for word, name in _SITINGS.items() if name == video.chroma_siting)
    return f"420{siting}" if chroma == "420" else chroma


def _side(tags: dict[str, str], letter: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", tags.get(letter, "")):
        raise InputError(f"the Y4M header has no valid {letter} tag")
    return int(tags[letter])


def _ratio(tags: dict[str, str], letter: str) -> Fraction | None:
    match = re.fullmatch("([0-9]{1,18})(?::([0-9]{1,18}))?", tags.get(letter, "0:0"))
    if match is None:
        raise InputError(f"the Y4M header's {letter} tag must be a ratio such as 25:1, not {tags[letter][:40]!a}")
    numerator, denominator = int(match[1]), int(match[2] or 1)
    return Fraction(numerator, denominator) if numerator and denominator else None
