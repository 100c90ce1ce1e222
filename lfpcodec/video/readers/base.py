"""What the readers of every file format have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from lfpcodec.errors import DamagedInputError, SettingsError
from lfpcodec.files import PathOrFile
from lfpcodec.video.records import Channels, Comparison, Record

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
    has_own_timing = False
    """Whether the file says when its frames are shown, so that no rate can be given for it."""

    def __init__(self, name: str, salvage: bool = False) -> None:
        self.name, self.salvage = name, salvage
        self.damage: list[str] = []
        """A message for each fault that salvage met."""
        self.notes: list[str] = []
        """What the user should know about how the source was read, as sentences. What is skipped is in `extras` too."""
        self.frame_count: int | None = None
        """The number of frames to expect, if the file says. It may be an estimate."""
        self.extras: list[str] = []
        """What the file holds besides the frames and their format, such as sound. Complete after the last frame."""
        self.inexact: str | None = None
        """The source's pixel format, if our planes can't hold it exactly."""
        self.decoded_as: str | None = None
        """The pixel format that FFmpeg decodes the source to, if that isn't the usual one for its planes."""
        self.files: list[PathOrFile] = []
        self.resources = ExitStack()

    @property
    def geometry(self) -> Geometry:
        return self.video.geometry

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    @property
    def channels(self) -> Channels:
        """Those of its records. A stream that carries them keeps what they hold, even if that is in `extras`."""
        return ()

    def with_records(self) -> Iterator[Frame | Record]:
        """In place of a plain loop: gives each frame after the records that go with it."""
        return iter(self)

    def appendix(self) -> Iterator[Record]:
        """The records that follow the last frame taken from `with_records`, which needn't be the source's last."""
        return iter(())

    def pass_over(self, stream: Path) -> None:  # noqa: B027
        """Says where the source's own stream is, which is no part of it even if it lies in its folder."""

    def comparison(self, kept: Channels) -> Comparison:
        """What checks a stream with these channels against this source."""
        return Comparison(kept, self.channels)

    def report_damage(self, message: str) -> None:
        """Refuses the source, unless salvaging. The reader then goes on with the next whole frame, if there is one."""
        if not self.salvage:
            raise DamagedInputError(message)
        self.damage.append(message)

    def leave_out(self, *names: str) -> None:
        """Adds to `extras`, once each."""
        self.extras += [name for name in dict.fromkeys(names) if name not in self.extras]

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
