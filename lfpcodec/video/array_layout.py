"""How an array lies in a video. The frames hold its elements one after another, row by row, with channels last."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt, prod

from lfpcodec.errors import StreamError
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.geometry import MAX_SIDE, Geometry
from lfpcodec.video.pixel_formats import FULL

ARRAY, TIFF_TAGS = "array layout", "TIFF tags"
"""The names of the documents that describe an array."""
DTYPES = {"|b1": "bool", "|u1": "uint8", "|i1": "int8", "<u2": "uint16", "<i2": "int16"}
DTYPES |= {">u2": "big-endian uint16", ">i2": "big-endian int16"}
MAX_AXES, MAX_ELEMENTS, MAX_CHANNELS = 64, 1 << 60, 4

_MAX_DOCUMENT_BYTES = 1 << 12
_FOLDED_SIDE, _STRIP_PIXELS = 512, 1 << 22
_NARROW = 16
"""The coder takes as long over a row of fewer pixels as over one of 96."""

Shape = tuple[int, ...]


@dataclass(frozen=True)
class ArrayLayout:
    shape: Shape
    """A first axis of 0 is as long as the frames make it."""
    dtype: str
    """One of `DTYPES`."""
    fortran: bool = False
    """Whether the first axis varies fastest, so that the frames hold the transposed array."""
    axes: str | None = None
    """A letter for each axis, as tifffile names them."""

    @property
    def stored_shape(self) -> Shape:
        """The axes from the slowest to the fastest."""
        return self.shape[::-1] if self.fortran else self.shape

    @property
    def bit_depth(self) -> int:
        return 8 * int(self.dtype[2])

    def frame_count(self, geometry: Geometry) -> int:
        return -(-prod(self.shape) // prod(picture_shape(geometry)))

    def cycle(self, geometry: Geometry) -> int:
        """How many frames a step of the slowest axis takes, such as its channels. 1 if that is no whole number."""
        frames, rest = divmod(prod(self.stored_shape[1:]), prod(picture_shape(geometry)))
        return 1 if rest else frames

    def part(self, geometry: Geometry, frames: Sequence[int]) -> ArrayLayout:
        """The array that these frames make: all of it, whole steps of its slowest axis, or else plain pictures."""
        picture, stored = picture_shape(geometry), self.stored_shape
        start, stop, step = frames[0] * prod(picture), (frames[0] + len(frames)) * prod(picture), prod(stored[1:])
        has_gaps = frames[-1] - frames[0] >= len(frames)
        if not has_gaps and frames[-1] + 1 == self.frame_count(geometry):
            stop = prod(stored)  # the last frame may be padded
        if not has_gaps and (start, stop) == (0, prod(stored)):
            return self
        if not stored or start % step or stop % step or (has_gaps and step != prod(picture)):
            return ArrayLayout((len(frames), *picture), self.dtype)
        stored = ((stop - start) // step, *stored[1:])
        return replace(self, shape=stored[::-1] if self.fortran else stored)

    def to_bytes(self) -> bytes:
        entries = {"shape": self.shape, "dtype": self.dtype, "fortran": self.fortran or None, "axes": self.axes}
        stated = {name: value for name, value in entries.items() if value is not None}
        return json.dumps(stated, separators=(",", ":")).encode()


def picture_shape(geometry: Geometry) -> Shape:
    """[rows, columns], and then channels if there are several."""
    channels = len(geometry.subsampling)
    return (geometry.height, geometry.width, channels)[: 3 if channels > 1 else 2]


def layout_of(video: VideoFormat) -> ArrayLayout | None:
    """What a video says of its array, checked. None if it is no array."""
    data = dict(video.documents).get(ARRAY)
    if data is None:
        return None
    layout, geometry = _parse(data) if len(data) <= _MAX_DOCUMENT_BYTES else None, video.geometry
    channels = len(geometry.subsampling)
    is_plain = video.display_matrix is None and video.color_range != "limited"
    if not (layout and is_plain and geometry == _geometry(geometry.height, geometry.width, channels, layout.bit_depth)):
        raise StreamError("the stream's array layout is invalid, or from a later lfpcodec")
    return layout


def layout_for(video: VideoFormat, frames: Sequence[int]) -> ArrayLayout:
    """The array that these frames of any video make."""
    return (layout_of(video) or plain_layout(video.geometry)).part(video.geometry, frames)


def gives_layout(kept: VideoFormat, source: VideoFormat) -> bool:
    """Whether all the frames of `kept` make the array that `source` states, however each of them spells it."""
    wanted = layout_of(source)
    if wanted is None or 0 in wanted.shape or kept.display_matrix or kept.color_range == "limited":
        return False
    found = layout_for(kept, range(wanted.frame_count(source.geometry)))
    return wanted in (found, replace(found, axes=None))


def plain_layout(geometry: Geometry) -> ArrayLayout:
    """That of a video which states none."""
    return ArrayLayout((0, *picture_shape(geometry)), "|u1" if geometry.bit_depth == 8 else "<u2")


def as_pictures(video: VideoFormat) -> VideoFormat:
    """The format of any selection of a video's frames. It keeps an array's type, but can't vouch for its axes."""
    if (layout := layout_of(video)) is None:
        return video
    pictures = ArrayLayout((0, *picture_shape(video.geometry)), layout.dtype)
    others = (document for document in video.documents if document[0] not in (ARRAY, TIFF_TAGS))
    return replace(video, documents=((ARRAY, pictures.to_bytes()), *others))


def has_channels(stored: Shape) -> bool:
    """A guess at whether the last axis is colour. A wrong one costs bytes, and changes no element."""
    return len(stored) >= 3 and stored[-1] <= MAX_CHANNELS and (len(stored) > 3 or stored[-2] > MAX_CHANNELS)


def array_format(layout: ArrayLayout, colour: bool, picture: tuple[int, int] | None = None) -> VideoFormat:
    """A video for the array. Unless `picture` gives the rows and columns, they are its last axes before any colour."""
    *sides, channels = layout.stored_shape if colour else (*layout.stored_shape, 1)
    rows, columns = picture or (1, 1, *sides)[-2:]
    pixels = prod(sides)
    is_table = rows > MAX_SIDE or (rows * columns == pixels and (picture is not None or len(sides) < 3))
    is_narrow = is_table and columns < _NARROW and rows >= _NARROW * _NARROW
    if pixels and (columns > MAX_SIDE or is_narrow or (is_table and columns == pixels)):
        unit = columns if is_narrow else 1
        columns = -(-min(isqrt(pixels - 1) + 1, _FOLDED_SIDE) // unit) * unit
        rows = _even_share(-(-pixels // columns), _FOLDED_SIDE)
    elif pixels and rows > MAX_SIDE:
        rows = _even_share(rows, min(_STRIP_PIXELS // columns, MAX_SIDE))
    return VideoFormat(_geometry(rows, columns, channels, layout.bit_depth), documents=((ARRAY, layout.to_bytes()),))


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))


def _geometry(rows: int, columns: int, channels: int, bit_depth: int) -> Geometry:
    return Geometry(columns, rows, bit_depth, (FULL,) * channels, rgb=channels > 2)


@lru_cache(16)
def _parse(data: bytes) -> ArrayLayout | None:
    try:
        layout = ArrayLayout(**json.loads(data))
    except (ValueError, TypeError, RecursionError):
        return None
    shape: object = layout.shape
    if not (isinstance(shape, list) and len(shape) <= MAX_AXES and all(type(side) is int for side in shape)):
        return None
    valid = (
        all(side >= (axis > 0 or layout.fortran is not False) for axis, side in enumerate(shape))
        and prod(side or 1 for side in shape) <= MAX_ELEMENTS
        and isinstance(layout.dtype, str)
        and layout.dtype in DTYPES
        and isinstance(layout.fortran, bool)
        and (layout.axes is None or (isinstance(layout.axes, str) and are_axes(layout.axes, tuple(shape))))
    )
    return replace(layout, shape=tuple(shape)) if valid else None


def are_axes(letters: str, shape: Shape) -> bool:
    return bool(re.fullmatch(f"[A-Za-z]{{{len(shape)}}}", letters))
