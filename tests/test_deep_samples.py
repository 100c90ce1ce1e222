"""Lossy coding of samples that use a small part of their 13 to 16 bits."""

import io

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import read_stream

import lfpcodec
from lfpcodec import EncoderSettings, Frame, StreamError, VideoFormat
from lfpcodec.coding.stretch import read_stretch
from lfpcodec.fields import FieldReader, varint


def pattern(count=5):
    """Drifts, and spans 0 to 1."""
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(48, 64 + count)), 2)
    texture = (texture - texture.min()) / np.ptp(texture)
    return np.array([texture[:, time : time + 64] for time in range(count)])


def code(planes, pix_fmt, **settings):
    """Returns the decoded planes, [planes, frames, rows, columns], and the stream."""
    video, file = VideoFormat.of(64, 48, pix_fmt, 25), io.BytesIO()
    frames = [Frame(frame, video, index) for index, frame in enumerate(zip(*planes, strict=True))]
    settings = EncoderSettings(**{"preset": "fast", "predictor": "previous", **settings})
    lfpcodec.encode(frames, file, settings, threads=1)
    return np.array([frame.planes for frame in read_stream(file.getvalue())]).swapaxes(0, 1), file.getvalue()


def error(source, pix_fmt, **settings):
    """The root mean square."""
    return np.sqrt(np.mean((code([source], pix_fmt, **settings)[0][0] - source.astype(float)) ** 2))


@pytest.mark.parametrize("settings", [{"qp": 27}, {"bitrate": 30}], ids=str)
@pytest.mark.parametrize(
    ("pix_fmt", "low", "span"),
    [
        ("gray16le", 33000, 900),
        ("gray16le", 0, 200),
        ("gray16le", 62000, 3535),
        ("gray14le", 100, 500),
        ("gray16le", 0, 65535),
    ],
)
def test_quality_is_relative_to_the_range_in_use(pix_fmt, low, span, settings):
    usual = error(np.rint(255 * pattern()).astype(np.uint8), "gray", **settings) / 255
    assert 0.5 < error(np.rint(low + span * pattern()).astype(np.uint16), pix_fmt, **settings) / span / usual < 1.3


def test_a_hot_pixel_does_not_coarsen_the_rest():
    source = np.rint(1000 + 900 * pattern()).astype(np.uint16)
    clean = error(source, "gray16le", qp=27)
    source[:, 5, 5] = 20000
    assert error(source, "gray16le", qp=27) < 1.5 * clean  # by the whole range it would be 20 times


@pytest.mark.parametrize("settings", [{"qp": 27}, {"bitrate": 100}], ids=str)
@pytest.mark.parametrize("flash", [9000, -9000])
def test_samples_that_leave_the_range_begin_a_segment(flash, settings):
    source = 20000 + 500 * pattern(6)
    source[3:, :8] += flash
    (decoded,), stream = code([np.rint(source).astype(np.uint16)], "gray16le", **settings)
    assert lfpcodec.info(io.BytesIO(stream)).key_frames == (0, 3)
    assert np.abs(decoded - source)[3:, :8].mean() < 200


def test_each_plane_has_its_own_floor():
    planes = [np.rint(low + 600 * pattern()).astype(np.uint16) for low in (500, 30000, 64000)]
    planes.append(np.full_like(planes[0], 65535))
    decoded, _ = code(planes, "gbrap16le", qp=22)
    assert np.abs(decoded - np.array(planes, float)).mean(axis=(1, 2, 3)).max() < 10


@pytest.mark.parametrize("fields", [(16, 0), (4, 61441), (0, 1), (4,)])
def test_an_impossible_stretch_is_refused(fields):
    with pytest.raises(StreamError):
        read_stretch(FieldReader(varint(*fields)), VideoFormat.of(8, 8, "gray16le").geometry)
