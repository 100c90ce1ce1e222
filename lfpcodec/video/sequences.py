"""Numbered files: a folder of images, or a pattern such as `frame%04d.png`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.files import PathOrFile, check_replaceable, os_errors_as, temporary_beside, writing
from lfpcodec.video.name_order import UnclearOrder, order, series

IMAGE_SUFFIXES = {".bmp", ".dpx", ".exr", ".j2k", ".jp2", ".jpeg", ".jpg", ".pam", ".pbm", ".pgm", ".png", ".pnm"}
IMAGE_SUFFIXES |= {".ppm", ".qoi", ".sgi", ".tga", ".tif", ".tiff", ".webp"}

_NUMBER = re.compile(r"%(?:0?([0-9]{1,2}))?d")


def is_pattern(path: Path) -> bool:
    return bool(_NUMBER.search(path.name)) and path.suffix.lower() in IMAGE_SUFFIXES


def find_images(path: Path) -> list[Path]:
    """The images in a folder, or those that fit a pattern, in numeric order. Numbers may start anywhere, and skip."""
    with os_errors_as(InputError, f"read {path}"):
        is_folder = path.is_dir()
        found = sorted(filter(is_image, path.iterdir()) if is_folder else _matching(path))
    if not found:
        advice = ": a folder is read as one video's frames, so give its videos one at a time" if is_folder else ""
        raise InputError(f"{path} names no images{advice}")
    if len(groups := by_series(found)) > 1:
        first, second, *_ = sorted(f"{name}{files[0].suffix}" for name, files in groups.items())
        advice = _choice(max(groups.values(), key=len)) or "number them all in one way, or give each series a folder"
        raise InputError(f"{path} mixes images named {first} and {second}; {advice}")
    try:
        return [found[index] for index in order([file.stem for file in found])]
    except UnclearOrder as error:
        alike = [file for file in found if file.suffix == found[0].suffix]
        advice = (len(alike) < len(found) and _choice(alike)) or "rename them with one whole number each"
        raise InputError(f"the order of {path} is unclear, as {error}; {advice}") from error


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "." and not file.is_dir()


def by_series(images: Iterable[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for file in images:
        groups.setdefault(series(file.stem), []).append(file)
    return groups


def pattern_for(files: list[Path]) -> Path | None:
    """A pattern that names just these files, if there is one and their order is clear."""
    name = files[0].name
    for digits in re.finditer("[0-9]+", files[0].stem):
        pattern = files[0].with_name(f"{name[: digits.start()]}%d{name[digits.end() :]}")
        with suppress(UnclearOrder):
            if set(_matching(pattern)) == set(files) and order([file.stem for file in files]):
                return pattern
    return None


def walk(folder: Path) -> Iterator[Path]:
    """All that lies in a folder, in order of name, and each subfolder before its contents. No link is entered,
    nor any subfolder that may not be read.
    """
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        if path is not folder:
            yield path
        with os_errors_as(InputError, f"read {path}"):
            if path is folder or (path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK | os.X_OK)):
                waiting += sorted(path.iterdir(), reverse=True)


def other_files(source: Path, images: Iterable[Path]) -> list[str]:
    """The names of all else in a folder of images. A pattern stands for its images alone."""
    with os_errors_as(InputError, f"read {source}"):
        others = set(source.iterdir()).difference(images) if source.is_dir() else ()
        return sorted(f"{file.name}/" if file.is_dir() else file.name for file in others)


def has_default_names(images: Sequence[Path]) -> bool:
    """Whether decoding to a pattern would give these names: they count from 0, and are padded alike."""
    first = images[0].name
    return any(
        all(
            file.name == f"{first[: zero.start()]}{index:0{len(zero[0])}}{first[zero.end() :]}"
            for index, file in enumerate(images)
        )
        for zero in re.finditer("(?<![0-9])0+(?![0-9])", first)
    )


@contextmanager
def create_numbered(
    pattern: Path, overwrite: bool, inputs: Iterable[PathOrFile]
) -> Iterator[Callable[[int, bytes], None]]:
    """Gives a function that stores a file by its number. The files take their names only if the block succeeds."""
    folder = pattern.parent

    def store(number: int, data: bytes) -> None:
        name = _NUMBER.sub(lambda field: str(number).zfill(int(field[1] or 0)), pattern.name, count=1)
        with (staging / name).open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    with writing(pattern), temporary_beside(pattern if folder.is_dir() else folder) as staging:
        if folder.is_dir():
            check_replaceable(_matching(pattern), overwrite, inputs)
        staging.mkdir()
        yield store
        folder.mkdir(exist_ok=True)
        for file in list(staging.iterdir()):
            file.replace(folder / file.name)


def _choice(files: list[Path]) -> str | None:
    pattern = pattern_for(files)
    return f"choose with a pattern such as {pattern}" if pattern else None


def _matching(pattern: Path) -> list[Path]:
    before, _, after = _NUMBER.split(pattern.name, maxsplit=1)
    expression = re.compile(f"{re.escape(before)}[0-9]+{re.escape(after)}")
    return [file for file in pattern.parent.iterdir() if expression.fullmatch(file.name)]
