"""Writes a video as one image a frame."""

from collections.abc import Callable, Set
from contextlib import ExitStack

import av

from lfpcodec.errors import OutputError
from lfpcodec.files import path_of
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


class PngWriter(VideoWriter):
    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        self._pix_fmt = find_pix_fmt("png", video) or ""
        if (path := path_of(output.destination)) and is_pattern(path):
            self._store = resources.enter_context(create_numbered(path, output.overwrite, output.inputs))
        else:
            self._store = self._single_image()

    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str] | None:
        return png_keeps(video) if find_pix_fmt("png", video) else None

    def _write(self, frame: Frame) -> None:
        self._store(frame.index, png_bytes(frame, self._pix_fmt))

    def _single_image(self) -> Callable[[int, bytes], None]:
        file, stored = self._create_file(), list[int]()

        def store(index: int, data: bytes) -> None:
            if stored:
                raise OutputError("a PNG file holds one frame, so give a pattern such as frame%04d.png, or --frames 1")
            stored.append(index)
            file.write(data)

        return store
