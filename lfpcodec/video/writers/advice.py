"""What to do when an encoder refuses a video. Each remedy is tried before it is offered."""

import io
from collections.abc import Mapping
from dataclasses import replace

from lfpcodec.errors import LfpError
from lfpcodec.video.conversion import converted_format
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.pixel_formats import pixel_format
from lfpcodec.video.writers.codecs import named_codec, pix_fmts
from lfpcodec.video.writers.encoding import VideoTrack, explaining, open_container, track_time_base


def remedy(video: VideoFormat, codec: str, options: Mapping[str, str], extension: str) -> str:
    """A clause for the end of an error message."""
    if options and _works(video, codec, {}, extension):
        return "check --codec-option"
    geometry = video.geometry
    even = replace(geometry, width=geometry.width + geometry.width % 2, height=geometry.height + geometry.height % 2)
    is_odd = even != geometry and _works(replace(video, geometry=even), codec, options, extension)
    return "the size is odd, so " * is_odd + _change(video, codec, options, extension)


def _change(video: VideoFormat, codec: str, options: Mapping[str, str], extension: str) -> str:
    names = sorted((name for name in pix_fmts(codec) if pixel_format(name)), key=lambda name: _loss(video, name))
    for other in dict.fromkeys((extension, "mkv", "mov")):
        changes = [] if other == extension else [f"a .{other} file"]
        if changes and _works(video, codec, options, other):
            return f"use {changes[0]}"
        for name in names:
            if _works(converted_format(video, name), codec, options, other):
                return f"use {' and '.join([*changes, f'--pix-fmt {name}'])}"
    return "use another codec, or --playable with a .mp4 file"


def _loss(video: VideoFormat, name: str) -> tuple[bool, ...]:
    """Sorts pixel formats that keep colour and depth first, and otherwise leaves them in the encoder's order."""
    before, after = video.geometry, converted_format(video, name).geometry
    return len(after.subsampling) < 3 <= len(before.subsampling), after.bit_depth < min(before.bit_depth, 10)


def _works(video: VideoFormat, name: str, options: Mapping[str, str], extension: str) -> bool:
    codec = named_codec(name, options, extension, video)
    if codec is None:
        return False
    try:
        with explaining(video, codec, extension), open_container(io.BytesIO(), extension, {}) as container:
            VideoTrack(container, video, codec, track_time_base(video, codec, extension)).start()
            container.start_encoding()
    except LfpError:
        return False
    return True
