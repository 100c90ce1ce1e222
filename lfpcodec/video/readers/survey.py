"""Describes what a stream can carry of a container. That is only what some output can be given back."""

import re
from contextlib import suppress
from dataclasses import replace

import av
from av.container import InputContainer, OutputContainer
from av.stream import AttachmentStream, Disposition, Stream

from lfpcodec.video.av_log import listening
from lfpcodec.video.format import MAX_RATIO_TERM
from lfpcodec.video.readers.av_input import fraction, kind_of
from lfpcodec.video.readers.plain import telling
from lfpcodec.video.records import MAX_DESCRIPTION_BYTES
from lfpcodec.video.tracks.adts import configuration
from lfpcodec.video.tracks.description import (
    KINDS,
    MAX_ITEMS,
    MAX_TRACKS,
    Attachment,
    Chapter,
    Description,
    Tags,
    Track,
)
from lfpcodec.video.tracks.hdr import read_hdr
from lfpcodec.video.tracks.parameters import (
    REFUSALS,
    SAMPLE_KINDS,
    TELEMETRY,
    four_letters,
    has_encoder,
    open_sample,
    write_sample,
)
from lfpcodec.video.tracks.support import MUXERS, can_decode, restored


class Survey:
    """`packets` are the other tracks' first, by their indices, and `first` is the video's first picture."""

    def __init__(
        self, container: InputContainer, video: av.VideoStream, packets: dict[int, bytes], first: av.VideoFrame
    ) -> None:
        self._container, self._room = container, MAX_DESCRIPTION_BYTES - (1 << 16)
        self._packets = packets
        self.numbers: dict[int, int] = {}
        """Each carried track's place in the description, by its index in the file."""
        self.kept = {video.index}
        """The indices of all tracks that are kept in some form."""
        self.left_out: list[str] = []
        programs = [program.metadata for program in container.programs[:1]]
        tags = self._tags({name: value for tags in (*programs, container.metadata) for name, value in tags.items()})
        video_tags, chapters = self._tags(video.metadata), self._chapters()
        tracks: list[Track] = []
        attachments: list[Attachment] = []
        for stream in container.streams:
            if stream.type == "data" and self._is_rebuilt(stream):
                names = ("timecode", "reel_name")
                video_tags = {name: stream.metadata[name] for name in names if name in stream.metadata} | video_tags
            elif len(tracks) < MAX_TRACKS and (track := self._track(stream)):
                self.numbers[stream.index] = len(tracks)
                tracks.append(track)
            elif len(attachments) < MAX_ITEMS and (attachment := self._attachment(stream)):
                attachments.append(attachment)
            else:
                continue
            self.kept.add(stream.index)
        side_data = {str(kind): data for kind, data in video.codec_context.coded_side_data.items()}
        side_data |= {data.type.name.lower(): bytes(data) for data in first.side_data[:]}
        self.description = Description(
            tuple(tracks),
            sum(index < video.index for index in self.numbers),
            tags,
            video_tags,
            int(video.disposition),
            chapters,
            tuple(attachments),
            *read_hdr(side_data),
        )

    def _fits(self, size: int) -> bool:
        fits = size <= self._room
        self._room -= size * fits
        return fits

    def _tags(self, metadata: Tags) -> dict[str, str]:
        tags = telling(metadata)
        if kind_of(self._container) == "mov":  # FFmpeg joins the values of a tag that is in two boxes
            tags = {name: re.sub(r"\A([^;]+);\1\Z", r"\1", value) for name, value in tags.items()}
        if len(tags) <= MAX_ITEMS and self._fits(sum(4 * len(name + value) + 8 for name, value in tags.items())):
            return tags
        self.left_out.append("tags that are over the limit")
        return {}

    def _chapters(self) -> tuple[Chapter, ...]:
        chapters = self._container.chapters()
        if len(chapters) > MAX_ITEMS or not self._fits(32 * len(chapters)):
            self.left_out.append("chapters that are over the limit")
            return ()
        return tuple(
            Chapter(item["start"] * unit, max(item["start"], item["end"]) * unit, self._tags(item.get("metadata", {})))
            for item in chapters
            if (unit := fraction(item["time_base"]))
        )

    def _is_rebuilt(self, stream: Stream) -> bool:
        """Whether it is an MP4 track that muxers make again, from the chapters or from one timecode."""
        if kind_of(self._container) != "mov":
            return False
        tag = four_letters(self._container, stream.index)
        is_timecode = tag == "tmcd" and stream.frames <= 1 and "timecode" in stream.metadata
        return is_timecode or (tag in ("text", "tx3g") and bool(self._container.chapters()))

    def _attachment(self, stream: Stream) -> Attachment | None:
        if isinstance(stream, AttachmentStream):
            data, codec = stream.data, ""
        elif Disposition.attached_pic in stream.disposition and stream.index in self._packets and stream.codec_context:
            data, codec = self._packets[stream.index], stream.codec_context.codec.canonical_name
        else:
            return None
        return Attachment(data, self._tags(stream.metadata), codec) if self._fits(len(data) + 64) else None

    def _track(self, stream: Stream) -> Track | None:
        unit, context = fraction(stream.time_base), stream.codec_context
        if stream.type not in KINDS or not unit or (stream.type == "audio" and context is None):
            return None
        track = Track(stream.type, stream.name or "", unit, stream.start_time, disposition=int(stream.disposition))
        if context:
            track = replace(track, codec=context.codec.canonical_name, extradata=context.extradata or b"")
        if isinstance(context, av.AudioCodecContext):
            if not (0 < context.channels <= 512 and context.sample_rate > 0):
                return None
            track = _with_sound(track, context)
        if track.codec == "aac" and not track.extradata:
            track = replace(track, extradata=configuration(stream, self._packets.get(stream.index, b"")))
        if track.kind == "data":
            track = replace(track, codec=four_letters(self._container, stream.index) or track.codec)
        if track.has_blocks or not has_encoder(track):
            track = _with_sample(track, stream)
        if not (can_decode(track) or any(restored(extension, track) for extension in MUXERS)):
            return None
        if not self._fits(len(track.extradata) + len(track.sample) + 2048):
            return None
        if track.kind == "data" and kind_of(self._container) == "mov" and track.codec != TELEMETRY:
            self.left_out.append(f"the sample description of track {stream.index} ({track.codec})")
        return replace(track, tags=self._tags(stream.metadata))


def _with_sound(track: Track, context: av.AudioCodecContext) -> Track:
    return replace(
        track,
        layout=context.layout.name if len(context.layout.name) < 256 else f"{context.channels} channels",
        sample_format=context.format.name if context.format else "",
        channels=context.channels,
        sample_rate=context.sample_rate,
        bits=max(context.bits_per_raw_sample, 0),
        bit_rate=min(context.bit_rate or 0, MAX_RATIO_TERM),
        block_align=max(context.block_align, 0),
        padding=max(context.initial_padding, 0),
    )


def _with_sample(track: Track, stream: Stream) -> Track:
    """Adds the first sample that reads back with the same codec."""

    def copy(container: OutputContainer) -> Stream:
        made = container.add_stream_from_template(stream, opaque=True)
        made.metadata.clear()
        return made

    for kind in SAMPLE_KINDS.get(track.kind, ()):
        with listening(), suppress(*REFUSALS), open_sample(sample := write_sample(kind, copy), kind) as written:
            if track.kind == "data":
                return replace(track, codec=four_letters(written, 0) or "", sample=sample, sample_kind=kind)
            if (context := written.streams[0].codec_context) and context.codec.canonical_name == track.codec:
                return replace(track, sample=sample, sample_kind=kind)
    return track
