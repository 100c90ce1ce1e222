import numpy as np
import pytest

from lfpcodec import VideoFormat
from lfpcodec.eval.metrics.psnr import PsnrMeter


def measure(pix_fmt, *errors):
    """A meter that has seen frames whose planes are off by these amounts."""
    geometry = VideoFormat.of(4, 4, pix_fmt).geometry
    meter = PsnrMeter(geometry)
    for frame in errors:
        copy = [np.full(shape, error, np.uint16) for shape, error in zip(geometry.shapes, frame, strict=True)]
        meter.add([np.zeros_like(plane) for plane in copy], copy)
    return meter


def test_a_clip_scores_the_mean_of_its_frames_with_planes_weighted():
    meter = measure("yuv420p", (1, 10, 10), (10, 10, 100))
    assert meter.planes == pytest.approx([38.131, 28.131, 18.131], abs=1e-3)
    assert meter.weighted == pytest.approx(34.381, abs=1e-3)
    assert meter.pooled[0] == pytest.approx(10 * np.log10(255**2 / 50.5))


def test_extremes():
    assert measure("gray", (0,)).weighted == 100
    assert measure("gray16le", (65535,)).weighted == 0


def test_rgb_planes_weigh_the_same_and_alpha_nothing():
    assert measure("rgba", (1, 10, 100, 0)).weighted == pytest.approx(28.131, abs=1e-3)
