"""`playable` outputs are what every phone and browser takes, and show the same picture."""

import io
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from support import make_frames, pyav_frames

from lfpcodec import Frame, OutputOptions, SettingsError, VideoFormat, create_video
from lfpcodec.video.conversion import converted_format
from lfpcodec.video.frame import as_frame

COLOR = (200, 120, 40)


def play(frames, destination="out.mp4"):
    with create_video(destination, frames[0].video, OutputOptions(playable=True), overwrite=True) as writer:
        for index, frame in enumerate(frames):
            writer.write(replace(frame, index=index))
    data = Path(destination).read_bytes() if isinstance(destination, str) else destination.getvalue()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(io.BytesIO(data)) as container:
        stream = container.streams.video[0]
        pictures = list(container.decode(stream))
        assert (stream.codec_context.name, stream.profile, stream.sample_aspect_ratio) == ("h264", "High", 1)
    assert [picture.time for picture in pictures] == [index / 25 for index in range(len(frames))]
    assert {(picture.format.name, picture.interlaced_frame, picture.rotation) for picture in pictures} == {
        ("yuv420p", False, 0)
    }
    return [picture.to_ndarray(format="rgb24").astype(int) for picture in pictures]


def painted(image, pix_fmt="rgb24", **tags):
    frame = as_frame(np.asarray(image, np.uint8))
    frame = frame.converted(converted_format(frame.video, pix_fmt))
    return replace(frame, video=replace(frame.video, **tags))


@pytest.mark.parametrize("size", [(32, 16), (33, 17), (1, 1), (2, 5)])
@pytest.mark.parametrize(
    "pix_fmt",
    [
        "yuv420p",
        "yuvj420p",
        "yuv410p",
        "yuv422p10le",
        "yuv420p11le",
        "yuva420p",
        "rgb24",
        "rgba64le",
        "gbrp12le",
        "gray",
        "gray16le",
        "ya8",
    ],
)
@pytest.mark.parametrize("scan", ["progressive", "bottom-first"])
def test_any_size_depth_and_colour_format_plays(size, pix_fmt, scan, here):
    color = (120,) * 3 if pix_fmt.startswith(("gray", "ya")) else COLOR
    for image in play([painted(np.full((size[1], size[0], 3), color), pix_fmt, scan=scan)] * 3):
        assert image.shape[:2] == (size[1] + size[1] % 2, size[0] + size[0] % 2)
        assert abs(image - color).max() <= 4


@pytest.mark.parametrize("pix_fmt", ["rgba", "yuva420p", "ya8"])
def test_what_is_transparent_is_black(pix_fmt, here):
    image = np.full((16, 48, 4), 255)
    image[:, :16, 3], image[:, 16:32, 3] = 0, 128
    assert play([painted(image, pix_fmt)])[0][8, 8::16, 1] == pytest.approx([0, 128, 255], abs=3)


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 1, 1, 0)])
def test_rotation_and_mirroring_are_applied(matrix, here):
    image, (a, b, c, d) = np.zeros((16, 32, 3)), (entry << 16 for entry in matrix)
    image[:8, :8] = 255
    frame = painted(image, "yuv420p", display_matrix=(a, b, 0, c, d, 0, 0, 0, 1 << 30))
    assert abs(play([frame])[0] - frame.to_ndarray()).mean() < 2


@pytest.mark.parametrize(
    ("size", "ratio", "shown"),
    [((90, 72), Fraction(64, 45), (128, 72)), ((90, 60), Fraction(8, 9), (90, 68)), ((8192, 8), None, (4096, 4))],
)
def test_pixels_become_square_within_what_phones_decode(size, ratio, shown, here):
    (image,) = play(make_frames(replace(VideoFormat.of(*size), aspect_ratio=ratio), 1))
    assert image.shape[1::-1] == shown


def test_combing_is_removed(here):
    frames = [np.zeros((32, 32, 3)) for _ in range(4)]
    for number, image in enumerate(frames):
        image[::2, : 8 * number], image[1::2, : 8 * number + 4] = 255, 255
    shown = play([painted(image, "yuv420p", scan="top-first") for image in frames])[2]
    assert abs(np.diff(shown[4:-4], axis=0)).max() < 64


def test_hdr_becomes_standard_range(here):
    video = replace(VideoFormat.of(16, 16, "yuv420p10le"), color_primaries=9, color_transfer=16, color_matrix=9)
    luma = np.tile(np.repeat(np.array([239, 765], np.uint16), 8), (16, 1))  # PQ's 2.4 and 1,560 cd/m2
    chroma = np.full((8, 8), 512, np.uint16)
    shadow, highlight = play([Frame((luma, chroma, chroma), video)])[0][8, 2::11, 1]
    assert shadow < 40 and 210 < highlight < 255  # unmapped, they would be 51 and 204
    assert (pyav_frames("out.mp4")[0].color_trc, pyav_frames("out.mp4")[0].color_primaries) == (1, 1)


def test_a_pipe_gets_fragments(here):
    class Sink(io.BytesIO):
        def seekable(self):
            return False

    assert len(play(make_frames(VideoFormat.of(32, 16), 8), Sink())) == 8


def test_it_chooses_the_codec_itself():
    with pytest.raises(SettingsError, match="leave out --codec"):
        OutputOptions(codec="ffv1", playable=True)
