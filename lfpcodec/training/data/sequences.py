"""Random patch sequences from clips: float32 [frames, size, size], with 8-bit sample s as (s - 128) / 128."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lfpcodec.training.data.clips import Clip

MOTION_THRESHOLD = (5 / 128) ** 2
"""A mean squared difference between frames of 5 levels. The paper doesn't give its threshold."""

STILL_ACCEPTANCE = 0.05


def normalise(samples: NDArray[np.uint8]) -> Tensor:
    return torch.from_numpy(samples.astype(np.float32)) / 128 - 1


def plain_sequence(clips: Sequence[Clip], size: int, frames: int, random: np.random.Generator) -> Tensor:
    """A random clip, start and place. Every clip must be large and long enough."""
    luma = clips[int(random.integers(len(clips)))].luma
    first, top, left = random.integers(np.subtract(luma.shape, (frames, size, size)) + 1)
    return normalise(luma[first : first + frames, top : top + size, left : left + size])


def moving_sequence(clips: Sequence[Clip], size: int, frames: int, random: np.random.Generator) -> Tensor:
    """A plain sequence that passes the paper's motion test, or is let through by chance."""
    while True:
        patch = plain_sequence(clips, size, frames, random)
        if patch.diff(dim=0).square().mean() > MOTION_THRESHOLD or random.random() < STILL_ACCEPTANCE:
            return patch


def augmented_sequence(clips: Sequence[Clip], size: int, frames: int, random: np.random.Generator) -> Tensor:
    """Up to `frames` frames, with what web video lacks: slow pans and zooms, still cameras, layers and noise."""
    if random.random() < 0.35:
        patch = _filmed(clips, size, frames, random, frozen=True)
        if random.random() < 0.4:
            patch = _occlude(patch, _filmed(clips, size, frames, random, frozen=True), random)
    else:
        patch = _filmed(clips, size, frames, random, frozen=False)
    patch = patch.flip([axis for axis in range(3) if random.random() < 0.5])
    if random.random() < 0.25:
        patch = patch.transpose(1, 2)
    mean = patch.mean()
    gain = np.exp(random.uniform(-0.3, 0.5)) * (-1 if random.random() < 0.15 else 1)
    patch = (patch - mean) * gain + 0.8 * mean + random.normal(0, 0.12)
    if random.random() < 0.7:
        noise = torch.from_numpy(random.standard_normal(patch.shape, np.float32))
        if random.random() < 0.5:
            noise = (noise + 0.6 * noise.roll(1, 2) + 0.4 * noise.roll(1, 1)) / 1.23
        patch = patch + noise * np.exp(random.uniform(np.log(0.5), np.log(5))) / 128
    return torch.round(patch * 128).clamp(-128, 127) / 128


def synthetic_sequences(count: int = 16, size: int = 32, frames: int = 9) -> list[Tensor]:
    """Moving pictures of overlapping rectangles, to calibrate a network when there is no footage."""
    random = np.random.default_rng(0)
    picture = np.zeros((1, 128, 128), np.uint8)
    for extent in np.geomspace(128, 2, 600).astype(int):
        top, left = random.integers(128, size=2)
        picture[:, max(0, top - extent) : top + extent, max(0, left - extent) : left + extent] = random.integers(256)
    clips = [Clip("rectangles", picture.repeat(frames, axis=0))]
    return [augmented_sequence(clips, size, frames, random) for _ in range(count)]


def _filmed(clips: Sequence[Clip], size: int, frames: int, random: np.random.Generator, *, frozen: bool) -> Tensor:
    """A clip, or one frame of it if `frozen`, seen through a moving camera. Textured places are preferred."""
    luma = clips[int(random.integers(len(clips)))].luma
    if not frozen:
        frames = min(frames, len(luma))
    first = random.integers(len(luma) - (1 if frozen else frames) + 1)
    luma = luma[first : first + (1 if frozen else frames)]
    shape = np.array(luma.shape[1:])
    pooling = int(min(random.choice([1, 1, 2] if frozen else [1, 2, 2, 3]), max(1, shape.min() // (size + 8))))
    offsets = _camera(size, frames, random, moving=random.random() < (0.92 if frozen else 0.35))
    offsets -= offsets.min(axis=(0, 1, 2))
    extent = np.minimum((np.ceil(offsets.max(axis=(0, 1, 2))).astype(int) + 1) * pooling, shape)
    corners = random.integers(shape - extent + 1, size=(3, 2))
    windows = [luma[:, top : top + extent[0], left : left + extent[1]] for top, left in corners]
    window = max(windows, key=lambda w: np.abs(np.diff(w[0].astype(np.int16))).sum())
    source = functional.avg_pool2d(normalise(window)[:, None], pooling).expand(frames, -1, -1, -1)
    grid = (2 * offsets + 1) / np.array(source.shape[2:], np.float32) - 1
    return functional.grid_sample(source, torch.from_numpy(grid).flip(-1), "bicubic", "reflection", False)[:, 0]


def _camera(size: int, frames: int, random: np.random.Generator, *, moving: bool) -> NDArray[np.float32]:
    """Where each pixel of each frame looks: [frames, size, size, (row, column)]."""
    axis = np.arange(size, dtype=np.float32) - size / 2
    pixels = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
    if not moving:
        return np.repeat(pixels[None], frames, axis=0)
    speed = min(np.exp(random.normal(-0.1, 0.9)), 6)
    direction = random.normal(size=2) * (random.choice([0.1, 1]), 1)
    velocity = speed * direction / np.linalg.norm(direction)
    drift = random.normal(size=(frames, 2)).cumsum(axis=0) * speed * random.uniform(0, 0.08)
    shake = random.normal(size=(frames, 2)) * random.choice([0, 0.02, 0.06])
    path = (velocity + drift).cumsum(axis=0) + shake
    warp = (np.eye(2) * random.normal(0, 0.006) + random.normal(0, 0.003, (2, 2))) * random.integers(2)
    matrices = (np.eye(2) + warp * (np.arange(frames) - frames / 2)[:, None, None]) * random.uniform(1, 1.5)
    return np.asarray(pixels @ matrices[:, None] + path[:, None, None], np.float32)


def _occlude(back: Tensor, front: Tensor, random: np.random.Generator) -> Tensor:
    """Shows `front` behind a straight edge that drifts across `back`."""
    frames, size, _ = back.shape
    angle = random.uniform(0, 2 * np.pi)
    axis, time = torch.arange(size) - size / 2, torch.arange(frames) - frames / 2
    distance = axis[:, None] * np.cos(angle) + axis * np.sin(angle) + time[:, None, None] * random.normal(0, 1)
    return torch.lerp(back, front, (distance + 0.5).clamp(0, 1))
