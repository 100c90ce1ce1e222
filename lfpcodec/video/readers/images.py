"""Reads videos kept as one image a frame."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.files import open_input
from lfpcodec.video.frame import Frame
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.readers.container import AvReader


class ImageReader(VideoReader):
    def __init__(self, name: str, paths: list[Path], frame_rate: Fraction | None, salvage: bool = False) -> None:
        super().__init__(name, salvage)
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
