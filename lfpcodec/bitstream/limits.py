"""The limit on the size of frame that is decoded. A few valid bytes can describe frames that take gigabytes."""

from lfpcodec.errors import StreamError, whole_number
from lfpcodec.video.geometry import Geometry

MAX_PIXELS = 8192 * 4320
"""The default, which admits 8K video."""


def raising_the_limit(geometry: Geometry) -> str:
    pixels = geometry.width * geometry.height
    return f"decode or verify it with --max-pixels {pixels} (max_pixels={pixels} in Python)"


def check_pixels(name: str, geometry: Geometry, max_pixels: int) -> None:
    if geometry.width * geometry.height > whole_number("max-pixels", max_pixels, 1):
        raise StreamError(
            f"{name} has frames of {geometry.width}x{geometry.height}, over the limit of {max_pixels:,} pixels; "
            f"if you trust it, {raising_the_limit(geometry)}"
        )
