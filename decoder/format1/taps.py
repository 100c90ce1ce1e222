"""Format 1's choice of taps."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.features import FIXED_INPUTS, UNIT_TAPS
from lfpcodec.coding.lossless.guides import Guide, Kind, list_guides
from lfpcodec.coding.lossless.places import (
    AROUND,
    CODED,
    ERRORS,
    LEFT,
    NOTHING,
    Place,
    Tap,
    centred,
    choose_fits,
    differences,
    rank_places,
)

_ESTIMATES = (Guide.SECOND_FIT, Guide.THIRD_FIT, Guide.FOURTH_FIT, Guide.FIT, Guide.EARLY, Guide.MIDDLE)


class Taps(NamedTuple):
    spike: Place
    unit: list[Tap]
    fits: list[Tap]  # predict the sample minus its left neighbour
    subsets: list[list[bool]]  # which of those each fit uses
    windows: list[list[Tap]]  # predict what the first fit leaves
    groups: list[list[Tap]]  # each one's mean magnitude is an input
    network: list[Tap]  # the first few have gates


def _groups(guides: Sequence[Guide], brief: bool) -> list[list[Tap]]:
    """What says how large the error may be, and which estimate has been best nearby."""
    near, around = (CODED[:4], AROUND[:5]) if brief else (CODED[:6], AROUND[:9])
    groups = [ERRORS[10:18]] if brief else [ERRORS[:2], ERRORS[:6], ERRORS[10:34]]
    groups += [differences(Guide.CURRENT, guide, near) for guide in _ESTIMATES[: 1 if brief else None]]
    if Guide.STILL in guides:
        groups.append(differences(Guide.CURRENT, Guide.STILL, near))
        groups.append([((Guide.FIRST, *offset), (Guide.FIRST, 0, 0)) for offset in AROUND[1:5]])
    else:
        groups.append([((Guide.CURRENT, *offset), LEFT) for offset in CODED[1:4]])
    if Guide.SECOND in guides:
        groups.append(differences(Guide.FIRST, Guide.SECOND, around))
    for guide in (Guide.SPREAD, Guide.LUMA_SPREAD, Guide.OTHER_ERROR):
        if guide in guides:
            groups += [differences(guide, Guide.ZERO, offsets) for offsets in (around[:1], around[1:])]
    if Guide.SPREAD in guides:
        groups.append(differences(Guide.SPREAD, Guide.ZERO, CODED[:10]))
    return groups


@cache
def choose_taps(design: Design, kind: Kind) -> Taps:
    """The nearest places that a design has room for."""
    guides = [guide for guide in list_guides(design, kind) if kind.inter or guide != Guide.FIRST]
    places = rank_places(guides)
    fits, subsets = choose_fits(places, design.fit_taps, kind.inter)
    windows = [[centred(place, Guide.FIT) for place in places[: window.taps]] for window in design.windows]

    groups = _groups(guides, brief=design.widths[0] < 64)
    spike = (Guide.STILL, 0, 0) if kind.inter else LEFT
    room = design.widths[0] - FIXED_INPUTS - len(groups)
    network = [centred(place, Guide.PREDICTION) for place in (*((guide, 0, 0) for guide in _ESTIMATES), spike)]
    others = [centred(place, Guide.PREDICTION) for place in places if place != spike]
    errors = iter(ERRORS)
    for number, tap in enumerate(others + [NOTHING] * room):
        network += [tap, *islice(errors, int(number % 3 == 0))]
    return Taps(spike, ERRORS[:2] + ERRORS[: UNIT_TAPS - 2], fits, subsets, windows, groups, network[:room])
