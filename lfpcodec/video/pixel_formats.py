"""FFmpeg's pixel formats by name, and where each keeps its samples."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from lfpcodec.video.geometry import Geometry

FULL = (0, 0)
CHROMA = {"444": FULL, "422": (0, 1), "420": (1, 1), "440": (1, 0), "411": (0, 2), "410": (2, 2)}

_DEPTH = r"(?:(?P<depth>9|1[0-6])(?P<order>le|be)?)?"
_PLANAR = re.compile(rf"(?P<family>gray|gbra?p|yuv[aj]?(?P<chroma>{'|'.join(CHROMA)})p){_DEPTH}")
_SEMI_PLANAR_DEEP = re.compile(r"p(?P<chroma>[024])(?P<depth>1[026])(?P<order>le|be)?")
_SEMI_PLANAR = {"nv12": ("420", "uv"), "nv21": ("420", "vu"), "nv16": ("422", "uv"), "nv24": ("444", "uv")}
_INTERLEAVED = re.compile(
    r"(?P<channels>[a0](?:rgb|bgr)$|(?:rgb|bgr)[a0]$|(?:rgb|bgr)(?=24|48)|(?:rgb|bgr)a(?=64)|ya(?=8|16))"
    r"(?:8|24|(?P<deep>16|48|64)(?P<order>le|be)?)?"
)


class Component(NamedTuple):
    """Where a plane's samples lie in each row of a buffer, counted in samples."""

    buffer: int
    offset: int = 0
    step: int = 1


@dataclass(frozen=True)
class PixelFormat:
    """A layout of samples in memory. `components` follow our plane order: Y, U, V, A or G, B, R, A."""

    bit_depth: int
    subsampling: tuple[tuple[int, int], ...]
    rgb: bool
    components: tuple[Component, ...]
    big_endian: bool = False
    shift: int = 0
    """The number of unused low bits in each sample."""

    def geometry(self, width: int, height: int) -> Geometry:
        return Geometry(width, height, self.bit_depth, self.subsampling, self.rgb)

    @property
    def dtype(self) -> str:
        return "u1" if self.bit_depth == 8 else ">u2" if self.big_endian else "<u2"

    def buffer_shapes(self, width: int, height: int) -> list[tuple[int, int]]:
        """Each buffer's (rows, samples in a row)."""
        shapes: dict[int, tuple[int, int]] = {}
        for part, (rows, columns) in zip(self.components, self.geometry(width, height).shapes, strict=True):
            shapes[part.buffer] = max(shapes.get(part.buffer, (0, 0)), (rows, columns * part.step))
        return list(shapes.values())


def pixel_format(name: str) -> PixelFormat | None:
    """The layout with this name, or None unless it holds whole integer samples of 8 to 16 bits."""
    if match := _PLANAR.fullmatch(name):
        family = match["family"]
        count = 1 if family == "gray" else 4 if "a" in family else 3
        subsampling = _subsampling(match["chroma"] or "444", count)
        components = tuple(Component(buffer) for buffer in range(count))
        return PixelFormat(int(match["depth"] or 8), subsampling, "gbr" in family, components, match["order"] == "be")
    if match := _INTERLEAVED.fullmatch(name):
        channels = match["channels"]
        components = tuple(Component(0, channels.index(c), len(channels)) for c in "ygbra" if c in channels)
        depth = 16 if match["deep"] else 8
        return PixelFormat(depth, (FULL,) * len(components), "g" in channels, components, match["order"] == "be")
    if name in ("yuyv422", "uyvy422", "yvyu422"):
        components = tuple(Component(0, name.index(c), 2 if c == "y" else 4) for c in "yuv")
        return PixelFormat(8, _subsampling("422"), False, components)
    if name in _SEMI_PLANAR:
        chroma, order = _SEMI_PLANAR[name]
        return PixelFormat(8, _subsampling(chroma), False, _semi_planar(order))
    if match := _SEMI_PLANAR_DEEP.fullmatch(name):
        depth, chroma = int(match["depth"]), {"0": "420", "2": "422", "4": "444"}[match["chroma"]]
        return PixelFormat(depth, _subsampling(chroma), False, _semi_planar("uv"), match["order"] == "be", 16 - depth)
    return None


def planar(geometry: Geometry) -> PixelFormat:
    """The layout that stores such frames plane after plane, little-endian."""
    components = tuple(Component(buffer) for buffer in range(len(geometry.subsampling)))
    return PixelFormat(geometry.bit_depth, geometry.subsampling, geometry.rgb, components)


def format_name(geometry: Geometry) -> str | None:
    """The name of the usual layout for such frames, or None if their subsampling has no name."""
    count, depth = len(geometry.subsampling), "" if geometry.bit_depth == 8 else f"{geometry.bit_depth}le"
    if count == 1:
        return f"gray{depth}"
    if geometry.subsampling == (FULL, FULL):
        return {8: "ya8", 16: "ya16le"}.get(geometry.bit_depth)
    alpha = "a" if count == 4 else ""
    if geometry.rgb:
        return f"gbr{alpha}p{depth}"
    names = (chroma for chroma in CHROMA if count > 2 and _subsampling(chroma, count) == geometry.subsampling)
    return next((f"yuv{alpha}{chroma}p{depth}" for chroma in names), None)


def unusual_layout(name: str) -> str | None:
    """The name, if it is of a layout that `format_name` wouldn't give."""
    layout = pixel_format(name)
    return name if layout and layout != pixel_format(format_name(layout.geometry(1, 1)) or "") else None


def describe(geometry: Geometry) -> str:
    """Such as `352x288 yuv420p`."""
    layout = format_name(geometry) or f"{geometry.bit_depth}-bit planes subsampled by {geometry.subsampling}"
    return f"{geometry.width}x{geometry.height} {layout}"


def holds(name: str, geometry: Geometry) -> bool:
    """Whether the named layout holds such frames with no change to any sample."""
    layout = pixel_format(name)
    return layout is not None and layout.geometry(geometry.width, geometry.height) == geometry


def _subsampling(chroma: str, count: int = 3) -> tuple[tuple[int, int], ...]:
    return (FULL, CHROMA[chroma], CHROMA[chroma], FULL)[:count]


def _semi_planar(order: str) -> tuple[Component, ...]:
    return Component(0), Component(1, order.index("u"), 2), Component(1, order.index("v"), 2)
