"""Files with more than video in them, and what FFmpeg finds in such files."""

import io
from fractions import Fraction

import av
import numpy as np
from av.stream import Disposition
from PIL import Image
from sources import add_track

from lfpcodec.video.tracks.batches import TrackPacket
from lfpcodec.video.tracks.parameters import to_av

RATE, MILLISECOND = 16000, Fraction(1, 1000)
CUES = [(100, 300, b"Hello"), (800, 300, b"World")]


def add_sound(output, codec, seconds=1.2, *, layout="stereo", rate=RATE, start=0, **tags):
    """Returns the track, and a function that gives its packets."""
    track = output.add_stream(codec, rate, layout=layout)
    track.metadata.update(tags)
    channels = track.codec_context.channels
    tone = np.sin(np.arange(round(seconds * rate))[:, None] * np.arange(1, channels + 1) / 20) * 2e8
    samples = (tone + np.random.default_rng(channels).normal(0, 1e6, tone.shape)).astype(np.int32)

    def packets():
        for first in range(0, len(samples), 500):
            frame = av.AudioFrame.from_ndarray(samples[first : first + 500].reshape(1, -1), "s32", layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, round(start * rate) + first, Fraction(1, rate)
            yield from track.encode(frame)
        yield from track.encode(None)

    return track, packets


def add_packets(track, cues):
    return lambda: [to_av(TrackPacket(data, time, time, length), track, MILLISECOND) for time, length, data in cues]


def cover():
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def build(kind, codec, *sounds, count=30, prepare=None, muxer=None, **video):
    """Each of `sounds` is a codec, or the arguments of `add_sound`. `prepare` may return a function giving packets."""
    file = io.BytesIO()
    with av.open(file, "w", kind, container_options={"max_interleave_delta": "0", **(muxer or {})}) as output:
        write_video = add_track(output, codec, count, **{"size": (32, 16), **video})
        sources = [add_sound(output, **({"codec": item} if isinstance(item, str) else item))[1] for item in sounds]
        sources += filter(None, [prepare and prepare(output)])
        output.start_encoding()
        for packets in sources:
            output.mux(list(packets()))
        write_video()
    return file.getvalue()


def mark_chapters(output):
    spans = {"One": (0, 600), "Two": (600, 1200)}
    output.set_chapters(
        [
            {"id": start + 1, "start": start, "end": end, "time_base": MILLISECOND, "metadata": {"title": title}}
            for title, (start, end) in spans.items()
        ]
    )


def matroska_master():
    def prepare(output):
        output.metadata.update(title="Tape 7", TIMECODE="09:59:59:20", NOTE="caf\udce9")
        output.streams[2].disposition = Disposition.comment
        mark_chapters(output)
        subtitles = output.add_mux_stream("subrip")
        output.add_attachment("notes.txt", "text/plain", b"as found")
        output.add_attachment("cover.png", "image/png", cover())
        return add_packets(subtitles, CUES)

    sounds = {"codec": "flac", "language": "fra"}, "pcm_s24le"
    return build("matroska", "ffv1", *sounds, prepare=prepare, pix_fmt="yuv422p10le")


def quicktime_master():
    def prepare(output):
        output.streams[0].metadata.update(timecode="10:00:00:00", reel_name="R1")

    sounds = {"codec": "pcm_s24le", "layout": "5.1"}, {"codec": "pcm_s16be", "layout": "mono"}
    return build("mov", "v210", *sounds, prepare=prepare, pix_fmt="yuv422p10le", size=(48, 16))


def phone_video():
    def prepare(output):
        output.metadata.update({"com.apple.quicktime.model": "Phone", "creation_time": "2020-01-02T03:04:05.000000Z"})
        output.streams[0].set_display_rotation(90)
        mark_chapters(output)

    return build("mp4", "libx264", "aac", prepare=prepare, muxer={"movflags": "use_metadata_tags"})


def broadcast():
    def prepare(output):
        return add_packets(output.add_mux_stream("dvb_subtitle"), [(400, 0, b"\x0f\x80\0\1\0\0")])

    return build("mpegts", "libx264", {"codec": "ac3", "rate": 48000, "language": "deu"}, "aac", prepare=prepare)


def opened(source):
    return av.open(io.BytesIO(source) if isinstance(source, bytes) else str(source))


def track_packets(source, kind):
    """Each such track's packets, as their times from the first frame, and their data."""
    with opened(source) as container:
        tracks = {stream.index: [] for stream in container.streams if stream.type == kind}
        zero = video_start(container)
        for packet in container.demux():
            if packet.size and packet.stream_index in tracks:
                tracks[packet.stream_index].append((float(packet.pts * packet.time_base) - zero, bytes(packet)))
    return list(tracks.values())


def sound_of(source):
    """Each track's start from the first frame, and its samples."""
    with opened(source) as container:
        tracks, zero = {stream.index: [] for stream in container.streams.audio}, video_start(container)
        for packet in container.demux(container.streams.audio) if tracks else ():
            tracks[packet.stream.index] += packet.decode()
    return [(frames[0].time - zero, np.concatenate([_rows(frame) for frame in frames])) for frames in tracks.values()]


def video_start(container):
    return float(container.streams.video[0].start_time * container.streams.video[0].time_base)


def _rows(frame):
    return frame.to_ndarray().T if frame.format.is_planar else frame.to_ndarray().reshape(frame.samples, -1)
