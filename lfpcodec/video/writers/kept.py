"""Which of a video's properties FFmpeg's codecs and containers are known to keep. The tests read each one back."""

from math import hypot, isclose

from lfpcodec.video.format import UNSPECIFIED, VideoFormat
from lfpcodec.video.writers.codecs import FIRST_FIELDS, H264, Codec
from lfpcodec.video.writers.properties import UPRIGHT, Property, linear_part

_TIMING = (Property.FRAME_RATE, Property.TIMESTAMPS, Property.LAST_DURATION)


def png_keeps(video: VideoFormat) -> set[Property]:
    return _those(
        (Property.ASPECT_RATIO, True),
        (Property.COLOR_RANGE, video.color_range == "full"),
        (Property.COLOR_TAGS, UNSPECIFIED not in (video.color_primaries, video.color_transfer)),
    )


def container_keeps(extension: str, codec: Codec, video: VideoFormat) -> set[Property]:
    kept = _codec_keeps(codec, video) | _muxer_keeps(extension, codec.name, video)
    ticks = video.time_base.denominator if video.time_base else 1
    if codec.name in ("mpeg1video", "mpeg2video") or (codec.name == "mpeg4" and ticks >= 1 << 16):
        kept -= {Property.TIMESTAMPS, Property.FINE_TIMESTAMPS, Property.LAST_DURATION}  # they refuse the time base
    width = video.geometry.width * (video.aspect_ratio or 1)
    if extension in ("mkv", "webm") and (round(width) == video.geometry.width or (extension == "webm" and width % 1)):
        kept -= {Property.ASPECT_RATIO}  # FFmpeg rounds the width shown, and that overrules the codec
    return kept


def _codec_keeps(codec: Codec, video: VideoFormat) -> set[Property]:
    """What is in the codec's own headers."""
    if codec.name == "png":
        return png_keeps(video)
    if codec.name not in (*H264, "libx265"):
        return set()
    ratio = video.aspect_ratio or 1
    return {Property.COLOR_RANGE, Property.COLOR_TAGS} | _those(
        (Property.CHROMA_SITING, (1, 1) in video.geometry.subsampling),
        (Property.ASPECT_RATIO, max(ratio.numerator, ratio.denominator) <= 4096),
        (Property.FIELD_ORDER, video.scan in FIRST_FIELDS and codec.options.get("flags") == "+ildct"),
    )


def _muxer_keeps(extension: str, codec: str, video: VideoFormat) -> set[Property]:
    defers = codec in ("ffv1", "libvpx-vp9")  # other codecs' headers may overrule the container
    has_fields, has_range = video.scan in FIRST_FIELDS, video.color_range != "unknown"
    if extension in ("mp4", "mov"):
        return {*_TIMING, Property.FINE_TIMESTAMPS, Property.ASPECT_RATIO, Property.ROTATION} | _those(
            (Property.FIELD_ORDER, has_fields and (defers or codec in ("png", "prores", "prores_ks"))),
            (Property.COLOR_RANGE, defers),
            (Property.COLOR_TAGS, has_range and codec != "png"),
        )
    if extension in ("mkv", "webm"):
        a, b, c, d = linear_part(video)
        return {*_TIMING, Property.COLOR_TAGS} | _those(
            (Property.ASPECT_RATIO, True),
            (Property.ROTATION, (c, d) in ((-b, a), (b, -a)) and isclose(hypot(a, b), UPRIGHT[0], rel_tol=1e-3)),
            (Property.FIELD_ORDER, has_fields and extension == "mkv"),
            (Property.CHROMA_SITING, defers),
            (Property.COLOR_RANGE, defers),
        )
    return _those(
        (Property.FRAME_RATE, True),
        (Property.ASPECT_RATIO, True),
        (Property.TIMESTAMPS, extension == "nut"),
        (Property.FINE_TIMESTAMPS, extension == "nut"),
    )


def _those(*conditions: tuple[Property, bool]) -> set[Property]:
    return {name for name, holds in conditions if holds}
