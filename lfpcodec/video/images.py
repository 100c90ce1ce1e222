"""Videos kept as one image a frame."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av

from lfpcodec.errors import InputError
from lfpcodec.files import open_input
from lfpcodec.video.av_frames import to_av
from lfpcodec.video.av_reader import AvReader
from lfpcodec.video.base import VideoReader, VideoWriter
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe


class ImageReader(VideoReader):
    def __init__(self, name: str, paths: list[Path], frame_rate: Fraction | None) -> None:
        super().__init__(name)
        self._paths, self.files, self.frame_count = paths, list(paths), len(paths)
        self.video = replace(self._read(paths[0]).video, frame_rate=frame_rate, time_base=None)

    def __iter__(self) -> Iterator[Frame]:
        for index, path in enumerate(self._paths):
            frame = self._read(path)
            if frame.video.geometry != self.geometry:
                raise InputError(
                    f"{path} is {describe(frame.video.geometry)}, but {self._paths[0].name} is "
                    f"{describe(self.geometry)}, and a stream holds one format"
                )
            yield Frame(frame.planes, self.video, index)

    def _read(self, path: Path) -> Frame:
        with ExitStack() as resources:
            reader = AvReader(resources.enter_context(open_input(path)), resources)
            frames = iter(reader)
            frame = next(frames)
            if next(frames, None):
                raise InputError(f"{path} is an animation, so it can't be one image of a sequence")
        self.inexact = self.inexact or reader.inexact
        self.extras += [extra for extra in reader.extras if extra not in self.extras]
        return frame


def png_bytes(frame: Frame, pix_fmt: str) -> bytes:
    """A frame as a PNG file, in a pixel format that holds it."""
    picture = to_av(frame, pix_fmt)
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
