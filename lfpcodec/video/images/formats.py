"""Tells an image's format by its first bytes, and reads the images of a file."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from lfpcodec.files import read_up_to
from lfpcodec.video.images import dpx, jpeg, netpbm, others, png, tiff, webp
from lfpcodec.video.images.signatures import SIGNATURE_SIZE, SIGNATURES, identify
from lfpcodec.video.images.still import Damaged, ImageError, Still, Truncated
from lfpcodec.video.images.tiff_pages import pages

MAX_IMAGE_BYTES = 1 << 32
TRAILING = "bytes after the image"

_FILLER = b"\0\r\n\t "
_FIRST_READ = 1 << 12


class _Format(NamedTuple):
    measure: Callable[[bytes, bool], int]
    """The size of the image that the data begins with. It is told whether the file ends with the data."""
    read: Callable[[bytes], Still | Iterable[Still]]


_FORMATS = {
    "PNG": _Format(png.measure, png.read),
    "JPEG": _Format(jpeg.measure, jpeg.read),
    "DPX": _Format(dpx.measure, dpx.read),
    "Netpbm": _Format(netpbm.measure, netpbm.read),
    "WebP": _Format(webp.measure, webp.read),
    "BMP": _Format(others.measure_bmp, partial(others.read, "BMP", "bmp")),
    "JPEG 2000": _Format(others.measure, others.read_jpeg_2000),
    "QOI": _Format(others.measure, others.read_qoi),
    "SGI": _Format(others.measure, others.read_sgi),
    "TGA": _Format(others.measure, others.read_tga),
    "EXR": _Format(others.measure, partial(others.read, "EXR", "exr")),
    "PFM": _Format(others.measure, partial(others.read, "PFM", "pfm")),
}


def read_images(file: IO[bytes], kind: str, whole: bool = False) -> Iterator[Still | Damaged]:
    """A file's pages, or the images that follow each other in it, with an error in the place of each damaged one.

    What follows an image joins its `extras` once the next is asked for. `whole` reads the file in one go.
    """
    return _pages(file) if kind == "TIFF" else _ImageStream(file, kind, whole).images()


def read_image(data: bytes, name: str = "") -> Still:
    """The one image in a file. Its name matters only to TGA, which has no signature."""
    kind = identify(data[:SIGNATURE_SIZE], name)
    if kind is None:
        raise Damaged("it doesn't begin as a still image does" if data else "it is empty")
    images = read_images(io.BytesIO(data), kind, whole=True)
    first, second = next(images), next(images, None)
    for image in (first, second):
        if isinstance(image, Damaged):
            raise image
    if second:
        raise ImageError("holds several pictures, so it can't be one image of a sequence; give it alone")
    assert isinstance(first, Still)
    return first


def _pages(file: IO[bytes]) -> Iterator[Still | Damaged]:
    if not file.seekable() or file.tell():
        file = io.BytesIO(_read(file, MAX_IMAGE_BYTES))
    try:
        for page in pages(file):
            try:
                yield tiff.read(page)
            except Damaged as damage:
                yield damage
    except Damaged as damage:
        yield damage


def _read(file: IO[bytes], size: int) -> bytes:
    return file.read(size) if isinstance(file, io.BytesIO) else bytes(read_up_to(file, size))


class _ImageStream:
    """Images joined end to end, as in Motion JPEG or FFmpeg's image2pipe. Little is read ahead."""

    def __init__(self, file: IO[bytes], kind: str, whole: bool) -> None:
        self._file, self._format, self._signature = file, _FORMATS[kind], SIGNATURES.get(kind)
        self._data, self._ended = b"", False
        self._fill(MAX_IMAGE_BYTES if whole else _FIRST_READ)

    def images(self) -> Iterator[Still | Damaged]:
        count = 0
        while self._data:
            count, size = count + 1, 0
            try:
                size = self._measure()
                found = self._format.read(self._data[:size])
                for still in [found] if isinstance(found, Still) else found:
                    yield still
            except Damaged as damage:
                yield damage
                if isinstance(damage, Truncated) and not size:
                    return
                self._data = self._data[size or damage.resume :]
                self._skip_to_image()
                continue
            self._data = self._data[size:]
            if self._skip_filler():
                still.extras.append(TRAILING)
            if jpeg.OTHER_PICTURES in still.extras and count == 1:
                return
            if self._data and not (self._signature and self._signature.match(self._data)):
                if count == 1:
                    still.extras.append(TRAILING)
                    return
                yield Damaged("something else follows an image")
                self._skip_to_image()

    def _fill(self, size: int) -> None:
        if (missing := size - len(self._data)) > 0 and not self._ended:
            more = _read(self._file, missing)
            self._data, self._ended = self._data + more, len(more) < missing

    def _measure(self) -> int:
        while True:
            try:
                return self._format.measure(self._data, self._ended)
            except Truncated as short:
                if self._ended:
                    raise
                # Reading ahead saves measuring again, but delays a live source.
                ahead = len(self._data) // (1 if self._file.seekable() else 8)
                if (size := max(short.needed, len(self._data) + ahead + 1)) > MAX_IMAGE_BYTES:
                    raise Damaged("an image has no end") from short
                self._fill(size)

    def _skip_filler(self) -> bool:
        skipped = False
        while True:
            self._fill(SIGNATURE_SIZE)
            if len(rest := self._data.lstrip(_FILLER)) == len(self._data):
                return skipped
            self._data, skipped = rest, True

    def _skip_to_image(self) -> None:
        while not (match := self._signature and self._signature.search(self._data)) and not self._ended:
            self._data = self._data[-SIGNATURE_SIZE:]
            self._fill(1 << 16)
        self._data = self._data[match.start() :] if match else b""
