"""The quality of one video against another: PSNR of each plane, and luma SSIM from FFmpeg's `ssim` filter."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.eval.metrics.alignment import Alignment
from lfpcodec.eval.metrics.psnr import PsnrMeter, plane_weights
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.readers.base import VideoReader, check_frame_limit
from lfpcodec.video.samples import Samples

SSIM_WINDOW = 8
PLANES = ("y", "u", "v")
"""What reports call the planes. Those of RGB video are green, blue and red."""


@dataclass(frozen=True)
class Quality:
    """`clip` maps psnr, psnr_y, pooled_psnr, ssim and so on to figures, and `frames` maps them to one for each frame.

    A name with no plane is the weighted mean of the planes. What a video can't have is left out.
    """

    clip: dict[str, float]
    frames: dict[str, list[float]] = field(default_factory=dict)
    aligned: tuple[str, ...] = ()
    """What differed between the videos and was made alike before measuring, such as rotation."""


class _SsimMeter:
    def __init__(self, geometry: Geometry) -> None:
        depth = next(depth for depth in (8, 9, 10, 12, 14, 16) if depth >= geometry.bit_depth)  # those FFmpeg has
        name = "gray" if depth == 8 else f"gray{depth}le"
        self._video, self._shift = VideoFormat.of(geometry.width, geometry.height, name, 1), depth - geometry.bit_depth
        self._graph, self._count = av.filter.Graph(), 0
        self._graph.threads = 1
        self._scores: list[float] = []
        self._inputs = [
            self._graph.add_buffer(width=geometry.width, height=geometry.height, format=name, time_base=Fraction(1))
            for _ in range(2)
        ]
        ssim, self._sink = self._graph.add("ssim"), self._graph.add("buffersink")
        for number, entry in enumerate(self._inputs):
            entry.link_to(ssim, 0, number)
        ssim.link_to(self._sink)
        self._graph.configure()

    def add(self, *planes: NDArray[Any]) -> None:
        for entry, plane in zip(self._inputs, planes, strict=True):
            entry.push(Frame((plane << self._shift,), self._video, self._count).to_av())
        self._count += 1
        self._drain()

    def finish(self) -> list[float]:
        for entry in self._inputs:
            entry.push(None)
        self._drain()
        return self._scores

    def _drain(self) -> None:
        with suppress(BlockingIOError, EOFError):
            while True:
                self._scores.append(float(self._sink.pull().metadata["lavfi.ssim.Y"]))


def measure_quality(geometry: Geometry, pairs: Iterable[tuple[Samples, Samples]]) -> Quality:
    """Takes each source frame with its copy. There must be at least one."""
    psnr = PsnrMeter(geometry)
    ssim = _SsimMeter(geometry) if min(geometry.width, geometry.height) >= SSIM_WINDOW else None
    for source, copy in pairs:
        psnr.add(source, copy)
        if ssim:
            ssim.add(source[0], copy[0])
    weights = plane_weights(geometry)

    def named(prefix: str, values: NDArray[np.float64]) -> dict[str, Any]:
        planes = {f"{prefix}_{PLANES[number]}": values[..., number].tolist() for number in np.flatnonzero(weights)}
        return planes | {prefix: np.average(values, axis=-1, weights=weights).tolist()}

    clip, frames = named("psnr", psnr.planes) | named("pooled_psnr", psnr.pooled), named("psnr", psnr.frames)
    if ssim:
        frames["ssim"] = ssim.finish()
        clip["ssim"] = float(np.mean(frames["ssim"]))
    return Quality(clip, frames)


def compare(
    first: VideoReader,
    second: VideoReader,
    frames: int | None = None,
    on_frame: Callable[[], object] = lambda: None,
    *,
    as_stored: bool = False,
) -> Quality:
    """Compares two videos as they are shown, frame by frame. They must match in format and, up to `frames`, length.

    With `as_stored`, their rotation, range and matrix are ignored.
    """
    check_frame_limit(frames)
    alignment = Alignment(first, second, as_stored)

    def pairs() -> Iterable[tuple[Samples, Samples]]:
        index = -1
        for index, (one, other) in enumerate(zip_longest(islice(first, frames), islice(second, frames))):
            if one is None or other is None:
                shorter, longer = (first, second) if one is None else (second, first)
                advice = f"; use --frames {index} to compare those" if index else ""
                raise InputError(f"{shorter.name} ends after {index} of the frames of {longer.name}{advice}")
            yield alignment.align(one.planes, other.planes)
            on_frame()
        if index < 0:
            raise InputError(f"{first.name} holds no frames")

    return replace(measure_quality(first.geometry, pairs()), aligned=tuple(alignment.differences))
