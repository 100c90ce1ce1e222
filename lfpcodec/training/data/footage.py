"""Short 4:2:0 clips for training in the coding loop, roughened to be more like what cameras give."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from lfpcodec.errors import InputError
from lfpcodec.files import open_input
from lfpcodec.training.data.clips import find_videos, is_held_out, is_lossy, resize
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples

GEOMETRY = Geometry(192, 128, 8, ((0, 0), (1, 1), (1, 1)))
FRAMES = 26

_Video = list[NDArray[np.float32]]
"""[frames, rows, columns] for each plane."""


def draw_clips(folder: Path, seed: int) -> Iterator[list[Samples]]:
    """An endless series of clips of GEOMETRY, from the videos below `folder` that are not held out, if any."""
    paths = find_videos(folder)
    paths = [path for path in paths if not is_held_out(path.name)] or paths
    random = np.random.default_rng(seed)
    misses = 0
    while misses < 200:
        path = paths[random.integers(len(paths))]
        try:
            video = _read(path, random)
        except (av.FFmpegError, IndexError, ValueError) as error:
            raise InputError(f"can't read a video from {path}") from error
        misses = 0 if video else misses + 1
        if video and (len(video[0]) > 8 or random.random() < 0.4):
            planes = _roughen(_frame(video, random), random)
            yield list(zip(*(np.rint(plane).clip(0, 255).astype(np.uint8) for plane in planes), strict=True))
    raise InputError(f"too few of the videos in {folder} are {GEOMETRY.width}x{GEOMETRY.height} or larger")


def _read(path: Path, random: np.random.Generator) -> _Video | None:
    """Some frames, shrunk enough to hide another codec's artefacts. None if they would then be too small."""
    with open_input(path) as file, av.open(file, "r") as container:
        codec = container.streams.video[0].codec_context
        most = min(codec.width / GEOMETRY.width, codec.height / GEOMETRY.height)
        least = (1.6 if random.random() < 0.8 else 1) if is_lossy(codec) else 1
        if most < least or (most < 2 and is_lossy(codec) and random.random() < 0.7):
            return None
        factor = 1 if least == 1 and random.random() < 0.7 else random.uniform(max(least, most / 2.5), most)
        width, height = (2 * int(side / factor / 2 + 0.5) for side in (codec.width, codec.height))
        frames = list(islice(container.decode(video=0), int(random.integers(FRAMES, 2 * FRAMES))))[-FRAMES:]
        method = "LANCZOS" if random.random() < 0.7 else "FAST_BILINEAR"  # which aliases, as many cameras do
        packed = np.stack([resize(f, width, height, "yuv420p", method) for f in frames])
    chroma = packed[:, height:].reshape(len(frames), 2, height // 2, width // 2)
    return [plane.astype(np.float32) for plane in (packed[:, :height], chroma[:, 0], chroma[:, 1])]


def _frame(video: _Video, random: np.random.Generator) -> _Video:
    """Crops, and sometimes moves a slow camera over one frame, with a patch of real motion in front of it."""
    rows, columns = GEOMETRY.shapes[1]
    corner = np.array(
        [random.integers(have - need + 1) for have, need in zip(video[1].shape[1:], (rows, columns), strict=True)]
    )
    cropped = [
        plane[:, scale * corner[0] : scale * (corner[0] + rows), scale * corner[1] : scale * (corner[1] + columns)]
        for plane, scale in zip(video, (2, 1, 1), strict=True)
    ]
    if random.random() < (0.8 if len(video[0]) > 8 else 0.4):
        return cropped
    stride = random.choice([1, random.uniform(1, 2)])  # above 1, the camera aliases
    pan = stride * random.normal(0, random.choice([0, 0.15, 0.6, 1.2]), 2) * (random.choice([0.05, 1]), 1)
    zoom = random.normal(0, random.choice([0, 0.003]))
    mask = ndimage.gaussian_filter(random.normal(size=(rows, columns)), 12)
    mask = np.clip((mask / mask.std() - random.uniform(0.3, 1.5)) * 12, 0, 1).astype(np.float32)
    there_and_back = [*range(len(video[0])), *range(len(video[0]) - 2, 0, -1)]
    moved = []
    for whole, patch, scale in zip(video, cropped, (2, 1, 1), strict=True):
        spline, centre = ndimage.spline_filter(whole[0], mode="mirror"), np.array(patch.shape[1:]) / 2
        front = ndimage.zoom(mask, scale, order=1)
        frames = []
        for time in range(FRAMES):
            offset = scale * (corner / stride + time * pan) - time * zoom * centre
            back = ndimage.affine_transform(
                spline, np.diag([stride + time * zoom] * 2), offset, patch.shape[1:], mode="mirror", prefilter=False
            )
            frames.append(back + front * (patch[there_and_back[time % len(there_and_back)]] - back))
        moved.append(np.stack(frames))
    return moved


def _roughen(video: _Video, random: np.random.Generator) -> _Video:
    """Flips, and at random interlaces, sharpens, raises the contrast, adds sensor noise or imitates Motion JPEG."""
    flips = tuple(axis for axis in (0, 2) if random.random() < 0.5)
    video = [np.flip(plane, flips).copy() for plane in video]
    if random.random() < 0.15:
        for plane in video:
            plane[:-1, 1::2] += random.uniform(0.3, 1) * (plane[1:, 1::2] - plane[:-1, 1::2])
    if random.random() < 0.35:
        video[0] += random.uniform(0.3, 1.2) * (video[0] - ndimage.gaussian_filter(video[0], (0, 0.8, 0.8)))
    if random.random() < 0.25:
        video[0] += random.uniform(0.2, 0.8) * (video[0] - video[0].mean())
    if random.random() < 0.5:
        level = random.choice([0.7, 0.7, 1, 1, 1.4, 1.4, 2, 2, 3, 4, 7])
        for plane, share in zip(video, (1, *[random.uniform(0.3, 1)] * 2), strict=True):
            noise = ndimage.gaussian_filter(
                random.standard_normal(plane.shape, np.float32), (0, *random.uniform(0, 0.7, 2))
            )
            plane += noise * (level * share / noise.std())
    if random.random() < 0.08:
        frames, rows, columns = video[0].shape
        spectra = fft.dctn(video[0].reshape(frames, rows // 8, 8, columns // 8, 8), axes=(2, 4), norm="ortho")
        steps = random.uniform(1, 4) * (2 + np.arange(8)[:, None, None] + np.arange(8))
        video[0] = fft.idctn(np.rint(spectra / steps) * steps, axes=(2, 4), norm="ortho").reshape(video[0].shape)
    return video
