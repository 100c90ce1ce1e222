"""Short clips for training lossless coding, in the formats and states that people keep video in."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lfpcodec.errors import InputError
from lfpcodec.files import open_input
from lfpcodec.training.data.clips import find_videos, is_held_out, is_lossy, resize
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.packing import sample_type
from lfpcodec.video.samples import Samples

FRAMES, WIDTH, HEIGHT = 6, 256, 144
_READ = 14

_Video = list[NDArray[Any]]
"""[frames, rows, columns] for each plane, as floats in 8-bit levels."""
_Random = np.random.Generator


class Clip(NamedTuple):
    geometry: Geometry
    frames: list[Samples]
    max_error: int


def draw_varied_clips(folder: Path, count: int, seed: int, held_out: bool = False) -> Iterator[Clip]:
    """Larger videos give more of the clips. Each is read once."""
    random, paths = np.random.default_rng(seed), find_videos(folder)
    paths = [path for path in paths if is_held_out(path.name) == held_out] or paths
    weights = np.array([_weight(path) for path in paths])
    for path, share in zip(paths, random.multinomial(count, weights / weights.sum()), strict=True):
        pictures = _read(path, _READ)[0] if share else []
        for _ in range(share):
            yield _vary(_crop(pictures, random), random)


def _read(path: Path, count: int) -> tuple[list[av.VideoFrame], bool]:
    """The first frames, and whether they were coded lossily."""
    try:
        with open_input(path) as file, av.open(file, "r") as container:
            pictures = list(islice(container.decode(video=0), count))
            return [pictures[0], *pictures[1:]], is_lossy(container.streams.video[0].codec_context)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise InputError(f"can't read a video from {path}") from error


def _weight(path: Path) -> float:
    (picture,), lossy = _read(path, 1)
    return float(min(picture.width * picture.height / (WIDTH * HEIGHT), 36) ** 0.5 * (0.6 if lossy else 1))


def _crop(pictures: list[av.VideoFrame], random: _Random) -> _Video:
    """A part of some frames: as they were decoded, another codec's grid and all, or shrunk."""
    first = random.integers(max(len(pictures) - FRAMES, 0) + 1)
    most = min(pictures[0].width / WIDTH, pictures[0].height / HEIGHT, 3)
    factor = random.uniform(1.3, most) if most > 1.5 and random.random() < 0.6 else 1
    width, height = (
        max(int(side / factor) // 4 * 4, 4) if factor > 1 else side + side % 2
        for side in (pictures[0].width, pictures[0].height)
    )
    method = str(random.choice(["LANCZOS", "BICUBIC", "AREA", "FAST_BILINEAR", "POINT"]))
    packed = np.stack([resize(picture, width, height, "yuv420p", method) for picture in pictures[first:][:FRAMES]])
    chroma = packed[:, height:].reshape(len(packed), 2, height // 2, width // 2)
    top, left = (
        16 * random.integers(max(side - kept, 0) // 16 + 1) for side, kept in ((height, HEIGHT), (width, WIDTH))
    )
    planes = zip((packed[:, :height], chroma[:, 0], chroma[:, 1]), (1, 2, 2), strict=True)
    return [plane[:, top // n :, left // n :][:, : HEIGHT // n, : WIDTH // n].astype(np.float32) for plane, n in planes]


def _vary(video: _Video, random: _Random) -> Clip:
    """At random: another source, format or flaw."""
    change = random.choice(len(_CHANGES), p=[share for share, _ in _CHANGES])
    video, depth, rgb = _CHANGES[change][1](video, random)
    if random.random() < 0.08:
        _freeze_or_flatten(video, random)
    shifts = tuple((int(p.shape[1] < video[0].shape[1]), int(p.shape[2] < video[0].shape[2])) for p in video)
    geometry = Geometry(video[0].shape[2], video[0].shape[1], depth, shifts, rgb)
    planes = (np.rint(plane).clip(0, geometry.peak).astype(sample_type(depth), order="C") for plane in video)
    return Clip(geometry, list(zip(*planes, strict=True)), int(random.integers(1, 5)) if random.random() < 0.06 else 0)


_Changed = tuple[_Video, int, bool]
"""A video in its own levels, its depth, and whether it is RGB."""


def _noise(plane: NDArray[Any], deviation: float, random: _Random) -> NDArray[Any]:
    """White, or as soft as a camera's after demosaicing."""
    noise = ndimage.gaussian_filter(random.normal(size=plane.shape), (0, *random.uniform(0.1, 0.8, 2)))
    return np.asarray(noise * deviation / noise.std())


def _grainy(video: _Video, random: _Random) -> _Changed:
    deviation = random.uniform(0.3, 3)
    return [plane + _noise(plane, deviation / (1 + bool(n)), random) for n, plane in enumerate(video)], 8, False


def _colours(video: _Video, random: _Random) -> _Changed:
    blue, red = (ndimage.zoom(plane - 128, (1, 2, 2), order=1, mode="nearest") for plane in video[1:])
    video = [video[0] - 0.34 * blue - 0.71 * red, video[0] + 1.77 * blue, video[0] + 1.4 * red]
    depth, deviation = int(random.choice([8, 8, 10])), max(random.uniform(-0.5, 1.5), 0)
    return [(plane + _noise(plane, deviation, random)) * (1 << depth - 8) for plane in video], depth, True


def _tape(video: _Video, random: _Random) -> _Changed:
    """10-bit 4:2:2, and half of the time interlaced."""
    video = [video[0], *(ndimage.zoom(plane, (1, 2, 1), order=1, mode="nearest") for plane in video[1:])]
    if random.random() < 0.5 and len(video[0]) > 3:
        video = [np.where(np.arange(p.shape[1])[:, None] % 2, p[1::2], p[: len(p) - 1 : 2]) for p in video]
    deviation = random.uniform(1, 6)
    return [4 * plane + _noise(plane, deviation, random) for plane in video], 10, False


def _counts(video: _Video, random: _Random) -> _Changed:
    """A scientific camera: counted photons, a gain, an offset and the sensor's own pattern, often of a still scene."""
    luma = video[0][:1].repeat(len(video[0]), axis=0) if random.random() < 0.6 else video[0]
    light = ndimage.gaussian_filter(luma / 255, (0, *[random.uniform(0, 3)] * 2)) ** random.uniform(1, 4)
    photons = random.poisson(light * 2 ** random.uniform(4, 13) + random.uniform(0, 30))
    gain, pattern = 2 ** random.uniform(-1.5, 4), random.normal(0, random.uniform(0, 2), luma.shape[1:])
    return (
        [gain * (photons + pattern + _noise(luma, random.uniform(0.5, 6), random)) + random.uniform(0, 3000)],
        16,
        False,
    )


def _distances(video: _Video, random: _Random) -> _Changed:
    """A range camera: coarse steps of a smooth surface, with holes at zero."""
    surface = ndimage.gaussian_filter(video[0], (0, 4, 4)) * random.uniform(0.2, 2) + 60 * (
        video[0] > random.uniform(60, 180)
    )
    steps = np.rint(surface + ndimage.gaussian_filter(_noise(surface, random.uniform(0.5, 3), random), (0, 1, 1)))
    holes = ndimage.gaussian_filter(video[0] + _noise(surface, 10, random), (0, 1, 1)) < np.quantile(video[0], 0.1)
    return [np.where(holes, 0, 6e5 / (900 - steps))], 16, False


def _stepped(video: _Video, random: _Random) -> _Changed:
    """Samples that often repeat a neighbour, as median filters and palettes leave them."""
    if random.random() < 0.5:
        return [ndimage.median_filter(plane, (1, 3, 3)) for plane in video], 8, False
    step = random.uniform(1.5, 8)
    return [np.rint(plane / step) * step + _noise(plane, 2, random)[:1, :1, :1] for plane in video], 8, False


def _screen(video: _Video, random: _Random) -> _Changed:
    """A still page in a few flat shades, part of which scrolls."""
    step, split, speed = random.uniform(20, 90), random.random(), 2 * random.integers(8)
    pages = [np.rint(plane[0] / step) * step * 0.8 + 20 for plane in video]
    screens = [page[None].repeat(FRAMES, axis=0) for page in pages]
    for page, screen in zip(pages, screens, strict=True):
        for number, frame in enumerate(screen):
            edge, rows = int(split * page.shape[1]), number * speed * len(page) // len(pages[0])
            frame[:, edge:] = np.roll(page, rows, axis=0)[:, edge:]
    return screens, 8, False


def _freeze_or_flatten(video: _Video, random: _Random) -> None:
    mask, flat = ndimage.gaussian_filter(random.normal(size=(HEIGHT // 8, WIDTH // 8)), 2) > 0, random.random() < 0.4
    for plane in video:
        rows, columns = (
            np.arange(side) * cells // side for side, cells in zip(plane.shape[1:], mask.shape, strict=True)
        )
        part = mask[rows][:, columns]
        plane[:, part] = random.uniform(0, plane.max()) if flat else plane[0, part]


_CHANGES = (
    (0.56, lambda video, _: (video, 8, False)),
    (0.1, _grainy),
    (0.07, _colours),
    (0.06, _tape),
    (0.07, _counts),
    (0.04, _distances),
    (0.07, _stepped),
    (0.03, _screen),
)
"""Each with its share of the clips."""
