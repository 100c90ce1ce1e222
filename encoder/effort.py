"""How hard each preset searches."""

from typing import NamedTuple

from lfpcodec.coding.parameters import Preset


class Effort(NamedTuple):
    """The limits of the encoder's searches. Only the last three change the decoder's work."""

    candidates: int  # merge candidates tried
    references: int  # references searched for new vectors
    polish: int  # rounds of one-step moves of a vector
    intra_modes: int  # intra modes given a full trial
    kinds: int  # other transforms given a full trial
    patience: float  # a block that costs fewer bits than this is not searched further
    neighbours: int  # frames on each side that the temporal filter uses
    refined: int  # the deepest layer that the predictor refines
    corrected: int  # the deepest whose prediction is corrected
    filtered: int  # the deepest that has the loop filter


EFFORTS: dict[Preset, Effort] = {
    "fast": Effort(
        candidates=3,
        references=1,
        polish=0,
        intra_modes=1,
        kinds=0,
        patience=24.0,
        neighbours=0,
        refined=-1,
        corrected=0,
        filtered=1,
    ),
    "medium": Effort(
        candidates=6,
        references=3,
        polish=0,
        intra_modes=2,
        kinds=1,
        patience=10.0,
        neighbours=3,
        refined=2,
        corrected=3,
        filtered=3,
    ),
    "slow": Effort(
        candidates=8,
        references=4,
        polish=2,
        intra_modes=4,
        kinds=3,
        patience=4.0,
        neighbours=4,
        refined=4,
        corrected=4,
        filtered=4,
    ),
}
