"""Finds the videos in a tree, and names their streams."""

import hashlib
import os
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lfpcodec.errors import InputError
from lfpcodec.files import os_errors_as, peek
from lfpcodec.trees.manifest import MANIFEST
from lfpcodec.video.images.formats import read_images
from lfpcodec.video.images.pillow import sides
from lfpcodec.video.images.signatures import SIGNATURE_SIZE, identify
from lfpcodec.video.images.still import Still
from lfpcodec.video.readers.inputs import RAW_SUFFIXES
from lfpcodec.video.readers.tiff_kind import is_stack
from lfpcodec.video.sequences import IMAGE_SUFFIXES, by_series, is_image, pattern_for, walk

SUFFIX = ".lfp"

_VIDEO_SUFFIXES = {".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".gxf", ".h264", ".hevc", ".ivf", ".m2t", ".m2ts"}
_VIDEO_SUFFIXES |= {".m2v", ".m4v", ".mj2", ".mjpeg", ".mkv", ".mod", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf"}
_VIDEO_SUFFIXES |= {".npy", ".nut", ".ogv", ".qt", ".rm", ".ts", ".vob", ".webm", ".wmv", ".y4m", *RAW_SUFFIXES}
_LONGEST_STEM = 240
"""In bytes, where file systems allow a name 255."""


class Checksum(NamedTuple):
    size: int
    sha256: str


@dataclass(frozen=True)
class Source:
    """A file, a folder of images, or a pattern that names some of a folder's images."""

    path: Path
    name: str
    """Relative to the tree. A folder's ends with a slash."""
    stream: str = ""
    """Relative to the mirror."""
    images: tuple[Path, ...] = ()
    problem: str = ""
    """Why it can't be read at all."""
    unreadable: bool = False

    @property
    def is_named_as_video(self) -> bool:
        return bool(self.images) or _has_suffix(self.path, _VIDEO_SUFFIXES | IMAGE_SUFFIXES)

    def checksum(self) -> Checksum:
        """That of several files is the SHA-256 of a line for each, as `sha256sum` prints them, in order of name."""
        if not self.images:
            return checksum_of(self.path)
        folder, size, digest = self.images[0].parent, 0, hashlib.sha256()
        for name, file in sorted((os.fsencode(file.relative_to(folder).as_posix()), file) for file in self._files()):
            part = checksum_of(file)
            digest.update(b"%s  ./%s\n" % (part.sha256.encode(), name))
            size += part.size
        return Checksum(size, digest.hexdigest())

    def stamp(self) -> int:
        """A number that changes if any of its files is written to."""
        with os_errors_as(InputError, f"read {self.path}"):
            return hash(tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, self._files())))

    def _files(self) -> list[Path]:
        if self.name.endswith("/"):
            images = set(self.images)
            return [path for path in walk(self.path) if path in images or (path.is_file() and not path.is_symlink())]
        return list(self.images or [self.path])


def checksum_of(path: Path) -> Checksum:
    with os_errors_as(InputError, f"read {path}"), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
        return Checksum(file.tell(), digest.hexdigest())


def find_sources(tree: Path, mirror: Path, manifest: Path) -> list[Source]:
    """Everything in the tree but the mirror and the manifest, in order of name."""
    own = {Path(os.path.realpath(path)) for path in (mirror, manifest)}
    found = list(_search(tree, PurePosixPath(), own))
    folders = {_folded(str(folder)) for source in found for folder in PurePosixPath(source.name).parents}
    stems = [_stem(source, tree) for source in found]
    uses = Counter(_folded(stem + SUFFIX) for stem in stems) + Counter(folders)
    return [
        source if source.problem else replace(source, stream=_stream_name(stem, uses[_folded(stem + SUFFIX)] > 1))
        for source, stem in zip(found, stems, strict=True)
    ]


def find_streams(mirror: Path) -> list[str]:
    found = (path for path in walk(mirror) if path.suffix == SUFFIX and path.is_file())
    return [path.relative_to(mirror).as_posix() for path in found]


def _search(folder: Path, name: PurePosixPath, own: set[Path]) -> Iterator[Source]:
    try:
        real, listed = Path(os.path.realpath(folder)), sorted(folder.iterdir())
        paths = [path for path in listed if real / path.name not in own]
        files = {path for path in paths if path.is_file()}
        folders = {path for path in paths if path.is_dir() and not path.is_symlink()}
    except (OSError, RecursionError) as error:
        cause = getattr(error, "strerror", "it lies too deep")
        yield Source(folder, f"{name}/", problem=f"can't read {folder}: {cause}", unreadable=True)
        return
    groups = by_series(path for path in paths if path in files and is_image(path))
    sequences = [images for images in groups.values() if _are_frames(images)]
    below = [source for path in sorted(folders) for source in _search(path, name / path.name, own)]
    has_videos = any(_has_suffix(path, _VIDEO_SUFFIXES) for path in (*files, *(source.path for source in below)))
    has_more = has_videos or any(source.images for source in below) or any(real in path.parents for path in own)
    if len(sequences) == len(groups) == 1 and not has_more:
        yield Source(folder, f"{name}/", images=tuple(sequences[0]))
        return
    rest = set(paths) - folders
    for images in sequences:
        if pattern := pattern_for(images):
            yield Source(pattern, str(name / pattern.name), images=tuple(images))
            rest -= set(images)
    for path in sorted(rest):
        yield Source(path, str(name / path.name), problem="" if path in files else _kind(path))
    yield from below


def _are_frames(images: list[Path]) -> bool:
    """Not if they are stacks, which are videos already, or pictures of several sizes."""
    if len(images) < 2:
        return False
    with suppress(InputError, OSError), images[0].open("rb") as file:
        kind = identify(peek(file, SIGNATURE_SIZE)[0])
        stills = (image for image in islice(read_images(file, kind), 2) if isinstance(image, Still)) if kind else ()
        if is_stack(file) if kind == "TIFF" else len(list(stills)) > 1:
            return False
    return len({sides(path) for path in images if path.suffix.lower() != ".dpx"} - {None}) < 2


def _kind(path: Path) -> str:
    if not path.is_symlink():
        return "a pipe, a socket or a device"
    return f"a link to {path.readlink()}, which is {'a folder' if path.is_dir() else 'no file'}"


def _has_suffix(path: Path, suffixes: set[str]) -> bool:
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def _stem(source: Source, tree: Path) -> str:
    """A folder that would take the manifest's place is renamed."""
    stem = source.name.rstrip("/") if source.name != "./" else Path(os.path.realpath(tree)).name
    return f"_{stem}" if _folded(stem).startswith(f"{MANIFEST}/") else stem


def _stream_name(stem: str, clashes: bool) -> str:
    """A name that is too long, or that some file system would take for another, ends with a hash of itself."""
    folder, slash, name = stem.rpartition("/")
    if not clashes and len(os.fsencode(name)) <= _LONGEST_STEM:
        return stem + SUFFIX
    return f"{folder}{slash}{name[:50]}.{zlib.crc32(os.fsencode(stem)):08x}{SUFFIX}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
