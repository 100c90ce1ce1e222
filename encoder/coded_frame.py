"""What the encoder knows about a frame that it has coded."""

from dataclasses import dataclass

from lfpcodec.video.samples import Samples


@dataclass(frozen=True)
class CodedFrame:
    """One coded frame. `index` is in display order, and `kind` is I, P or B."""

    index: int
    kind: str
    qp: int
    payload: bytes
    source: Samples
    reconstruction: Samples
    bits: dict[str, float]
    """How many went on headers, motion and residual."""
    prediction: Samples | None
    """The predictor's picture, unless this is a key frame."""
    layer: int = 0
    """Its depth in the hierarchy of lossy frames."""

    @property
    def key(self) -> bool:
        """Whether the frame begins a segment."""
        return self.kind == "I"


def frame_kind(index: int, newest: int) -> str:
    return "I" if index == 0 else "B" if index < newest else "P"
