"""Where the values that a frame's syntax carries come from."""

from lfpcodec.coding.filters.correction import Terms, Weights
from lfpcodec.coding.frame_header import FrameHeader
from lfpcodec.coding.inter.motion import MotionContext, MotionSyntax
from lfpcodec.coding.inter.references import Reference
from lfpcodec.coding.picture import Plane
from lfpcodec.coding.residual.planes import PlaneContext, Residual


class Choices:
    """Blanks, for a decoder to fill from the stream. The encoder overrides each with a decision."""

    def header(self) -> FrameHeader:
        """The frame's header."""
        return FrameHeader()

    def motion(self, context: MotionContext, references: list[Reference], predicted: Plane) -> MotionSyntax:
        """The frame's motion."""
        return MotionSyntax.empty(context.velocity.shape[:2])

    def weights(self, number: int, terms: Terms, last: Weights, final: bool) -> Weights:
        """The correction of a plane's prediction or, if `final`, of its reconstruction."""
        return last

    def residual(self, number: int, context: PlaneContext) -> Residual:
        """A plane's transform blocks."""
        return Residual.empty(context.prediction.shape)
