"""PyAV's frames as ours, for the readers that use it."""

import av

from lfpcodec.video.av_planes import UNPACKED, read_picture
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import pixel_format


def is_exact(source: av.VideoFormat) -> bool:
    """Whether `from_av` keeps all that such frames hold. It rounds floats, and develops Bayer mosaics."""
    shallow = all(component.bits <= 8 for component in source.components) and not source.is_bayer
    return pixel_format(source.name) is not None or shallow or source.name in UNPACKED


def from_av(picture: av.VideoFrame) -> Frame:
    """Copies a PyAV frame."""
    return Frame(*read_picture(picture), pts=picture.pts, duration=picture.duration or None)
