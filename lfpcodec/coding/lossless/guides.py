"""Guides: the pictures, at the size of the plane being coded, that say something about its samples."""

from enum import IntEnum, auto
from typing import NamedTuple

from lfpcodec.coding.lossless.design import Design


class Guide(IntEnum):
    """Those up to FIRST are numbered as their layers in a ring. Those before ZERO are written as samples are coded."""

    CURRENT = 0  # the plane itself, as far as it is coded
    PREDICTION = auto()  # the mean of the windows' predictions, or without windows the first fit's
    FIT = auto()  # the predictions of the fits over the whole area
    SECOND_FIT = auto()
    THIRD_FIT = auto()
    FOURTH_FIT = auto()
    EARLY = auto()  # the first window's prediction from a third of its taps
    MIDDLE = auto()  # from two thirds
    ZERO = auto()
    SOURCE = auto()  # only the encoder has it, and no tap looks at it
    FIRST = auto()  # the reference, moved; flat in a key frame
    STILL = auto()  # the reference, unmoved
    PREDICTOR = auto()  # the predictor's picture
    FIELD = auto()  # the field before this one, moved half as far
    AVERAGE = auto()  # a running mean of past frames, moved
    SPREAD = auto()  # a running mean of past errors' sizes, moved
    SECOND = auto()  # the reference's own reference, moved
    LUMA = auto()  # this frame's first plane
    LUMA_FIRST = auto()
    LUMA_ERROR = auto()  # its samples minus their predictions
    LUMA_SPREAD = auto()  # the size of those errors
    OTHER = auto()  # the plane just coded, unless that is the first
    OTHER_FIRST = auto()
    OTHER_ERROR = auto()


CURRENT, PREDICTION, FIT, _, _, _, EARLY, MIDDLE, ZERO, SOURCE, FIRST = range(Guide.FIRST + 1)
"""The same numbers, for kernels."""

REACH = 4
"""No tap lies further than this from its sample, along either axis."""

HISTORY = (Guide.AVERAGE, Guide.SPREAD, Guide.SECOND)
"""The guides that are handed from frame to frame along the motion, most useful first."""


class Kind(NamedTuple):
    """Each kind of plane has its own taps and trained network. A fourth plane is of the third one's kind."""

    inter: bool
    plane: int
    extras: tuple[Guide, ...] = ()  # PREDICTOR and FIELD, if it has them

    @property
    def name(self) -> str:
        return f"{'inter' if self.inter else 'intra'}{self.plane}"


KINDS = tuple(Kind(inter, plane) for inter in (False, True) for plane in range(3))


def list_guides(design: Design, kind: Kind) -> list[Guide]:
    """The guides that are loaded for a kind of plane, in the order of their layers."""
    guides = [Guide.SOURCE, Guide.FIRST]
    if kind.inter:
        guides += [Guide.STILL, *kind.extras, *HISTORY[: design.history]]
    if kind.plane > 0:
        guides += [Guide.LUMA, Guide.LUMA_ERROR, Guide.LUMA_SPREAD, *[Guide.LUMA_FIRST] * kind.inter]
    if kind.plane > 1:
        guides += [Guide.OTHER, Guide.OTHER_ERROR, *[Guide.OTHER_FIRST] * kind.inter]
    return guides
