"""Writes a video as one image a frame."""

from collections.abc import Callable, Set
from contextlib import ExitStack

import av

from lfpcodec.errors import OutputError
from lfpcodec.files import create_output, path_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.sequences import create_numbered, is_pattern
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.codecs import find_pix_fmt
from lfpcodec.video.writers.kept import png_keeps
from lfpcodec.video.writers.options import Output


def png_bytes(frame: Frame, pix_fmt: str) -> bytes:
    """A frame as a PNG file, in a pixel format that holds it."""
    picture = frame.to_av(pix_fmt)
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, pix_fmt
    encoder.options = {"pred": "paeth"}
    if frame.video.aspect_ratio:
        encoder.sample_aspect_ratio = frame.video.aspect_ratio
    return b"".join(bytes(packet) for packet in [*encoder.encode(picture), *encoder.encode(None)])


def image_store(output: Output, resources: ExitStack) -> Callable[[int, bytes], None]:
    """A function that stores an image by its number, in a pattern or as the only one in a file."""
    if (path := path_of(output.destination)) and is_pattern(path):
        return resources.enter_context(create_numbered(path, output.overwrite, output.inputs))
    file = resources.enter_context(create_output(output.destination, output.overwrite, output.inputs))
    stored = list[int]()

    def store(index: int, data: bytes) -> None:
        if stored:
            kind, pattern = output.extension.upper(), f"frame%04d.{output.extension}"
            raise OutputError(f"a {kind} file holds one frame, so give a pattern such as {pattern}, or --frames 1")
        stored.append(index)
        file.write(data)

    return store


class PngWriter(VideoWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._pix_fmt, self._store = find_pix_fmt("png", video) or "", image_store(output, resources)

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        return png_keeps(video) if find_pix_fmt("png", video) else None

    def _write(self, frame: Frame) -> None:
        self._store(frame.index, png_bytes(frame, self._pix_fmt))
