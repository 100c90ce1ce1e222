"""Container files as other tools leave them: coded, remuxed, cut and joined."""

import io
from fractions import Fraction

import av
from support import images

import lfpcodec

SIZE = (80, 64)
"""libx265 corrupts its memory on much smaller frames."""
QUIET = {"libx265": {"x265-params": "log-level=none:info=0:keyint=6:scenecut=0"}, "libx264": {"sc_threshold": "0"}}


def coded(kind, codec, count=12, *, rate=25, times=None, pix_fmt="yuv420p", size=SIZE, muxer=None, **options):
    """A file's bytes. `times` are in milliseconds, and `options` are the encoder's."""
    file = io.BytesIO()
    with av.open(file, "w", format=kind, container_options=muxer or {}) as output:
        add_track(output, codec, count, rate=rate, times=times, pix_fmt=pix_fmt, size=size, **options)()
    return file.getvalue()


def add_track(output, codec, count, *, rate=25, times=None, pix_fmt="yuv420p", size=SIZE, **options):
    """Returns a function that writes the track's frames."""
    track = output.add_stream(codec, rate, {"g": "6", **QUIET.get(codec, {}), **options})
    encoder, unit = track.codec_context, Fraction(1, 1000) if times else 1 / Fraction(rate)
    (encoder.width, encoder.height), encoder.pix_fmt, encoder.time_base = size, pix_fmt, unit

    def write():
        for time, image in zip(times or range(count), images(len(times) if times else count), strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(*size, pix_fmt)
            frame.pts, frame.time_base = time, unit
            output.mux(track.encode(frame))
        output.mux(track.encode(None))

    return write


def packets_of(data):
    with av.open(io.BytesIO(data)) as container:
        return [(packet.pos, bytes(packet)) for packet in container.demux(video=0) if packet.size]


def remuxed(data, kind, change=lambda index, packet: True, *, shift=0, prepare=None, muxer=None):
    """Copies the packets for which `change`, which may alter them, is true. `shift` is in seconds."""
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", format=kind, container_options=muxer or {}) as output:
        track = output.add_stream_from_template(source.streams.video[0])
        if prepare:
            prepare(output, track)
        for index, packet in enumerate(source.demux(video=0)):
            if packet.size and change(index, packet):
                ticks = round(shift / float(packet.time_base))
                packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, track
                output.mux(packet)
    return file.getvalue()


def read(data, **options):
    """The frames of a file's bytes or of a pipe, and the reader."""
    with lfpcodec.open_video(io.BytesIO(data) if isinstance(data, bytes) else data, **options) as reader:
        return list(reader), reader


def samples(frames):
    return [b"".join(plane.tobytes() for plane in frame.planes) for frame in frames]
