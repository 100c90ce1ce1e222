"""What only Pillow can tell or decode."""

import struct
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image

from lfpcodec.video.frame import as_frame
from lfpcodec.video.images.still import Damaged, ImageError, Still

_FAILURES = (OSError, ValueError, SyntaxError, EOFError, KeyError, IndexError, TypeError, OverflowError, struct.error)
"""How Pillow's readers meet bad data."""
_SKETCHED = ("PNG", "JPEG", "TIFF", "PPM", "BMP", "WEBP", "QOI", "TGA")


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns Pillow's failures into ours, and keeps its warnings from the user."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError as error:
        raise ImageError("has more pixels than Pillow decodes") from error
    except _FAILURES as error:
        raise Damaged(f"its {what} can't be decoded") from error


def from_pillow(image: Image.Image) -> Still:
    frame = as_frame(np.asarray(image))
    return Still.of(frame.planes, frame.video.geometry)


def sketch(path: Path) -> Hashable:
    """Tells images of different pixel formats apart, by their headers alone. None if Pillow can't open it."""
    with suppress(ImageError), reading("header"), Image.open(path, formats=_SKETCHED) as image:
        coding = image.tile[0][3] if image.tile else None
        if image.format == "TIFF" and isinstance(coding, tuple):
            coding = coding[0]  # the rest holds offsets
        return image.format, image.mode, image.has_transparency_data, repr((coding, getattr(image, "layer", None)))
    return None


def sides(path: Path) -> tuple[int, ...] | None:
    """The shorter side and the longer, since Pillow turns a TIFF by its orientation. None if it can't open it."""
    with suppress(ImageError), reading("header"), Image.open(path, formats=_SKETCHED) as image:
        return tuple(sorted(image.size))
    return None
