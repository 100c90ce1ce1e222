"""The description of the channel `tracks`: the other tracks' parameters, and tags, chapters and attachments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypeVar

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob, ratio, signed, text, varint
from lfpcodec.video.format import MAX_RATIO_TERM
from lfpcodec.video.records import MAX_DESCRIPTION_BYTES, Channel, Channels

TRACKS, CAPTIONS = "tracks", "captions"
"""The channels' names."""
TAGS, TIMECODE, CHAPTERS, ATTACHMENTS, COVER = "tags", "timecode", "chapters", "attachments", "cover art"
HDR, CLOSED_CAPTIONS = "HDR metadata", "closed captions"
KINDS = {"audio": "sound", "subtitle": "subtitles", "data": "a data track"}
MAX_TRACKS, MAX_ITEMS, MAX_TIME = 256, 1 << 12, 1 << 62
"""The second is for chapters, for attachments, and for each set of tags."""

Tags = Mapping[str, str]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Track:
    kind: str
    codec: str
    """FFmpeg's name, or a data track's four letters."""
    time_base: Fraction
    start: int | None = None
    """When it begins to play, in that unit."""
    tags: Tags = field(default_factory=dict)
    disposition: int = 0
    extradata: bytes = b""
    layout: str = ""
    """This and the following up to `sample` are for sound."""
    sample_format: str = ""
    channels: int = 0
    sample_rate: int = 0
    bits: int = 0
    bit_rate: int = 0
    block_align: int = 0
    padding: int = 0
    """How many samples at the start only prime the decoder."""
    sample: bytes = b""
    """A tiny file with such a track, where PyAV can't set a track up from the fields above."""
    sample_kind: str = ""

    @property
    def name(self) -> str:
        return f"{KINDS[self.kind]} ({self.codec})"

    @property
    def is_pcm(self) -> bool:
        return self.kind == "audio" and self.codec.startswith(("pcm_", "s302m"))

    @property
    def has_blocks(self) -> bool:
        """Whether its decoder must be told the size of a block, which PyAV can only copy."""
        return bool(self.block_align) and not self.is_pcm and self.codec not in ("mp2", "mp3", "ac3", "aac")


@dataclass(frozen=True)
class Chapter:
    start: Fraction
    """In seconds, like `end`."""
    end: Fraction
    tags: Tags


@dataclass(frozen=True)
class Attachment:
    data: bytes
    tags: Tags
    cover_codec: str = ""
    """Set just for cover art."""


@dataclass(frozen=True)
class Description:
    tracks: tuple[Track, ...] = ()
    video_position: int = 0
    """How many of the tracks come before the video."""
    tags: Tags = field(default_factory=dict)
    video_tags: Tags = field(default_factory=dict)
    video_disposition: int = 0
    chapters: tuple[Chapter, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    mastering: tuple[Fraction, ...] = ()
    """The mastering display's red, green, blue and white as x and y, and its least and most luminance. 0 is unknown."""
    light_levels: tuple[int, ...] = ()
    """MaxCLL and MaxFALL."""

    @property
    def timecode(self) -> str | None:
        holders = (self.video_tags, self.tags)
        return next((value for tags in holders for name, value in tags.items() if name.lower() == TIMECODE), None)

    @property
    def has_roles(self) -> bool:
        """Whether any track is marked as more than the default one."""
        return max([self.video_disposition, *(track.disposition for track in self.tracks)]) > 1

    @property
    def holds(self) -> tuple[str, ...]:
        names = {name.lower() for name in (*self.tags, *self.video_tags)} - {TIMECODE}
        present = {
            TIMECODE: self.timecode is not None,
            CHAPTERS: self.chapters,
            ATTACHMENTS: any(not item.cover_codec for item in self.attachments),
            COVER: any(item.cover_codec for item in self.attachments),
            TAGS: names or self.has_roles or any(track.tags for track in self.tracks),
            HDR: self.mastering or self.light_levels,
        }
        return (*dict.fromkeys(track.name for track in self.tracks), *(name for name in present if present[name]))

    def to_channel(self) -> Channel:
        parts = [
            _list([_track(track) for track in self.tracks]),
            varint(self.video_position, self.video_disposition) + _tags(self.tags) + _tags(self.video_tags),
            _list([_number(item.start) + _number(item.end) + _tags(item.tags) for item in self.chapters]),
            _list([blob(item.data) + _tags(item.tags) + _name(item.cover_codec) for item in self.attachments]),
            _list([_number(value) for value in self.mastering]),
            _list([varint(value) for value in self.light_levels]),
        ]
        return Channel(TRACKS, self.holds, b"".join(parts))

    @classmethod
    def among(cls, channels: Channels) -> Description:
        """It is empty if there is no such channel."""
        data = next((channel.description for channel in channels if channel.name == TRACKS), None)
        try:
            return cls() if data is None else _Parser(data).description()
        except StreamError as error:
            raise StreamError(f"the stream's list of tracks is damaged, or from a later release: {error}") from None


def _list(items: list[bytes]) -> bytes:
    return varint(len(items)) + b"".join(items)


def _name(name: str) -> bytes:
    return text(name, "a name")


def _number(value: Fraction) -> bytes:
    return signed(value.numerator) + varint(value.denominator)


def _tags(tags: Tags) -> bytes:
    return _list([b"".join(blob(part.encode(errors="surrogateescape")) for part in pair) for pair in tags.items()])


def _track(track: Track) -> bytes:
    names = (track.kind, track.codec, track.layout, track.sample_format, track.sample_kind)
    return b"".join(
        [
            *map(_name, names),
            ratio(track.time_base),
            _list([] if track.start is None else [signed(track.start)]),
            _tags(track.tags),
            varint(track.disposition, track.channels, track.sample_rate, track.bits, track.bit_rate),
            varint(track.block_align, track.padding),
            blob(track.extradata),
            blob(track.sample),
        ]
    )


class _Parser(FieldReader):
    def description(self) -> Description:
        tracks = self._list(self._track, MAX_TRACKS)
        position, disposition, tags, video_tags = self.varint(len(tracks)), self._int(), self._tags(), self._tags()
        chapters = self._list(lambda: Chapter(self._number(), self._number(), self._tags()))
        attachments = self._list(lambda: Attachment(self._data(), self._tags(), self.text("a name")))
        mastering, levels = self._list(self._number), self._list(self._int)
        if len(mastering) not in (0, 10) or len(levels) not in (0, 2) or self.rest():
            raise StreamError("it has unknown fields")
        return Description(tracks, position, tags, video_tags, disposition, chapters, attachments, mastering, levels)

    def _track(self) -> Track:
        kind, codec, layout, sample_format, sample_kind = (self.text("a name") for _ in range(5))
        time_base, start, tags = self.ratio(), self._list(self._time, 1), self._tags()
        disposition, channels, rate, bits, bit_rate, block_align, padding = (self._int() for _ in range(7))
        if kind not in KINDS or not time_base or max(time_base.numerator, time_base.denominator) > MAX_RATIO_TERM:
            raise StreamError("a track's kind or time base is impossible")
        if kind == "audio" and not (0 < channels <= 512 and rate):
            raise StreamError("a track's sound is impossible")
        extradata, sample, first = self._data(), self._data(), start[0] if start else None
        sound = (layout, sample_format, channels, rate, bits, bit_rate, block_align, padding)
        return Track(kind, codec, time_base, first, tags, disposition, extradata, *sound, sample, sample_kind)

    def _list(self, read: Callable[[], Item], most: int = MAX_ITEMS) -> tuple[Item, ...]:
        return tuple(read() for _ in range(self.varint(most, "a list's length")))

    def _int(self) -> int:
        return self.varint(MAX_RATIO_TERM)

    def _time(self) -> int:
        if abs(value := self.signed()) >= MAX_TIME:
            raise StreamError("a time is impossible")
        return value

    def _number(self) -> Fraction:
        return Fraction(self._time(), self._int() or 1)

    def _data(self) -> bytes:
        return self.blob(MAX_DESCRIPTION_BYTES, "a field")

    def _tags(self) -> Tags:
        return dict(self._list(lambda: (self._string(), self._string())))

    def _string(self) -> str:
        return self._data().partition(b"\0")[0].decode(errors="surrogateescape")
