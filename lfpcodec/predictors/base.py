"""The interface of a frame predictor. Built-in predictors and plugins implement the same two classes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from collections.abc import Sequence

    from lfpcodec.coding.inter.compensation import Compensated
    from lfpcodec.coding.parameters import Preset
    from lfpcodec.coding.picture import Errors, Picture
    from lfpcodec.inference.model import Model
    from lfpcodec.video.geometry import Geometry


class PredictorState(ABC):
    """A predictor at work on one segment. Encoder and decoder make the same calls, and must get the same answers.

    Indices count frames in display order from the segment's key frame, which is 0. The key frame is observed
    first; each other frame is predicted, coded and then observed. Pictures are shared, so never change one.
    """

    @abstractmethod
    def observe(self, index: int, picture: Picture) -> None:
        """Takes a decoded frame."""

    @abstractmethod
    def predict(self, index: int) -> Picture:
        """Predicts a frame from those observed so far. It is called once a frame, and may change the state."""

    def refine(self, compensated: Compensated) -> Sequence[Picture]:
        """Improves the frame's motion-compensated prediction. Only called if the predictor `uses_motion`.

        The first picture replaces it. The encoder may mix in up to four more.
        """
        return ()

    def expect_errors(self) -> Sequence[Errors]:
        """Guesses how wrong each plane's final prediction is, if it can. The residual then takes fewer bits.

        It is called after `predict` and any `refine`, for each frame that has transmitted motion.
        """
        return ()


class Predictor(ABC):
    """A way to predict frames, with its model if it has one."""

    two_sided: ClassVar[bool] = False
    """Whether it can use later frames. If not, frames are coded in display order."""

    uses_motion: ClassVar[bool] = False
    """Whether its state's `refine` is called once a frame's transmitted motion is known."""

    portable: ClassVar[bool] = False
    """Set this if it computes only in integers or exact arithmetic, so that every platform gets the same pictures."""

    summary: ClassVar[str] = ""
    """One line for `lfpcodec predictors`."""

    def __init__(self, name: str, model: Model | None = None) -> None:
        self.name = name
        self.model = model

    @abstractmethod
    def start(self, geometry: Geometry, preset: Preset = "slow", threads: int = 1) -> PredictorState:
        """Begins a segment. `preset` may choose a lighter form; `threads` must not change any result."""
