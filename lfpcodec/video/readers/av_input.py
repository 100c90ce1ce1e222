"""Opens a file with PyAV, in the same way whichever version that is."""

from collections.abc import Callable
from fractions import Fraction
from typing import IO, Any, NoReturn

import av
from av.container import InputContainer

from lfpcodec.video.geometry import MAX_SIDE

_LENIENT: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
"""Tags needn't be UTF-8. Only PyAV 18 has to be told."""


def open_container(file: IO[bytes], on_reference: Callable[..., NoReturn]) -> InputContainer:
    """Opens the file alone. A playlist may not reach other files or the network."""
    options = {"protocol_whitelist": "none", "max_pixels": str((MAX_SIDE + 128) ** 2)}
    return av.open(file, "r", options=options, io_open=on_reference, **_LENIENT)


def fraction(ratio: Any) -> Fraction | None:
    """A ratio from PyAV, or None if it is unset."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio and ratio.denominator else None
