"""Writes a video as one image a frame."""

from collections.abc import Callable

import av

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.writers.base import VideoWriter


def png_bytes(frame: Frame, pix_fmt: str) -> bytes:
    """A frame as a PNG file, in a pixel format that holds it."""
    picture = frame.to_av(pix_fmt)
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, pix_fmt
    encoder.options = {"pred": "paeth"}
    if frame.video.aspect_ratio:
        encoder.sample_aspect_ratio = frame.video.aspect_ratio
    return b"".join(bytes(packet) for packet in [*encoder.encode(picture), *encoder.encode(None)])


class PngWriter(VideoWriter):
    """Hands each frame's index and PNG file to `store`."""

    def __init__(self, store: Callable[[int, bytes], object], video: VideoFormat, pix_fmt: str) -> None:
        super().__init__(video)
        self._store, self._pix_fmt = store, pix_fmt
        self._leave_out(rotation=True)

    def write(self, frame: Frame) -> None:
        self._leave_out_timestamp(frame)
        self._store(frame.index, png_bytes(frame, self._pix_fmt))
