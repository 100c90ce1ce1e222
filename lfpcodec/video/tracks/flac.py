"""Uncompressed sound as FLAC frames, two channels at a time, wherever that gives the same bytes back."""

from contextlib import suppress
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob, varint
from lfpcodec.video.av_log import listening
from lfpcodec.video.tracks.description import Track

_WIDTHS = {"pcm_s16le": 2, "pcm_s16be": 2, "pcm_s24le": 3, "pcm_s24be": 3}
_FORMATS = {2: ("s16", "<i2"), 3: ("s32", "<i4")}
"""By the bytes in a sample. FFmpeg keeps 24 bits in the top of 32."""
_MAX_FRAME_BYTES = 1 << 16
_RATE = 48000
"""Whatever the track's."""


def compress(data: bytes, track: Track) -> bytes | None:
    width = _WIDTHS.get(track.codec)
    if not (width and data) or len(data) % (width * track.channels):
        return None
    digits = np.frombuffer(data, np.uint8).reshape(-1, track.channels, width)
    words = np.zeros((*digits.shape[:2], np.dtype(_FORMATS[width][1]).itemsize), np.uint8)
    words[..., -width:] = _low_first(digits, track)
    samples = words.view(_FORMATS[width][1])[..., 0]
    with listening(), suppress(av.FFmpegError, StreamError):
        pairs = (samples[:, first : first + 2] for first in range(0, track.channels, 2))
        packed = b"".join(_encode(pair, _FORMATS[width][0]) for pair in pairs)
        if len(packed) < len(data) and expand(packed, track, len(data)) == data:
            return packed
    return None


def expand(packed: bytes, track: Track, size: int) -> bytes:
    width = _WIDTHS.get(track.codec)
    if not (width and size and track.channels) or size % (width * track.channels):
        raise StreamError("a batch can't be FLAC")
    fields, words = FieldReader(packed), _FORMATS[width][1]
    samples = np.empty((size // width // track.channels, track.channels), words)
    try:
        with listening():
            for first in range(0, track.channels, 2):
                _decode(fields, samples[:, first : first + 2], _FORMATS[width][0])
    except av.FFmpegError:
        raise StreamError("its FLAC can't be decoded") from None
    return _low_first(samples[..., None].view(np.uint8)[..., -width:], track).tobytes()


def _low_first(digits: NDArray[np.uint8], track: Track) -> NDArray[np.uint8]:
    return digits[..., ::-1] if track.codec.endswith("be") else digits


def _encode(samples: NDArray[Any], sample_format: str) -> bytes:
    layout = ("mono", "stereo")[samples.shape[1] - 1]
    encoder = av.CodecContext.create("flac", "w")
    encoder.format, encoder.layout, encoder.sample_rate = sample_format, layout, _RATE
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples).reshape(1, -1), sample_format, layout)
    frame.sample_rate, frame.pts = _RATE, 0
    frames = [bytes(packet) for packet in (*encoder.encode(frame), *encoder.encode(None)) if packet.size]
    return varint(len(frames)) + b"".join(map(blob, frames))


def _decode(fields: FieldReader, samples: NDArray[Any], sample_format: str) -> None:
    decoder, done = av.CodecContext.create("flac", "r"), 0
    decoder.thread_count = 1
    for _ in range(fields.varint(len(samples), "the number of FLAC frames")):
        for frame in decoder.decode(av.Packet(fields.blob(_MAX_FRAME_BYTES, "a FLAC frame"))):
            part = samples[done : done + frame.samples]
            if (frame.format.name, frame.samples, frame.layout.nb_channels) != (sample_format, *part.shape):
                raise StreamError("its FLAC doesn't fit the track")
            part[:], done = frame.to_ndarray().reshape(part.shape), done + frame.samples
    if done < len(samples):
        raise StreamError("its FLAC ends too early")
