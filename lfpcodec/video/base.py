"""What the readers and writers of every file format have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from lfpcodec.errors import SettingsError
from lfpcodec.files import PathOrFile

if TYPE_CHECKING:
    from typing import Self

    from lfpcodec.video.format import VideoFormat
    from lfpcodec.video.frame import Frame
    from lfpcodec.video.geometry import Geometry


def check_frame_limit(frames: int | None) -> None:
    if frames is not None and frames < 1:
        raise SettingsError(f"frames must be at least 1, not {frames}")


class VideoReader(ABC):
    """Gives a video's frames once, in display order. Use it in a `with` block, or close it."""

    video: VideoFormat

    def __init__(self, name: str) -> None:
        self.name = name
        self.frame_count: int | None = None
        """The number of frames to expect, if the file says. It may be an estimate."""
        self.extras: list[str] = []
        """What the file holds besides the frames and their format, such as sound. Complete after the last frame."""
        self.inexact: str | None = None
        """The source's pixel format, if our planes can't hold it exactly."""
        self.files: list[PathOrFile] = []
        self.resources = ExitStack()

    @property
    def geometry(self) -> Geometry:
        return self.video.geometry

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


class VideoWriter(ABC):
    """Takes a video's frames in display order."""

    def __init__(self, video: VideoFormat) -> None:
        self.video = video
        self.left_out: list[str] = []
        """What the file has no place for, such as rotation. Complete after the last frame."""
        self._origin: int | None = None

    @abstractmethod
    def write(self, frame: Frame) -> None: ...

    def _leave_out(self, *, aspect_ratio: bool = False, rotation: bool = False, color: bool = False) -> None:
        """Lists those of the given tags that the video has."""
        video = self.video
        colored = not video.geometry.rgb and {video.color_primaries, video.color_transfer, video.color_matrix} != {2}
        tags = {
            "aspect ratio": aspect_ratio and video.aspect_ratio not in (None, 1),
            "rotation": rotation and video.display_matrix,
            "colour tags": color and colored,
        }
        self.left_out += [name for name, present in tags.items() if present]

    def _leave_out_timestamp(self, frame: Frame) -> None:
        """Lists the timestamps as left out, once a frame strays from the steady rate by more than rounding."""
        if frame.pts is None or "variable timestamps" in self.left_out:
            return
        offset = frame.pts - self.video.regular_timestamp(frame.index)
        self._origin = offset if self._origin is None else self._origin
        if abs(offset - self._origin) > (self.video.usual_duration > 4):
            self.left_out.append("variable timestamps")
