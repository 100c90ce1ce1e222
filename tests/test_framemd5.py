import hashlib
import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from image_files import dpx, netpbm, noise
from support import make_frames, write_with_pyav

import lfpcodec
from lfpcodec import EncoderSettings, VideoFormat

EXACT = EncoderSettings("previous", lossless=True, preset="fast")


def md5(data):
    return hashlib.md5(data).hexdigest()


def table(text):
    return [[cell.strip() for cell in line.split(",")] for line in text.splitlines() if not line.startswith("#")]


def written(source, settings=EXACT, compared=None):
    lfpcodec.encode(source, "s.lfp", settings, overwrite=True)
    lfpcodec.verify("s.lfp", compared, framemd5=(file := io.BytesIO()))
    return file.getvalue().decode()


def hashes(text):
    return [row[5] for row in table(text)]


def decoded_hashes(path):
    """Of each picture's rows, as FFmpeg's decoder lays them out."""

    def rows(plane, picture):
        bits = picture.format.padded_bits_per_pixel if len(picture.planes) == 1 else picture.format.components[0].bits
        return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width * -(-bits // 8)].tobytes()

    with av.open(str(path)) as container:
        return [md5(b"".join(rows(plane, each) for plane in each.planes)) for each in container.decode(video=0)]


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mkv", "ffv1", "yuv420p"),
        ("a.mkv", "ffv1", "bgr0"),
        ("a.nut", "rawvideo", "rgb24"),
        ("a.nut", "rawvideo", "uyvy422"),
        ("a.mov", "v210", "yuv422p10le"),
        ("a.mov", "png", "rgb48be"),
    ],
)
def test_frames_are_hashed_in_the_layout_of_their_source(name, codec, pix_fmt, here):
    write_with_pyav(name, codec, pix_fmt)
    assert hashes(written(name)) == decoded_hashes(name)
    bare = EncoderSettings("previous", lossless=True, preset="fast", video_only=True)
    assert hashes(written(name, bare, name)) == decoded_hashes(name)


@pytest.mark.parametrize(
    ("extension", "make"),
    [
        ("dpx", lambda n: dpx(noise((6, 8, 3), 10, n), 10)),
        ("dpx", lambda n: dpx(noise((6, 8, 3), 16, n), 16)),
        ("pgm", lambda n: netpbm(noise((6, 8), 12, n), 4095)),
    ],
)
def test_images_are_hashed_as_ffmpeg_decodes_them(extension, make, here):
    Path("scan").mkdir()
    for number in range(2):
        Path(f"scan/{number}.{extension}").write_bytes(make(number))
    assert hashes(written("scan")) == decoded_hashes(f"scan/%d.{extension}")


def test_the_table_is_upright_and_timed_in_frames(here):
    video = VideoFormat.of(8, 6, "gray", "30000/1001")
    turn = {"display_matrix": (0, 1 << 16, 0, -(1 << 16), 0, 0, 0, 0, 1 << 30), "aspect_ratio": Fraction(16, 15)}
    frames = make_frames(VideoFormat(video.geometry, video.frame_rate, **turn), 2)
    text = written(frames)
    assert {"#hash: MD5", "#tb 0: 1001/30000", "#dimensions 0: 6x8", "#sar 0: 15/16"} <= set(text.splitlines())
    turned = [md5(np.rot90(frame.planes[0], -1).tobytes()) for frame in frames]
    assert table(text) == [["0", str(n), str(n), "1", "48", turned[n]] for n in range(2)]
    write_with_pyav("a.mkv", "ffv1", "yuv420p", times=[0, 40, 120, 160])
    assert [row[2] for row in table(written("a.mkv"))] == ["0", "1", "3", "4"]


def test_the_sound_with_most_channels_is_hashed_at_16_bits(here):
    samples = np.random.default_rng(0).integers(-(1 << 23), 1 << 23, (1, 1280), np.int32) << 8

    def add_sound(container, _):
        streams = [container.add_stream("pcm_s24le", 8000, layout=layout) for layout in ("mono", "stereo")]

        def packets(stream):
            frame = av.AudioFrame.from_ndarray(samples, format="s32", layout=stream.codec_context.layout.name)
            frame.sample_rate, frame.pts = 8000, 0
            return stream.encode(frame)

        return lambda: [packet for stream in streams for packet in packets(stream)]

    write_with_pyav("a.mkv", "ffv1", "yuv420p", prepare=add_sound)
    text = written("a.mkv")
    assert {"#codec_id 1: pcm_s16le", "#tb 1: 1/8000"} <= set(text.splitlines())
    sound = md5((samples >> 16).astype("<i2").tobytes())
    assert [row for row in table(text) if row[0] == "1"] == [["1", "0", "0", "640", "2560", sound]]
    assert [row[5] for row in table(text) if row[0] == "0"] == decoded_hashes("a.mkv")


def test_the_command_replaces_nothing_unasked_and_writes_nothing_on_failure(cli, refused):
    write_with_pyav("a.mkv", "ffv1", "yuv420p")
    text = written("a.mkv")
    assert cli("verify", "s.lfp", "--framemd5", "-").stdout == text
    cli("verify", "s.lfp", "a.mkv", "--framemd5", "a.md5")
    assert Path("a.md5").read_text() == text
    assert "--force" in refused("verify", "s.lfp", "--framemd5", "a.md5")
    assert "is an input" in refused("verify", "s.lfp", "a.mkv", "--framemd5", "a.mkv", "--force")
    Path("s.lfp").write_bytes(Path("s.lfp").read_bytes()[:-200])
    refused("verify", "s.lfp", "--framemd5", "a.md5", "--force")
