"""Guides: the pictures, at the size of the plane being coded, that say something about its samples."""

from enum import IntEnum, auto
from typing import NamedTuple

from lfpcodec.coding.lossless import wavefront
from lfpcodec.coding.lossless.design import Design


class Guide(IntEnum):
    """Those up to FIRST are numbered as their layers in the ring."""

    CURRENT = wavefront.CURRENT  # the plane itself, as far as it is coded
    PREDICTION = wavefront.PREDICTION  # the mean of the windows' predictions
    FIT = wavefront.FIT  # the predictions of the band's fits
    SECOND_FIT = auto()
    THIRD_FIT = auto()
    FOURTH_FIT = auto()
    EARLY = wavefront.EARLY  # the first window's prediction from a third of its taps
    MIDDLE = wavefront.MIDDLE  # from two thirds
    ZERO = wavefront.ZERO
    SOURCE = wavefront.SOURCE  # only the encoder has it, and no tap looks at it
    FIRST = wavefront.FIRST  # the last frame, moved; flat in a key frame
    STILL = auto()  # the last frame, unmoved
    PREDICTOR = auto()  # the predictor's picture
    AVERAGE = auto()  # a running mean of past frames, moved
    SPREAD = auto()  # a running mean of past errors' sizes, moved
    SECOND = auto()  # the last frame but one, moved
    LUMA = auto()  # this frame's first plane
    LUMA_FIRST = auto()
    LUMA_ERROR = auto()  # its samples minus their predictions
    LUMA_SPREAD = auto()  # the size of those errors
    OTHER = auto()  # the plane just coded, unless that is the first
    OTHER_FIRST = auto()
    OTHER_ERROR = auto()


HISTORY = (Guide.AVERAGE, Guide.SPREAD, Guide.SECOND)
"""The guides that are handed from frame to frame along the motion, most useful first."""


class Kind(NamedTuple):
    """Each kind of plane has its own taps and trained network. A fourth plane is of the third one's kind."""

    inter: bool
    plane: int

    @property
    def name(self) -> str:
        return f"{'inter' if self.inter else 'intra'}{self.plane}"


KINDS = tuple(Kind(inter, plane) for inter in (False, True) for plane in range(3))


def list_guides(design: Design, kind: Kind) -> list[Guide]:
    """The guides that are loaded for a kind of plane, in the order of their layers."""
    guides = [Guide.SOURCE, Guide.FIRST]
    if kind.inter:
        guides += [Guide.STILL, Guide.PREDICTOR, *HISTORY[: design.history]]
    if kind.plane > 0:
        guides += [Guide.LUMA, Guide.LUMA_ERROR, Guide.LUMA_SPREAD, *[Guide.LUMA_FIRST] * kind.inter]
    if kind.plane > 1:
        guides += [Guide.OTHER, Guide.OTHER_ERROR, *[Guide.OTHER_FIRST] * kind.inter]
    return guides
