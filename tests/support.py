"""Small videos and streams for the tests of files, the container, the API and the command line."""

import io
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

import lfpcodec
from lfpcodec import EncoderSettings, Frame, VideoFormat

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "samples" / "balloons.y4m"
COMMAND = str(Path(sys.executable).with_name("lfpcodec"))


def moving_planes(shapes, bit_depth, count, seed=0):
    """Frames of a drifting wave with noise, which reaches both extremes."""
    random, peak = np.random.default_rng(seed), (1 << bit_depth) - 1
    for moment in range(count):
        planes = []
        for number, shape in enumerate(shapes):
            rows, columns = np.indices(shape)
            wave = np.sin((columns + 0.7 * moment) / 3 + number) * np.cos(rows / 4) + random.normal(0, 0.02, shape)
            planes.append(np.clip((0.5 + 0.55 * wave) * peak, 0, peak).astype("u1" if bit_depth == 8 else "<u2"))
        yield tuple(planes)


def make_frames(video, count=3, seed=0):
    planes = moving_planes(video.geometry.shapes, video.geometry.bit_depth, count, seed)
    return [Frame(frame, video, index) for index, frame in enumerate(planes)]


def y4m_bytes(tags="W24 H16 F25:1 Ip A1:1 C420jpeg", shapes=((16, 24), (8, 12), (8, 12)), bit_depth=8, lines=("",) * 3):
    """A Y4M file, made without the code under test. `lines` holds what follows each FRAME."""
    data = f"YUV4MPEG2 {tags}\n".encode()
    for line, planes in zip(lines, moving_planes(shapes, bit_depth, len(lines)), strict=True):
        data += f"FRAME{line}\n".encode() + b"".join(plane.tobytes() for plane in planes)
    return data


def make_stream(count=9, pix_fmt="yuv420p", size=(24, 16), **settings):
    """Returns a stream, and its packets."""
    file, packets = io.BytesIO(), []
    frames = make_frames(VideoFormat.of(*size, pix_fmt, 25), count)
    lfpcodec.encode(frames, file, EncoderSettings(**settings), threads=1, on_packet=packets.append)
    return file.getvalue(), packets


def shown(packets):
    """The frames that a decoder must give."""
    return sorted((packet.frame for packet in packets), key=lambda frame: frame.index)


def read_stream(data, **options):
    with lfpcodec.StreamReader(io.BytesIO(data), **{"threads": 1, **options}) as reader:
        return list(reader)


def read_video(path, **options):
    with lfpcodec.open_video(path, **options) as reader:
        return list(reader)


def assert_same(frames, expected):
    assert len(frames) == len(expected)
    for frame, other in zip(frames, expected, strict=True):
        for plane, other_plane in zip(frame.planes, other.planes, strict=True):
            np.testing.assert_array_equal(plane, other_plane, strict=True)


def images(count=4, shape=(32, 48, 3), dtype=np.uint8):
    """[count, *shape], with every channel different."""
    channels = shape[2] if len(shape) > 2 else 1
    frames = moving_planes([shape[:2]] * channels, 8 * np.dtype(dtype).itemsize, count)
    return np.array([np.stack(planes, axis=-1).reshape(shape) for planes in frames])


def write_with_pyav(path, codec, pix_fmt, *, rate=25, times=None, options=None, prepare=None, count=4):
    """A file as another tool would write it. `times` are in milliseconds; `prepare` gets the container and stream."""
    with (
        Path(path).open("wb") as file,
        av.open(file, "w", format={".mkv": "matroska"}.get(Path(path).suffix)) as output,
    ):
        stream = output.add_stream(codec, rate, options or {})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 48, 32, pix_fmt
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        extra_packets = prepare(output, stream) if prepare else None
        for index, image in enumerate(images(len(times) if times else count)):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24").reformat(format=pix_fmt)
            frame.pts, frame.time_base = (times[index], Fraction(1, 1000)) if times else (index, 1 / Fraction(rate))
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        output.mux(extra_packets() if extra_packets else [])


def add_sound(container, _):
    stream = container.add_stream("flac", 8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 1280), np.int16), format="s16", layout="mono")
    frame.sample_rate, frame.pts = 8000, 0
    return lambda: stream.encode(frame) + stream.encode(None)


def pyav_frames(path):
    with Path(path).open("rb") as file, av.open(file) as container:
        return list(container.decode(video=0))


def wait_for(condition):
    """Returns its first true result. The time allows for compiling on a busy machine."""
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class Pipe(io.RawIOBase):
    """Bytes that arrive a few at a time, and can't be sought."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:7])
