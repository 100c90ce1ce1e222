"""Writes one of a stream's other tracks: as its own packets, or as sound that is coded again."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from lfpcodec.video.tracks.adts import has_header, without_header
from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.description import Track
from lfpcodec.video.tracks.parameters import add_track, configure, to_av
from lfpcodec.video.tracks.support import as_pcm, can_decode

_AAC_RATES, _AAC_BITS_A_CHANNEL = (44100, 48000), 96_000
_MAX_PACKET_BYTES, _MAX_PACKET_SECONDS = 1 << 22, 30
"""Beyond these, a few bytes could be decoded and resampled to gigabytes."""


def as_playable(track: Track) -> Track | None:
    """The track as phones and browsers play it, which for sound is mono or stereo AAC."""
    if track.kind != "audio" or (track.codec == "aac" and track.channels <= 2):
        return track if track.kind != "data" else None
    if not can_decode(track):
        return None
    channels = min(track.channels, 2)
    return replace(
        as_pcm(track),
        codec="aac",
        layout=("mono", "stereo")[channels - 1],
        sample_format="fltp",
        channels=channels,
        sample_rate=track.sample_rate if track.sample_rate in _AAC_RATES else _AAC_RATES[-1],
        bit_rate=channels * _AAC_BITS_A_CHANNEL,
    )


class TrackCopier:
    def __init__(self, container: OutputContainer, track: Track) -> None:
        self._container, self._track = container, track
        self._last: int | None = None
        self._duration = 0
        self._stream = self._add_stream()

    def write(self, packet: TrackPacket) -> None:
        """Takes a packet that is timed from the output's zero."""
        if self._track.codec == "aac" and self._track.extradata and has_header(packet.data):
            packet = packet._replace(data=without_header(self._stream, packet.data))
        if self._container.format.name in ("mov", "mp4"):
            packet = self._shortened(packet)
        self._mux(to_av(packet, self._stream, self._track.time_base))

    def flush(self) -> None:
        """Follows the last packet."""

    def _shortened(self, packet: TrackPacket) -> TrackPacket:
        """MP4 hides the samples that fill the last packet up only if its duration leaves them out."""
        filler = int.from_bytes(dict(packet.side_data).get("skip_samples", b"")[4:8], "little")
        is_full, self._duration = packet.duration >= self._duration, packet.duration
        if not (filler and is_full and self._track.sample_rate):
            return packet
        ticks = round(Fraction(filler, self._track.sample_rate) / self._track.time_base)
        return packet._replace(duration=max(packet.duration - ticks, 1))

    def _add_stream(self) -> Stream:
        return add_track(self._container, self._track)

    def _mux(self, packet: "av.Packet[Stream]") -> None:
        """Muxers refuse times that don't rise, which sources may well have."""
        packet.rescale_ts(self._stream.time_base)
        dts, may_repeat = packet.dts or 0, self._container.format.name in ("matroska", "webm")
        packet.dts = self._last = dts if self._last is None else max(dts, self._last + (not may_repeat))
        packet.pts = max(packet.pts or 0, self._last)
        self._container.mux(packet)


class SoundConverter(TrackCopier):
    """Decodes `track`, and codes it as `form`. A packet that can't be decoded leaves a gap."""

    def __init__(self, container: OutputContainer, track: Track, form: Track) -> None:
        self._form = form
        super().__init__(container, track)
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(track.codec, "r"))
        configure(self._decoder, track)
        self._decoder.pkt_timebase, self._decoder.thread_count = track.time_base, 1
        self._decoder.options = {"block_align": str(track.block_align)}
        self._resampler: av.AudioResampler | None = None
        self._shape: object = None

    def write(self, packet: TrackPacket) -> None:
        if len(packet.data) > _MAX_PACKET_BYTES:
            raise ValueError(f"a packet of sound is over the limit of {_MAX_PACKET_BYTES:,} bytes")
        if packet.data:
            self._decode(to_av(packet, None, self._track.time_base))

    def flush(self) -> None:
        self._decode(None)
        self._resample(None)
        self._encode(None)

    def _add_stream(self) -> Stream:
        form = self._form
        stream = cast(av.AudioStream, self._container.add_stream(form.codec, form.sample_rate))
        configure(stream.codec_context, form)
        stream.time_base = stream.codec_context.time_base = Fraction(1, form.sample_rate)
        stream.disposition = Disposition(form.disposition) & ~Disposition.attached_pic
        stream.metadata.update(form.tags)
        return stream

    def _decode(self, packet: "av.Packet[Stream] | None") -> None:
        frames, form = [], self._form
        with suppress(av.FFmpegError):
            frames = self._decoder.decode(packet)
        if sum(frame.samples / max(frame.sample_rate, 1) for frame in frames) > _MAX_PACKET_SECONDS:
            raise ValueError(f"a packet of sound is over the limit of {_MAX_PACKET_SECONDS} seconds")
        for frame in frames:
            if (shape := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._shape:
                self._resample(None)  # broadcasts change from stereo to 5.1 and back
                sample_format = form.sample_format if form.is_pcm else "s32"  # huge floats would hang AAC's encoder
                self._resampler = av.AudioResampler(sample_format, form.layout, form.sample_rate)
                self._shape = shape
            frame.pts = round((frame.pts or 0) * self._track.time_base * frame.sample_rate)
            frame.time_base = Fraction(1, frame.sample_rate)
            self._resample(frame)

    def _resample(self, frame: av.AudioFrame | None) -> None:
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            self._encode(resampled)

    def _encode(self, frame: av.AudioFrame | None) -> None:
        for packet in cast(av.AudioStream, self._stream).encode(frame):
            self._mux(cast("av.Packet[Stream]", packet))
