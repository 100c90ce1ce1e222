"""What the writers of array files share. Their headers state a shape, so they must know the frames to come."""

import tempfile
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import OutputError
from lfpcodec.files import is_temporary, name_of, path_of
from lfpcodec.video.array_layout import ArrayLayout, layout_for, layout_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.levels import is_limited
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.sequences import is_pattern
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.options import Output
from lfpcodec.video.writers.properties import Property

APPLIED = frozenset[str]((Property.ROTATION, Property.CHROMA_SITING, Property.COLOR_RANGE))
"""What has gone into the images, and needs no place of its own."""

_PIECE = 1 << 18


class ArrayWriter(VideoWriter):
    """Frames go in as `Frame.to_ndarray` gives them. Unless their number is known, they wait in a temporary file."""

    def __init__(self, video: VideoFormat, output: Output, resources: ExitStack) -> None:
        super().__init__(video, output, resources)
        if (path := path_of(output.destination)) and is_pattern(path):
            raise OutputError(f"a .{output.extension} file holds all the frames, so give it a name with no pattern")
        self._stated = layout_of(video)
        self._file = self._create_file()
        self._expected: int | None = None
        self._spool: IO[bytes] | None = None
        self._indices: list[int] = []
        self._left = 0
        """How many elements the file still lacks."""

    @property
    def left_out(self) -> list[str]:
        geometry = self.video.geometry
        is_yuv = len(geometry.subsampling) > 2 and not geometry.rgb
        changed = "YUV samples (converted to RGB)" if is_yuv else "limited-range samples (stretched)"
        return [changed] * (is_yuv or (is_limited(self.video) and not geometry.rgb)) + super().left_out

    def expect(self, frames: int) -> None:
        self._expected = frames

    @abstractmethod
    def _begin(self, layout: ArrayLayout, picture: tuple[int, ...], is_whole: bool) -> None: ...

    @abstractmethod
    def _put(self, elements: NDArray[Any]) -> None:
        """Takes the next elements, in the stored order."""

    def _must_wait(self) -> bool:
        return False

    def _write(self, frame: Frame) -> None:
        picture = frame.to_ndarray()
        if not self._indices:
            self._picture, self._dtype = picture.shape, picture.dtype
            if self._expected and not self._must_wait():
                self._start(range(frame.index, frame.index + self._expected))
            else:
                self._spool = self._temporary_file()
        self._indices.append(frame.index)
        if self._spool:
            self._spool.write(picture.tobytes())
            return
        elements = picture.reshape(-1)[: self._left]
        self._left -= len(elements)
        self._put(elements)

    def finish(self) -> None:
        count = len(self._indices)
        if not count or (not self._spool and count != self._expected):
            raise OutputError(f"{name_of(self._output.destination)} got {count:,} frames, which isn't its length")
        if self._spool:
            self._spool.flush()
            is_in_order = self._stated and self._indices == sorted(set(self._indices))
            self._replay(self._spool, self._start(self._indices if is_in_order else range(count)))

    def _start(self, frames: Sequence[int]) -> ArrayLayout:
        layout = layout_for(Orientation.of(self.video).turned(self.video), frames)
        stated, self._left = self._stated, prod(layout.shape)
        self._begin(layout, self._picture, stated is None or stated == layout or stated.shape[:1] == (0,))
        return layout

    def _replay(self, spool: IO[bytes], layout: ArrayLayout) -> None:
        spool.seek(0)
        for start in range(0, self._left, _PIECE):
            self._put(np.frombuffer(spool.read(min(self._left - start, _PIECE) * self._dtype.itemsize), self._dtype))

    def _temporary_file(self) -> IO[bytes]:
        """Beside the output, where there is likely to be room."""
        folder = Path(self._file.name).parent if is_temporary(self._file) else None
        return self._resources.enter_context(tempfile.TemporaryFile(dir=folder))
