"""A frame's samples, as files and programs give them."""

from typing import Any

from numpy.typing import NDArray

Samples = tuple[NDArray[Any], ...]
"""A frame's planes at the video's own depth: uint8 at 8 bits, and uint16 above."""
