"""Gives a container the tags, timecode, chapters and attachments that a stream has carried."""

from fractions import Fraction
from math import ceil

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.description import (
    ATTACHMENTS,
    CHAPTERS,
    COVER,
    TAGS,
    TIMECODE,
    Attachment,
    Description,
    Tags,
)
from lfpcodec.video.tracks.parameters import to_av
from lfpcodec.video.tracks.timecode import advanced

_QUICKTIME = ("mov", "mp4")
_COMMON_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright"}
_FILE_TAGS = {
    "avi": _COMMON_TAGS | {"language", "track", "encoded_by"},
    "mov": _COMMON_TAGS | {"description", "make", "model", "location", "keywords"},
    "mp4": _COMMON_TAGS | {"description", "album_artist", "composer", "show", "location", "location-eng"},
}
"""Those that have a place of their own, where players look. QuickTime takes any, but then all go in another place."""
_TRACK_TAGS = {
    "avi": {"title"},
    **{name: {"language", "title", "name", "handler_name", "creation_time"} for name in _QUICKTIME},
}
_COVERS = {"mjpeg": ("cover.jpg", "image/jpeg"), "png": ("cover.png", "image/png"), "bmp": ("cover.bmp", "image/bmp")}
_CHAPTER_UNITS = {"mkv": 10**9, "webm": 10**9, "nut": 10**6, "mov": 1000, "mp4": 1000}
_LONGEST = 2_000_000
"""In seconds. Later chapters would overflow."""


def labels_kept(description: Description, extension: str) -> set[str]:
    covers = {item.cover_codec for item in description.attachments} - {""}
    track_tags = _names(description.video_tags, *(track.tags for track in description.tracks))
    track_tags -= {"reel_name"} if extension == "mov" and description.timecode else set()
    has_tags = track_tags <= _TRACK_TAGS.get(extension, track_tags)
    has_tags &= extension not in ("mov", "avi") or not description.has_roles
    holds = {
        TAGS: has_tags and (extension != "avi" or _names(description.tags) <= _FILE_TAGS["avi"]),
        TIMECODE: True,
        CHAPTERS: extension in _CHAPTER_UNITS,
        ATTACHMENTS: extension == "mkv",
        COVER: extension == "mkv"
        or (extension == "mp4" and covers <= {*_COVERS} and not needs_any_tags(description, "mp4")),
    }
    return {name for name in holds if holds[name]}


def needs_any_tags(description: Description, extension: str) -> bool:
    return extension in _QUICKTIME and not _names(description.tags) - {"creation_time"} <= _FILE_TAGS[extension]


def _names(*holders: Tags) -> set[str]:
    return {name.lower() for tags in holders for name in tags} - {TIMECODE}


class Labeller:
    def __init__(self, container: OutputContainer, description: Description, extension: str) -> None:
        self._container, self._description, self._extension = container, description, extension
        self._covers: list[tuple[Stream, bytes]] = []

    def attach(self) -> None:
        """Follows the tracks."""
        kept = labels_kept(self._description, self._extension)
        for item in self._description.attachments:
            if (COVER if item.cover_codec else ATTACHMENTS) in kept:
                self._attach(item)

    def tag(self, video: av.VideoStream, first_frame: int, rate: Fraction) -> None:
        """Precedes the header."""
        description, timecode = self._description, self._description.timecode
        if timecode and first_frame:
            timecode = advanced(timecode, first_frame, rate)
        video.disposition = Disposition(description.video_disposition) & ~Disposition.attached_pic
        for metadata, tags in ((self._container.metadata, description.tags), (video.metadata, description.video_tags)):
            for name, value in tags.items():
                is_moved = name.lower() == TIMECODE and first_frame
                if not is_moved or timecode:
                    metadata[name] = timecode if is_moved and timecode else value
        if timecode and self._extension == "avi":  # it has no tags for a track
            self._container.metadata[TIMECODE] = timecode

    def write_covers(self) -> None:
        """Follows the header."""
        for stream, data in self._covers:
            self._container.mux(to_av(TrackPacket(data, 0, 0, 0), stream, stream.time_base))

    def mark_chapters(self, zero: Fraction, end: Fraction | None = None) -> None:
        """Those from the source's time `zero` up to `end`."""
        if unit := _CHAPTER_UNITS.get(self._extension):
            last = Fraction(_LONGEST) if end is None else min(end - zero, Fraction(_LONGEST))
            spans = [(item.start - zero, item.end - zero, item.tags) for item in self._description.chapters]
            self._container.set_chapters(
                [
                    {
                        "id": number + 1,
                        "start": ceil(max(start, Fraction()) * unit),
                        "end": ceil(min(stop, last) * unit),
                        "time_base": Fraction(1, unit),
                        "metadata": dict(tags),
                    }
                    for number, (start, stop, tags) in enumerate(sorted(spans, key=lambda span: span[0]))
                    if start <= stop and start < last and (stop > 0 or start == 0)
                ]
            )

    def _attach(self, item: Attachment) -> None:
        name, kind = _COVERS.get(item.cover_codec, ("attachment", "application/octet-stream"))
        if self._extension == "mkv":
            self._container.add_attachment(name, kind, item.data).metadata.update(item.tags)
        else:
            stream = self._container.add_mux_stream(item.cover_codec, width=1, height=1)  # the size isn't written
            stream.disposition = Disposition.attached_pic
            self._covers.append((stream, item.data))
