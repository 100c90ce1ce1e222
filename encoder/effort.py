"""How hard each preset searches."""

from typing import NamedTuple

from lfpcodec.coding.parameters import Preset


class Effort(NamedTuple):
    """The limits of the encoder's searches. Those from `history` to `filtered` also change the decoder's work.

    No preset changes those with defaults, which are there to measure what a tool saves.
    """

    candidates: int  # merge candidates tried
    references: int  # references searched for new vectors
    shifts: int  # one-step moves of the best candidate
    polish: int  # rounds of one-step moves of a vector
    smallest_motion: int  # the level of the smallest motion block tried
    hasty: bool  # whether estimates, rather than trials, split the transform blocks of inter frames
    toll: float  # bits added to each coefficient up to a block's last: long blocks are slow, and dearer than they seem
    intra_modes: int  # intra modes given a full trial
    kinds: int  # other transforms given a full trial
    patience: float  # a block that costs fewer bits than this is not searched further
    rehearse: bool  # whether a key frame is searched once beforehand, to learn what its symbols cost
    neighbours: int  # frames on each side that the temporal filter uses
    history: int  # frames that the predictor refines a prediction from
    between: tuple[int, ...]  # the same for B-frames, from layer 1 up
    corrected: int  # the deepest layer whose prediction is corrected
    filtered: int  # the deepest that has the loop filter
    smallest_transform: int = 0  # the level of the smallest transform block tried
    intra: bool = True  # whether inter frames may have intra blocks
    shares: bool = True  # whether blocks may take a share of the predictor's picture
    offsets: bool = True  # whether the look-ahead moves QPs by how much other frames depend on them


EFFORTS: dict[Preset, Effort] = {
    "fast": Effort(
        candidates=3,
        references=1,
        shifts=0,
        polish=0,
        smallest_motion=1,
        hasty=True,
        toll=0.2,
        intra_modes=1,
        kinds=0,
        patience=24.0,
        rehearse=False,
        neighbours=0,
        history=0,
        between=(0, 0, 0, 0),
        corrected=0,
        filtered=0,
    ),
    "medium": Effort(
        candidates=6,
        references=3,
        shifts=12,
        polish=0,
        smallest_motion=0,
        hasty=False,
        toll=0.1,
        intra_modes=2,
        kinds=1,
        patience=10.0,
        rehearse=True,
        neighbours=3,
        history=5,
        between=(3, 3, 0, 0),
        corrected=3,
        filtered=3,
    ),
    "slow": Effort(
        candidates=8,
        references=4,
        shifts=12,
        polish=2,
        smallest_motion=0,
        hasty=False,
        toll=0.1,
        intra_modes=4,
        kinds=3,
        patience=4.0,
        rehearse=True,
        neighbours=4,
        history=11,
        between=(4, 4, 6, 6),
        corrected=4,
        filtered=4,
    ),
}
