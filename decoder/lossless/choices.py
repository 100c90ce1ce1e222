"""Where the values that a lossless picture's side information carries come from."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.lossless.binary import Integers
from lfpcodec.coding.lossless.history import Kept
from lfpcodec.coding.lossless.syntax import Box, Motion, PlaneHeader
from lfpcodec.video.samples import Samples


class PictureChoices:
    """Blanks, for a decoder to fill from the stream. The encoder overrides each with a decision."""

    source: Samples | None = None

    def reference(self, kept: Sequence[Kept]) -> tuple[int, bool]:
        """Which picture to refer to, and whether to go on keeping that one."""
        return 0, False

    def flat_value(self, number: int) -> int:
        """A key frame's background."""
        return 0

    def coverage(self, number: int, background: NDArray[Any], known: Integers) -> tuple[Box, Integers | None]:
        """The part of a plane to code, and the levels to code it with, given the last ones."""
        return Box(), None

    def motion(self, luma: PlaneHeader, last: Field) -> Motion:
        return Motion(last)
