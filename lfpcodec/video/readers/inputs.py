"""Opens any source video with the reader that suits it."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import PurePath
from typing import IO

from lfpcodec.errors import InputError, SettingsError
from lfpcodec.files import PathOrFile, name_of, open_input, os_errors_as, path_of, peek
from lfpcodec.video import y4m_header
from lfpcodec.video.format import VideoFormat, parse_rate
from lfpcodec.video.images.signatures import identify
from lfpcodec.video.readers.base import VideoReader
from lfpcodec.video.sequences import find_images, is_pattern

RAW_SUFFIXES = (".yuv", ".raw", ".rgb")
NPY_MAGIC = b"\x93NUMPY"
STREAM_MAGIC = b"\x8cLFP"
"""How lfpcodec's own streams begin."""


def open_video(
    source: PathOrFile,
    *,
    size: tuple[int, int] | None = None,
    pix_fmt: str | None = None,
    fps: Fraction | float | str | None = None,
    salvage: bool = False,
) -> VideoReader:
    """Opens Y4M, raw video, images, arrays or whatever PyAV reads. Iterate over the result for its frames.

    `size` is (width, height), and says that the source is raw, in `pix_fmt` (by default yuv420p). `fps` gives the
    rate of raw video, images and bare streams such as .h264. With `salvage`, damaged frames are left out, and listed
    in the reader's `damage`.
    """
    if pix_fmt and not size:
        raise SettingsError("--pix-fmt describes raw video, so it needs --size")
    if source == "":
        raise InputError("the input's name is empty")
    path = path_of(source)
    if path and not size and (os.path.isdir(path) or (is_pattern(path) and not os.path.exists(path))):  # noqa: PTH110, PTH112
        from lfpcodec.video.readers.images import ImageReader

        return ImageReader(str(path), find_images(path), parse_rate(fps), salvage)
    with ExitStack() as resources:
        file = resources.enter_context(open_input(source))
        raw = size and replace(VideoFormat.of(*size, pix_fmt or "yuv420p", fps), raw_format=pix_fmt or "yuv420p")
        reader = _reader_for(file, raw, parse_rate(fps), salvage, resources)
        if fps is not None and reader.has_own_timing:
            raise SettingsError(f"--fps is for raw video and images, and {reader.name} has its own timing")
        reader.files.append(source)
        reader.resources = resources.pop_all()
    return reader


def _reader_for(
    file: IO[bytes], raw: VideoFormat | None, rate: Fraction | None, salvage: bool, resources: ExitStack
) -> VideoReader:
    name = name_of(file)
    start, file = peek(file, len(y4m_header.MAGIC))
    if not start:
        raise InputError(f"{name} is empty")
    if start == y4m_header.MAGIC:
        from lfpcodec.video.readers.y4m import Y4mReader

        if raw:
            raise SettingsError(f"--size is for raw video, and {name} is Y4M")
        return Y4mReader(file, salvage)
    if raw:
        from lfpcodec.video.readers.raw import RawReader

        return RawReader(file, raw, salvage)
    if start.startswith(STREAM_MAGIC):
        raise InputError(f"{name} is an lfpcodec stream, so decode it first")
    if PurePath(name).suffix.lower() in RAW_SUFFIXES:
        raise InputError(f"{name} is raw video, so give --size WIDTHxHEIGHT, and --pix-fmt unless it is yuv420p")
    if start.startswith(NPY_MAGIC):
        from lfpcodec.video.readers.npy import NpyReader

        return NpyReader(file, rate, salvage)
    if start.startswith(b"PK") and name.lower().endswith(".npz"):
        raise InputError(f"{name} is an archive of arrays, so unzip it and give one of its .npy files")
    if identify(start) == "TIFF":
        from lfpcodec.video.readers.tiff_kind import is_stack
        from lfpcodec.video.readers.tiff_stack import TiffStackReader

        if is_stack(file := _whole_file(file, resources)):
            return TiffStackReader(file, rate, salvage)
    from lfpcodec.video.readers.container import AvReader
    from lfpcodec.video.readers.images import open_image

    image, file = open_image(file, rate, salvage)
    return image or AvReader(file, resources, salvage, rate)


def _whole_file(file: IO[bytes], resources: ExitStack) -> IO[bytes]:
    """A file that can be sought, and begins where this one is."""
    if file.seekable() and not file.tell():
        return file
    with os_errors_as(InputError, f"copy {name_of(file)} to a temporary file"):
        copy = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.raw.name = name_of(file)  # type: ignore[attr-defined]
        shutil.copyfileobj(file, copy)
        copy.seek(0)
    return copy
