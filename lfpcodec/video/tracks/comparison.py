"""Compares a stream's other tracks with a source's packet by packet, however either was batched or packed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from math import isclose

from lfpcodec.video.records import Channels, Comparison, Record
from lfpcodec.video.tracks.batches import unpack_batch
from lfpcodec.video.tracks.description import (
    ATTACHMENTS,
    CHAPTERS,
    COVER,
    HDR,
    TAGS,
    TIMECODE,
    TRACKS,
    Description,
    Tags,
)


class TrackComparison(Comparison):
    def __init__(self, kept: Channels, original: Channels) -> None:
        self._sides = Description.among(kept), Description.among(original)
        super().__init__(*(tuple(item for item in side if item.name != TRACKS) for side in (kept, original)))
        self._packets = defaultdict[tuple[int, bool], "hashlib._Hash"](hashlib.sha256)

    def add(self, record: Record, is_original: bool) -> None:
        if record.channel != TRACKS:
            super().add(record, is_original)
            return
        tracks = self._sides[is_original].tracks
        number, packets = unpack_batch(record.data, tracks)
        digest = self._packets[number, is_original]
        has_length = tracks[number].kind != "audio"  # sound has its own, whatever a container says
        for packet in packets:
            times = (time * tracks[number].time_base for time in (packet.pts, packet.duration)[: 1 + has_length])
            digest.update(repr((len(packet.data), *times, packet.side_data)).encode() + packet.data)

    def missing(self) -> list[str]:
        lacking = list(dict.fromkeys([*self._of_tracks(), *self._of_the_rest(), *super().missing()]))
        same = [name for name in self._sides[True].holds if name not in lacking]
        same += [name for channel in self.original for name in channel.holds if name not in lacking]
        self.notes = [f"Also equal to the source's: {', '.join(same)}."] if same else []
        return lacking

    def _of_tracks(self) -> Iterator[str]:
        kept, original = (
            [
                (track.name, track.extradata, track.sample_rate, track.layout, self._packets[n, side].digest())
                for n, track in enumerate(self._sides[side].tracks)
            ]
            for side in (False, True)
        )
        for number, track in enumerate(self._sides[True].tracks):
            if kept[number : number + 1] != [original[number]]:
                yield track.name
                continue
            ours = self._sides[False].tracks[number]
            if not _covers(ours.tags, track.tags) or track.disposition & ~ours.disposition:
                yield TAGS

    def _of_the_rest(self) -> Iterator[str]:
        kept, source = self._sides
        if source.timecode not in (None, kept.timecode):
            yield TIMECODE
        for chapter in source.chapters:
            alike = (other for other in kept.chapters if (other.start, other.end) == (chapter.start, chapter.end))
            if not any(_covers(other.tags, chapter.tags) for other in alike):
                yield CHAPTERS
        for item in source.attachments:
            if not any(other.data == item.data and _covers(other.tags, item.tags) for other in kept.attachments):
                yield COVER if item.cover_codec else ATTACHMENTS
        has_tags = _covers(kept.tags, source.tags) and _covers(kept.video_tags, source.video_tags)
        if not has_tags or source.video_disposition & ~kept.video_disposition > 1:
            yield TAGS
        same_display = len(kept.mastering) >= len(source.mastering) and all(
            map(isclose, kept.mastering, source.mastering)
        )
        if not same_display or source.light_levels not in ((), kept.light_levels):
            yield HDR


def _covers(kept: Tags, source: Tags) -> bool:
    """Names may differ in case, since Matroska's are capitals. The timecode is compared apart."""
    ours, theirs = ({(name.lower(), value) for name, value in tags.items()} for tags in (kept, source))
    return all(name == TIMECODE for name, _ in theirs - ours)
