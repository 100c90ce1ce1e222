"""One decoded image, and the ways in which reading one fails."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from lfpcodec.errors import InputError
from lfpcodec.video.format import UNSPECIFIED, VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.images.raster import Raster
from lfpcodec.video.pixel_formats import FULL
from lfpcodec.video.samples import Samples

PLANE_ORDER = {1: (0,), 2: (0, 1), 3: (2, 0, 1), 4: (2, 0, 1, 3)}
"""The plane of each channel of grey, grey with alpha, RGB and RGBA."""
RGB_MATRIX = 0

_TURNS = {2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1), 5: (0, 1, 1, 0), 6: (0, 1, -1, 0)}
_TURNS |= {7: (0, -1, -1, 0), 8: (0, -1, 1, 0)}
"""The display matrix of each EXIF orientation."""


class ImageError(InputError):
    """An image can't be read. The message follows the file's name, which the reader adds."""


class Damaged(ImageError):
    """`resume` is where to look for the next image, so as not to take this one's thumbnail for it."""

    def __init__(self, cause: str, resume: int = 1) -> None:
        super().__init__(f"is truncated or damaged: {cause}")
        self.resume = resume


class Truncated(Damaged):
    """The data ends inside the image, which has at least `needed` bytes."""

    def __init__(self, needed: int = 0) -> None:
        super().__init__("it ends inside an image")
        self.needed = needed


@dataclass
class Still:
    planes: Samples
    video: VideoFormat
    extras: list[str] = field(default_factory=list)
    """What the file holds besides `planes` and `video`."""
    notes: list[str] = field(default_factory=list)
    inexact: str | None = None
    raster: Raster | None = None
    """Where the file holds the samples, if it holds them as they are."""
    maximum: int | None = None
    """The largest sample allowed, in formats that state one and not a depth."""
    milliseconds: int | None = None
    """How long an animation shows it."""

    @classmethod
    def of(cls, planes: Samples, geometry: Geometry, raster: Raster | None = None) -> "Still":
        """Grey or RGB, in full range."""
        matrix = RGB_MATRIX if geometry.rgb else UNSPECIFIED
        return cls(planes, VideoFormat(geometry, color_range="full", color_matrix=matrix), raster=raster)

    def orient(self, orientation: int) -> None:
        """Takes an orientation as EXIF numbers them."""
        if orientation in _TURNS:
            a, b, c, d = (entry << 16 for entry in _TURNS[orientation])
            self.video = replace(self.video, display_matrix=(a, b, 0, c, d, 0, 0, 0, 1 << 30))

    def stretch(self, bits: int) -> None:
        """Brings samples of under 8 bits to 8."""
        peak = (1 << bits) - 1
        table = ((np.arange(peak + 1) * 255 + peak // 2) // peak).astype(np.uint8)
        self.planes, self.raster = tuple(table[plane] for plane in self.planes), None
        self.name_stretch(bits)

    def name_stretch(self, bits: int) -> None:
        self.extras.append(f"a depth of {bits} bit{'s' * (bits > 1)}")
        self.notes.append(f"Samples of {bits} bit{'s' * (bits > 1)} are scaled to 8 bits, without loss.")


def geometry_of(width: int, height: int, bits: int, channels: int) -> Geometry:
    """The frames that hold a grey or RGB image. It refuses a size that is over the limit."""
    if not 1 <= channels <= 4:
        raise ImageError(f"has {channels} channels, and a stream holds 1 to 4")
    if not (width and height and bits):
        raise Damaged("its header gives no size")
    geometry = Geometry(width, height, max(bits, 8), (FULL,) * channels, channels > 2)
    if geometry.problem:
        raise ImageError(f"can't be coded: {geometry.problem}")
    return geometry


def need(data: bytes, size: int) -> None:
    if len(data) < size:
        raise Truncated(size)


def listed(names: Iterable[str], most: int = 4) -> str:
    """Such as `a, b, c, d and 5 more`. Characters that a terminal would act on are escaped."""
    names = list(names)
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
