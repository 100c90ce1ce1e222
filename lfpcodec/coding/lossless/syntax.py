"""A frame's side information, written once for both directions."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.lossless.binary import Coder, Integers, code_numbers, new_counts
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.lossless.motion import CONTEXTS, code_field
from lfpcodec.errors import StreamError
from lfpcodec.video.geometry import Geometry

_ALL_LEVELS, _MORE_LEVELS, _NEW_LEVELS = range(3)


class Box(NamedTuple):
    """The part of a plane that is coded. The rest repeats the reference, or is flat in a key frame."""

    top: int = 0
    left: int = 0
    height: int = 0
    width: int = 0

    @classmethod
    def around(cls, wanted: NDArray[np.bool_]) -> "Box":
        rows, columns = np.flatnonzero(wanted.any(axis=1)).tolist(), np.flatnonzero(wanted.any(axis=0)).tolist()
        return cls(rows[0], columns[0], rows[-1] + 1 - rows[0], columns[-1] + 1 - columns[0]) if rows else cls()

    def within(self, other: "Box") -> "Box":
        """The part that lies in `other`, from that one's corner."""
        top, left = max(self.top - other.top, 0), max(self.left - other.left, 0)
        bottom = min(self.top + self.height - other.top, other.height)
        right = min(self.left + self.width - other.left, other.width)
        return Box(top, left, bottom - top, right - left) if bottom > top and right > left else Box()

    def union(self, other: "Box") -> "Box":
        if not (self.height and other.height):
            return self if self.height else other
        top, left = min(self.top, other.top), min(self.left, other.left)
        bottom = max(box.top + box.height for box in (self, other))
        return Box(top, left, bottom - top, max(box.left + box.width for box in (self, other)) - left)

    def extend(self, plane: NDArray[Any]) -> NDArray[Any]:
        """The plane with the box's edges repeated over all that is outside it."""
        below, beside = plane.shape[0] - self.top - self.height, plane.shape[1] - self.left - self.width
        if self.height == 0 or self[2:] == plane.shape:
            return plane
        return np.pad(self.of(plane), ((self.top, below), (self.left, beside)), "edge")

    def of(self, plane: NDArray[Any]) -> NDArray[Any]:
        return plane[..., self.top : self.top + self.height, self.left : self.left + self.width]


class Motion(NamedTuple):
    """A vector for every `size` of the usual cells, along each axis. Larger cells also overlap further."""

    field: Field
    size: int = 1


class PlaneHeader(NamedTuple):
    background: NDArray[Any]  # the samples outside the box
    box: Box
    active: Box  # around all the segment's boxes so far; what lies outside is bars, which predict nothing
    scale: Scale


def most_side_bytes(geometry: Geometry) -> int:
    """A bound on one frame's side information, in two fields or whole."""
    cells = (geometry.height // CELL + 2) * (geometry.width // CELL + 1)
    return 4096 + 40 * cells + 32 * len(geometry.shapes) * geometry.peak


class Syntax:
    """Each method takes the value to write and returns the value coded, which is valid. A reader ignores its own.

    The chances of the values adapt through a segment.
    """

    def __init__(self, geometry: Geometry, max_error: int) -> None:
        self._geometry, self._full_scale = geometry, Scale(geometry.bit_depth, max_error)
        self._counts: dict[str, Integers] = {}
        self._lengths: dict[Hashable, Integers] = {}
        self._scales = [self._full_scale] * len(geometry.shapes)
        self.levels = [np.zeros(0, np.int32)] * len(geometry.shapes)
        """The last levels that each plane was given."""
        self.field: Field = np.zeros((-(-geometry.height // CELL), -(-geometry.width // CELL), 2), np.int32)
        """The last frame's motion."""

    def number(self, coder: Coder, name: str, value: int, most: int) -> int:
        return min(int(self.numbers(coder, name, [value])[0]), most)

    def flat_value(self, coder: Coder, value: int) -> int:
        return self.number(coder, "flat", value, self._geometry.peak)

    def box(self, coder: Coder, plane: int, box: Box) -> Box:
        if not self.numbers(coder, "changed", [box.height > 0])[0]:
            return Box()
        rows, columns = self._geometry.shapes[plane]
        margins = [box.top, box.left, rows - box.top - box.height, columns - box.left - box.width]
        top, left, bottom, right = self.numbers(coder, "margins", margins, 4).tolist()
        if top + bottom >= rows or left + right >= columns:
            raise StreamError("its coded area lies outside the frame")
        return Box(top, left, rows - top - bottom, columns - left - right)

    def scale(self, coder: Coder, plane: int, levels: Integers | None) -> Scale:
        known = self.levels[plane]
        mode = _ALL_LEVELS if levels is None else _MORE_LEVELS if np.isin(known, levels).all() else _NEW_LEVELS
        if (mode := self.numbers(coder, "level mode", [mode])[0]) == _ALL_LEVELS:
            return self._full_scale
        kept = known if mode == _MORE_LEVELS else known[:0]
        added = np.setdiff1d(kept if levels is None else levels, kept)
        gaps = np.resize(np.diff(added, prepend=-1) - 1, self.numbers(coder, "level count", [len(added)])[0])
        coded = np.cumsum(self.numbers(coder, "level gaps", gaps) + 1, dtype=np.int64) - 1
        if len(coded) + len(kept) == 0 or coded.max(initial=0) > self._geometry.peak:
            raise StreamError("its table of levels is invalid")
        if len(coded):
            self.levels[plane] = np.union1d(kept, coded).astype(np.int32)
            self._scales[plane] = Scale(self._geometry.bit_depth, self._full_scale.max_error, self.levels[plane])
        return self._scales[plane]

    def motion(self, coder: Coder, field: Field) -> Field:
        last, self.field = self.field, field.copy()
        code_field(coder, self._counts.setdefault("motion", new_counts(CONTEXTS)), self.field, last)
        return self.field

    def sized_motion(self, coder: Coder, motion: Motion) -> Motion:
        size = 1 + self.number(coder, "coarse", motion.size - 1, 1)
        if size == 1:
            return Motion(self.motion(coder, motion.field))
        last = self.field[::size, ::size].copy()
        field = motion.field.copy() if motion.size == size else last.copy()
        code_field(coder, self._counts.setdefault("coarse motion", new_counts(CONTEXTS)), field, last)
        self.field = field.repeat(size, axis=0).repeat(size, axis=1)[: len(self.field), : self.field.shape[1]].copy()
        return Motion(field, size)

    def lengths(self, coder: Coder, tile: Hashable, stored_bytes: int, lengths: list[int]) -> list[int]:
        """The bytes in each of a tile's lanes, as changes to its last ones. A stored tile has one length."""
        if stored_bytes == 0 or self.number(coder, "stored", len(lengths) == 1, 1):
            return [stored_bytes]
        last = self._lengths.get(tile, 0)
        changes = np.subtract(lengths, last)
        sizes = self.numbers(coder, "length changes", np.abs(changes))
        falls = np.zeros(len(sizes), np.bool_)
        falls[sizes > 0] = self.numbers(coder, "length falls", (changes < 0)[sizes > 0])
        coded = self._lengths[tile] = last + np.where(falls, -sizes, sizes)
        if coded.min() < 0 or coded.sum() > stored_bytes:
            raise StreamError("a tile's length is impossible")
        return [*map(int, coded)]

    def numbers(self, coder: Coder, name: str, values: Any, contexts: int = 1) -> Integers:
        numbers = np.array(values, np.int32)
        code_numbers(coder, self._counts.setdefault(name, new_counts(contexts)), numbers)
        return numbers
