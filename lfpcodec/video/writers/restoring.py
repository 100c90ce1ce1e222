"""Puts what a stream has carried back into a container, in time with the video."""

from collections.abc import Iterator
from fractions import Fraction
from math import ceil

import av
from av.container import OutputContainer

from lfpcodec.errors import StreamError
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.records import Channels, Record, held
from lfpcodec.video.spool import Spool
from lfpcodec.video.tracks.batches import TrackPacket, unpack_batch
from lfpcodec.video.tracks.description import CLOSED_CAPTIONS, HDR, TRACKS, Description, Track
from lfpcodec.video.tracks.hdr import CODEC_IDS
from lfpcodec.video.tracks.support import MUXERS, holds_packets, restored
from lfpcodec.video.writers.codecs import H264, lossless_codec
from lfpcodec.video.writers.labels import Labeller, labels_kept, needs_any_tags
from lfpcodec.video.writers.options import OutputOptions
from lfpcodec.video.writers.other_track import SoundConverter, TrackCopier, as_playable

_MAX_LAG = 10
"""In seconds: how far past an excerpt's end its sound is looked for."""
_MAX_SECONDS = 10**8


class Plan:
    """What an output can take of a description. `codec` is its video's."""

    def __init__(self, description: Description, extension: str, codec: str, options: OutputOptions) -> None:
        self.description, self.extension = description, extension
        self.forms = [_form(track, extension, options) for track in description.tracks]
        """How each track is written, or None if it isn't."""
        pairs = list(zip(description.tracks, self.forms, strict=True))
        self.kept = {track.name for track, _ in pairs} - {track.name for track, form in pairs if form is None}
        self.kept |= labels_kept(description, extension) | ({CLOSED_CAPTIONS} if codec in H264 else set())
        can_mark = codec in CODEC_IDS and extension not in ("avi", "nut") and not options.playable
        self.marks_hdr = can_mark and HDR in description.holds
        self.kept |= {HDR} if can_mark or options.playable else set()  # which has been tone-mapped

    @property
    def movflags(self) -> list[str]:
        return ["use_metadata_tags"] * needs_any_tags(self.description, self.extension)

    @property
    def muxer_options(self) -> dict[str, str]:
        """Without a limit, FFmpeg holds 10 seconds of video while it waits for a subtitle."""
        return {"max_interleave_delta": "2000000"} if self.description.holds else {}


def outputs_restoring(video: VideoFormat, channels: Channels) -> dict[str, list[str]]:
    """For each name that the channels hold, the outputs to advise, such as `.mkv`. They keep the samples too."""
    description, able = Description.among(channels), dict[str, list[str]]()
    codecs = {extension: codec.name for extension in MUXERS if (codec := lossless_codec(extension, video))}
    for extensions, pcm in ((("mkv", "mov", "mp4"), False), (("mkv",), True), (("nut", "avi"), False)):
        wanted = {*held(channels)} - able.keys()
        for extension in (name for name in extensions if name in codecs and wanted):
            for name in Plan(description, extension, codecs[extension], OutputOptions(pcm=pcm)).kept & wanted:
                able.setdefault(name, []).append(f".{extension}{' with --pcm' * pcm}")
    return able


def _form(track: Track, extension: str, options: OutputOptions) -> Track | None:
    if not options.playable:
        return restored(extension, track, options.pcm)
    form = as_playable(track)
    return None if form is track and not holds_packets(extension, track) else form


class Restorer:
    """Add the tracks, `begin` at the first frame, and `finish` after the last. Times are the source's, in seconds."""

    def __init__(self, container: OutputContainer, plan: Plan, whole: bool) -> None:
        self._container, self._plan, self._tracks, self._whole = container, plan, plan.description.tracks, whole
        self._labeller = Labeller(container, plan.description, plan.extension)
        self._writers: dict[int, TrackCopier] = {}
        self._early = Spool[Record](lambda record: len(record.data))
        self._zero: Fraction | None = None
        self._start: Fraction | None = None
        self._end: Fraction | None = None
        """These two are set just where an excerpt is cut."""
        self._reached: dict[int, Fraction] = {}
        self.left_out: list[str] = []

    def add_tracks(self, after_video: bool) -> None:
        for number, (track, form) in enumerate(zip(self._tracks, self._plan.forms, strict=True)):
            if form and after_video == (number >= self._plan.description.video_position):
                container = self._container
                self._writers[number] = (
                    TrackCopier(container, track) if form is track else SoundConverter(container, track, form)
                )
        if after_video:
            self._labeller.attach()

    def begin(self, video: av.VideoStream, index: int, time: Fraction, unit: Fraction, rate: Fraction) -> int:
        """Writes the header. Returns by how many `unit`s the video must be delayed, for sound that starts before it."""
        tracks = [self._tracks[number] for number in self._writers]
        starts = [track.start * track.time_base for track in tracks if track.start is not None and track.kind != "data"]
        start_together = self._plan.extension == "avi"
        if start_together and any((start - time if index else abs(start - time)) > 1 / rate for start in starts):
            self.left_out.append("the sound's own start time")
        delay = 0 if index or start_together else ceil((time - min([time, *starts])) / unit)
        self._zero, self._start = time - delay * unit, time if index or start_together else None
        self._labeller.tag(video, index, rate)
        if self._whole or self._plan.extension == "nut":  # the others also take chapters at the end, when it is known
            self._labeller.mark_chapters(self._zero)
        self._container.start_encoding()
        self._labeller.write_covers()
        for record in self._early.take():
            self.add(record)
        return delay

    def add(self, record: Record) -> None:
        if record.channel != TRACKS or not self._writers:
            return
        if self._zero is None:
            self._early.put(record)
            return
        number, packets = unpack_batch(record.data, self._tracks)
        track = self._tracks[number]
        zero = round(self._zero / track.time_base)
        for packet in packets if number in self._writers else ():
            self._reached[number] = (packet.pts + packet.duration) * track.time_base
            if max(abs(packet.dts - zero), abs(packet.pts - zero), packet.duration) * track.time_base > _MAX_SECONDS:
                raise StreamError("the stream's other tracks are damaged: a packet's time is impossible")
            if part := self._within_excerpt(packet, track):
                self._writers[number].write(part._replace(pts=part.pts - zero, dts=part.dts - zero))

    def cut(self, later: Iterator[Record], index: int, end: Fraction, rate: Fraction) -> None:
        """Ends the tracks with the frame `index`."""
        self._end = end
        sound = [number for number in self._writers if self._tracks[number].kind == "audio"]
        for record in later if self._writers else ():
            lags = any(number not in self._reached or self._reached[number] < end for number in sound)
            if record.frame is not None and record.frame > index + 1 + lags * _MAX_LAG * rate:
                return
            self.add(record)

    def finish(self) -> None:
        for writer in self._writers.values():
            writer.flush()
        if self._zero is not None and not self._whole and self._plan.extension != "nut":
            self._labeller.mark_chapters(self._zero, self._end)

    def _within_excerpt(self, packet: TrackPacket, track: Track) -> TrackPacket | None:
        if self._start is None and self._end is None:
            return packet
        unit, start, end = track.time_base, packet.pts, packet.pts + packet.duration
        first = start if self._start is None else max(start, round(self._start / unit))
        last = end if self._end is None else min(end, round(self._end / unit))
        priming = 0 if self._plan.extension == "avi" else Fraction(track.padding, track.sample_rate or 1) / unit
        if (self._end is not None and start * unit >= self._end) or (first > start and end <= first - priming):
            return None
        if track.kind != "audio":
            return packet._replace(pts=first, dts=first, duration=max(last - first, 0))
        if not (size := _pcm_frame_bytes(track)) or (first, last) == (start, end):
            return packet
        cuts = [round((time - start) * unit * track.sample_rate) * size for time in (first, last)]
        data = packet.data[cuts[0] : cuts[1] if last < end else None]
        return TrackPacket(data, first, first, last - first) if data and first < last else None


def _pcm_frame_bytes(track: Track) -> int:
    """The bytes in a sample of every channel, if the packets can be cut between any two, and otherwise 0."""
    bits = track.codec.removeprefix("pcm_")[1:].removesuffix("le").removesuffix("be")
    return int(bits) // 8 * track.channels if track.is_pcm and bits.isdecimal() else 0
