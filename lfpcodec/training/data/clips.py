"""A folder of videos as luma arrays to train on, decoded once and kept in a cache."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError, OutputError
from lfpcodec.files import open_input, os_errors_as

SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".y4m"})
MAX_FRAMES = 300
MAX_SHORT_SIDE = 400
LOSSLESS_CODECS = frozenset({"ffv1", "ffvhuff", "huffyuv", "png", "rawvideo", "utvideo"})
_CACHE_VERSION = 2
_LOSSLESS_H264 = "High 4:4:4 Predictive"


@dataclass(frozen=True)
class Clip:
    """`name` is the path below the data folder, and `luma` is uint8 [frames, rows, columns], mapped from the cache."""

    name: str
    luma: NDArray[np.uint8]


def is_held_out(name: str) -> bool:
    """Whether a clip is for validation: about one in ten, by the first two words of its file name.

    The answer doesn't depend on the other clips, and parts of one shot (`walk_park_a`, `walk_park_b`) stay together.
    """
    shot = "_".join(Path(name).stem.split("_")[:2])
    return zlib.crc32(f"1365/{shot}".encode()) % 10 == 0


def is_lossy(codec: av.VideoCodecContext) -> bool:
    """Whether a video may hold another codec's artefacts."""
    return codec.name not in LOSSLESS_CODECS and codec.profile != _LOSSLESS_H264


def resize(frame: av.VideoFrame, width: int, height: int, pix_fmt: str, method: str) -> NDArray[Any]:
    """Keeps the levels that the codec would code. With their true ranges, FFmpeg would stretch or squeeze them."""
    ranges: dict[str, Any] = {"src_color_range": "JPEG", "dst_color_range": "JPEG"}
    return frame.reformat(width, height, pix_fmt, interpolation=method, **ranges).to_ndarray()


def split(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Training and validation clips. If the rule leaves either side empty, the last of several clips is held out."""
    held = {clip.name for clip in clips if is_held_out(clip.name)}
    if len(held) in (0, len(clips)):
        held = {clip.name for clip in clips[1:][-1:]}
    return [clip for clip in clips if clip.name not in held], [clip for clip in clips if clip.name in held]


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lfpcodec" / "clips"


def find_videos(folder: Path) -> list[Path]:
    """Those below `folder`, in name order. Hidden files, such as macOS's `._clip.mov`, are no videos."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in SUFFIXES and not path.is_dir())
    if not paths:
        raise InputError(f"{folder} holds no videos")
    return paths


def load_clips(folder: Path, cache: Path, *, shrink: bool = True) -> list[Clip]:
    """Every video below `folder`, in name order.

    With `shrink`, lossily coded clips are halved, so that a network doesn't learn another codec's artefacts, large
    clips are reduced to `MAX_SHORT_SIDE`, and repeated frames are dropped.
    """
    clips = []
    for path in find_videos(folder):
        with os_errors_as(InputError, f"read {path}"):
            status = path.stat()
        key = hashlib.sha256(
            repr((path.resolve(), status.st_size, status.st_mtime_ns, shrink, _CACHE_VERSION)).encode()
        )
        cached = cache / f"{key.hexdigest()[:24]}.npy"
        if not cached.exists():
            partial = cached.with_suffix(f".{os.getpid()}.npy")
            with os_errors_as(OutputError, f"write to the cache {cache}"):
                cache.mkdir(parents=True, exist_ok=True)
                np.save(partial, _decode(path, shrink))
                partial.replace(cached)
        clips.append(Clip(path.relative_to(folder).as_posix(), np.load(cached, mmap_mode="r")))
    return clips


def _decode(path: Path, shrink: bool) -> NDArray[np.uint8]:
    try:
        with open_input(path) as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video")
            stream = container.streams.video[0]
            codec = stream.codec_context
            lossy = is_lossy(codec)
            factor = max(1 + lossy, min(codec.width, codec.height) / MAX_SHORT_SIDE) if shrink else 1
            width, height = max(1, round(codec.width / factor)), max(1, round(codec.height / factor))
            frames = [
                resize(frame, width, height, "gray", "LANCZOS")
                for frame in islice(container.decode(stream), MAX_FRAMES)
            ]
    except av.FFmpegError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    if not frames:
        raise InputError(f"{path} holds no frames")
    luma = np.stack(frames).astype(np.uint8)
    if not shrink:
        return luma
    if lossy and len(luma) > 10:  # a clip that was cut without recoding may skip frames at its end
        luma = luma[:-2]
    change = np.abs(np.diff(luma[:, ::4, ::4].astype(np.int16), axis=0)).mean(axis=(1, 2))
    moved = change >= 0.15 * np.median(change) if len(change) else change > 0
    return np.compress(np.concatenate([[True], moved]), luma, axis=0)
