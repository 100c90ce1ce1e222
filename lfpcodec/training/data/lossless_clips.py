"""Short clips for training lossless coding, in the formats and states that people keep video in."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lfpcodec.training.data.footage import GEOMETRY, draw_clips
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

FRAMES = 7


class Clip(NamedTuple):
    geometry: Geometry
    frames: list[Samples]
    max_error: int


def draw_varied_clips(folder: Path, count: int, seed: int) -> Iterator[Clip]:
    random = np.random.default_rng(seed)
    return (_vary(frames[:FRAMES], random) for frames in islice(draw_clips(folder, seed), count))


def _vary(frames: list[Samples], random: np.random.Generator) -> Clip:
    """At random: makes RGB, adds two noisy bits, freezes or flattens a part, and allows errors."""
    geometry = GEOMETRY
    video: list[NDArray[Any]] = [np.array(planes, np.float32) for planes in zip(*frames, strict=True)]
    if random.random() < 0.08:
        geometry = replace(geometry, subsampling=((0, 0),) * 3, rgb=True)
        blue, red = (ndimage.zoom(plane - 128, (1, 2, 2), order=1, mode="nearest") for plane in video[1:])
        video = [video[0] - 0.34 * blue - 0.71 * red, video[0] + 1.77 * blue, video[0] + 1.4 * red]
        video = [plane + random.normal(0, random.uniform(0, 1), plane.shape) for plane in video]
    if random.random() < 0.08:
        geometry = replace(geometry, bit_depth=10)
        video = [4 * plane + random.uniform(-2, 2, plane.shape) for plane in video]
    if random.random() < 0.12:
        mask, flat = ndimage.gaussian_filter(random.normal(size=(16, 24)), 2) > 0, random.random() < 0.4
        for plane in video:
            part = mask.repeat(plane.shape[1] // 16, axis=0).repeat(plane.shape[2] // 24, axis=1)
            plane[:, part] = random.integers(geometry.peak) if flat else plane[0, part]
    dtype = np.uint8 if geometry.bit_depth == 8 else np.uint16
    varied = list(zip(*(np.rint(plane).clip(0, geometry.peak).astype(dtype) for plane in video), strict=True))
    return Clip(geometry, varied, int(random.integers(1, 5)) if random.random() < 0.1 else 0)
