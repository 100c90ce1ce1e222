"""What a source holds besides its frames, as a stream carries it: opaque records on named channels."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

MAX_RECORD_BYTES = 1 << 26
MAX_CHANNELS, MAX_DESCRIPTION_BYTES = 16, 1 << 24
"""The second is for all of a stream's channels together."""
FILES, LAYOUT = "files", "layout"
"""The channels of an image sequence's files, and of the pixel format that a source was decoded to."""


@dataclass(frozen=True)
class Channel:
    name: str
    """Tells a writer how to understand the description and the records."""
    holds: tuple[str, ...]
    """What messages call its contents, such as `sound`. They may be in the reader's `extras` too."""
    description: bytes = field(default=b"", repr=False)
    """What a writer needs before the first frame."""

    @property
    def needs_exact_frames(self) -> bool:
        """Whether only a lossless stream should carry it."""
        return self.name in (FILES, LAYOUT)


Channels = tuple[Channel, ...]


@dataclass(frozen=True)
class Record:
    channel: str
    data: bytes = field(repr=False)
    frame: int | None = None
    """In a stream, the frame that it precedes, or None in the appendix. A source needn't set it."""


def held(channels: Sequence[Channel]) -> list[str]:
    return list(dict.fromkeys(name for channel in channels for name in channel.holds))


class Comparison:
    """Finds what a stream's channels lack of a source's. This one wants equal descriptions and records."""

    def __init__(self, kept: Channels, original: Channels) -> None:
        self.kept, self.original = kept, original
        self.notes: list[str] = []
        """What the user should know about what has been proved, as sentences. It is read after `missing`."""
        self._digests = defaultdict[tuple[str, bool], "hashlib._Hash"](hashlib.sha256)

    def add(self, record: Record, is_original: bool) -> None:
        """Takes each side's records in their order, but the sides in any."""
        self._digests[record.channel, is_original].update(hashlib.sha256(record.data).digest())

    def missing(self) -> list[str]:
        return held([channel for channel in self.original if channel not in self.kept or self._differs(channel.name)])

    def _differs(self, name: str) -> bool:
        return self._digests[name, False].digest() != self._digests[name, True].digest()
