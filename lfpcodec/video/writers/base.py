"""What the writers of every file format have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfpcodec.video.format import VideoFormat
    from lfpcodec.video.frame import Frame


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
