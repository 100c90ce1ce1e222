"""Finds the clips to evaluate, and identifies each by its contents."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import lfpcodec
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.errors import InputError, LfpError, SettingsError
from lfpcodec.eval.names import distinct_names
from lfpcodec.files import PathOrFile, open_input, os_errors_as, path_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame, Timeline
from lfpcodec.video.readers.base import VideoReader, check_frame_limit
from lfpcodec.video.readers.inputs import RAW_SUFFIXES, STREAM_MAGIC, open_video
from lfpcodec.video.sequences import IMAGE_SUFFIXES, is_pattern

VIDEO_SUFFIXES = {".264", ".265", ".3gp", ".apng", ".avi", ".dv", ".flv", ".gif", ".h264", ".h265", ".hevc", ".ivf"}
VIDEO_SUFFIXES |= {".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".obu"}
VIDEO_SUFFIXES |= {".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}


@dataclass(frozen=True)
class InputOptions:
    """`size` and `pix_fmt` apply to the raw files among the clips, and `fps` to those and to images."""

    size: tuple[int, int] | None = None
    pix_fmt: str | None = None
    fps: str | None = None
    frames: int | None = None

    def __post_init__(self) -> None:
        check_frame_limit(self.frames)
        if self.pix_fmt and not self.size:
            raise SettingsError("--pix-fmt describes raw video, so it needs --size")

    def open(self, source: PathOrFile) -> VideoReader:
        path = path_of(source)
        if path and (path.is_dir() or (is_pattern(path) and not path.exists())):
            return open_video(path, fps=self.fps)
        if self.size and not (path and path.suffix.lower() in VIDEO_SUFFIXES):
            return open_video(source, size=self.size, pix_fmt=self.pix_fmt, fps=self.fps)
        return open_video(source)

    def open_any(self, source: PathOrFile, models: Iterable[Path] = (), max_pixels: int = MAX_PIXELS) -> VideoReader:
        """Like `open`, but decodes a file that is one of lfpcodec's own streams."""
        if (path := path_of(source)) and path.is_file():
            with open_input(path) as file:
                if file.read(len(STREAM_MAGIC)) == STREAM_MAGIC:
                    return lfpcodec.StreamReader(path, models=models, max_pixels=max_pixels)
        return self.open(source)


@dataclass(frozen=True)
class Clip:
    """`digest` covers the format, the samples and the timing, so a clip is the same under any name."""

    name: str
    path: Path
    options: InputOptions
    video: VideoFormat
    frames: int
    seconds: float
    digest: str

    @property
    def pixels(self) -> int:
        return self.frames * self.video.geometry.width * self.video.geometry.height

    def read(self) -> Iterator[Frame]:
        """Reads the frames again. After the last, it checks that they are still the same."""
        digest = hashlib.sha256()
        with self.options.open(self.path) as reader:
            yield from _hashed(reader, self.frames, digest)
        if digest.hexdigest() != self.digest:
            raise InputError(f"{self.path} is not what it was when the run began")


def _hashed(reader: VideoReader, limit: int | None, digest: "hashlib._Hash") -> Iterator[Frame]:
    digest.update(repr(reader.video).encode())
    for frame in islice(reader, limit):
        digest.update(repr((frame.pts, frame.duration, frame.y4m_parameters)).encode())
        for plane in frame.planes:
            digest.update(plane.tobytes())
        yield frame


def load_clip(name: str, path: Path, options: InputOptions) -> Clip:
    digest, timeline = hashlib.sha256(), Timeline()
    with options.open(path) as reader:
        for frame in _hashed(reader, options.frames, digest):
            timeline.add(frame)
    if not timeline.frames:
        raise InputError(f"{path} holds no frames")
    return Clip(name, path.absolute(), options, reader.video, timeline.frames, timeline.seconds, digest.hexdigest())


@dataclass(frozen=True)
class Found:
    clips: list[Clip]
    unreadable: dict[str, str]
    """Clips' names, with what is wrong."""
    passed_over: list[Path]
    """Files in the folders that aren't named like videos."""


def find_clips(sources: Sequence[PathOrFile], options: InputOptions, spool: Path, ignore: Path | None = None) -> Found:
    """Looks in folders at any depth, except `ignore`. A pipe is copied into `spool`, since a clip is read often."""
    paths: dict[str, Path] = {}
    found = Found([], {}, [])
    for number, source in enumerate(sources):
        path = path_of(source)
        if path and path.is_dir():
            inside = list(_walk(path, found.passed_over, ignore and ignore.resolve()))
            if not inside:
                raise InputError(f"{path} holds no videos")
        elif path and (path.is_file() or not path.exists()):
            inside = [path]
        else:
            inside = [_spooled(source, spool / str(number) / (path.name if path else "pipe"))]
        paths |= {os.path.realpath(path): path for path in inside}
    if (options.size or options.fps) and all(path.suffix.lower() in VIDEO_SUFFIXES for path in paths.values()):
        raise SettingsError("--size and --fps are for raw video and images, and these clips state their own")
    for name, path in zip(distinct_names(paths.values()), paths.values(), strict=True):
        try:
            found.clips.append(load_clip(name, path, options))
        except LfpError as error:
            found.unreadable[name] = str(error)
    return found


def _walk(folder: Path, passed_over: list[Path], ignore: Path | None) -> Iterator[Path]:
    """Videos, and folders of images. An image beside a video is taken for a thumbnail."""
    with os_errors_as(InputError, f"read {folder}"):
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if not entry.is_dir()]
    videos = [file for file in files if file.suffix.lower() in {*VIDEO_SUFFIXES, *RAW_SUFFIXES}]
    images = [] if videos else [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    yield from [folder] if images else videos
    passed_over += sorted({*files} - {*videos, *images})
    for entry in entries:
        if entry.is_dir() and entry.resolve() != ignore and not folder.resolve().is_relative_to(entry.resolve()):
            yield from _walk(entry, passed_over, ignore)


def _spooled(source: PathOrFile, copy: Path) -> Path:
    copy.parent.mkdir()
    with open_input(source) as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy
