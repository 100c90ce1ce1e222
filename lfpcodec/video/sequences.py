"""Numbered files: a folder of images, or a pattern such as `frame%04d.png`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.files import PathOrFile, check_replaceable, os_errors_as, temporary_beside, writing

IMAGE_SUFFIXES = {".bmp", ".dpx", ".exr", ".j2k", ".jp2", ".jpeg", ".jpg", ".pam", ".pbm", ".pgm", ".png", ".pnm"}
IMAGE_SUFFIXES |= {".ppm", ".qoi", ".sgi", ".tga", ".tif", ".tiff", ".webp"}

_NUMBER = re.compile(r"%(?:0?([0-9]{1,2}))?d")


def is_pattern(path: Path) -> bool:
    return bool(_NUMBER.search(path.name)) and path.suffix.lower() in IMAGE_SUFFIXES


def find_images(path: Path) -> list[Path]:
    """The images in a folder, or those that fit a pattern, in numeric order. Numbers may start anywhere, and skip."""
    with os_errors_as(InputError, f"read {path}"):
        if path.is_dir():
            found = [file for file in path.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
        else:
            found = _matching(path)
    if not found:
        advice = ": a folder is read as one video's frames, so give its videos one at a time" if path.is_dir() else ""
        raise InputError(f"{path} names no images{advice}")
    if len(series := {re.sub("[0-9]+", "#", file.name) for file in found}) > 1:
        first, second, *_ = sorted(series)
        raise InputError(f"{path} mixes images named {first} and {second}; choose with a pattern such as frame%d.png")
    return sorted(found, key=lambda file: ([int(digits) for digits in re.findall("[0-9]+", file.name)], file.name))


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


def _matching(pattern: Path) -> list[Path]:
    before, _, after = _NUMBER.split(pattern.name, maxsplit=1)
    expression = re.compile(f"{re.escape(before)}[0-9]+{re.escape(after)}")
    return [file for file in pattern.parent.iterdir() if expression.fullmatch(file.name)]
