"""Which taps each design's fits and network take."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.features import FIXED_INPUTS, UNIT_TAPS
from lfpcodec.coding.lossless.guides import REACH, Guide, Kind, list_guides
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

_ABOVE: Place = (Guide.CURRENT, -1, 0)
_CORNER: Place = (Guide.CURRENT, -1, -1)
_OTHER_FITS = (Guide.SECOND_FIT, Guide.THIRD_FIT, Guide.FOURTH_FIT)


class Taps(NamedTuple):
    spikes: list[tuple[Place, Place, Place]]  # each one's value is a place plus a tap
    unit: list[Tap]
    fits: list[Tap]  # predict the sample minus its left neighbour
    subsets: list[list[bool]]  # which of those each fit uses
    windows: list[list[Tap]]  # predict what the first fit leaves
    groups: list[list[Tap]]  # each one's mean magnitude is an input
    network: list[Tap]  # the first few have gates


@cache
def choose_taps(design: Design, kind: Kind) -> Taps:
    """The nearest places that a design has room for. Extra guides reach the network only through the fits."""
    guides = [guide for guide in list_guides(design, kind) if kind.inter or guide != Guide.FIRST]
    places = [place for place in rank_places(guides) if place[1] < REACH]
    fits, subsets = choose_fits(places, design.fit_taps, kind.inter)
    windows = [[centred(place, Guide.FIT) for place in places[: window.taps]] for window in design.windows]

    if kind.inter:
        spikes = [(place, *NOTHING) for place in ((Guide.STILL, 0, 0), (Guide.FIRST, 0, 0), LEFT, _ABOVE)]
    else:
        spikes = [(LEFT, *NOTHING), (_ABOVE, *NOTHING), ((Guide.CURRENT, -1, 1), *NOTHING), (LEFT, _ABOVE, _CORNER)]
    groups = _full_groups(guides) if design.windows else _brief_groups(guides)
    estimates = (*_OTHER_FITS, Guide.FIT, Guide.EARLY, Guide.MIDDLE) if design.windows else _OTHER_FITS[:2]
    leading = list(dict.fromkeys([*((guide, 0, 0) for guide in estimates), *(spike[0] for spike in spikes)]))
    others = [place for place in places if place not in leading and place[0] not in kind.extras]
    network, errors = [centred(place, Guide.PREDICTION) for place in leading], iter(ERRORS)
    room = design.widths[0] - FIXED_INPUTS - len(groups)
    for number, tap in enumerate([centred(place, Guide.PREDICTION) for place in others] + [NOTHING] * room):
        network += [*islice(errors, int(number < 2 or number % 3 == 0)), tap]
    return Taps(spikes, ERRORS[:2] + ERRORS[: UNIT_TAPS - 2], fits, subsets, windows, groups, network[:room])


def _steps(offsets: Sequence[tuple[int, int]], down: int, across: int) -> list[Tap]:
    """Coded samples minus those a step away: zero where samples repeat."""
    return [((Guide.CURRENT, y, x), (Guide.CURRENT, y + down, x + across)) for y, x in offsets]


def _brief_groups(guides: Sequence[Guide]) -> list[list[Tap]]:
    """What says how large the error may be, and which estimate or spike has been best nearby."""
    near = CODED[:4]
    groups = [ERRORS[10:18], differences(Guide.CURRENT, Guide.SECOND_FIT, near), _steps(CODED[:3], 0, -1)]
    if Guide.STILL in guides:
        groups += [differences(Guide.CURRENT, guide, near) for guide in (Guide.STILL, Guide.FIRST)]
        groups.append([((Guide.FIRST, *offset), (Guide.FIRST, 0, 0)) for offset in AROUND[1:5]])
    else:
        groups.append(_steps(CODED[:3], -1, 0))
    for guide in (Guide.SPREAD, Guide.LUMA_SPREAD, Guide.OTHER_ERROR):
        if guide in guides:
            groups.append(differences(guide, Guide.ZERO, AROUND[:1] + AROUND[:5]))
    return groups


def _full_groups(guides: Sequence[Guide]) -> list[list[Tap]]:
    """The same, in more detail."""
    near, around = CODED[:6], AROUND[:9]
    groups = [ERRORS[:2], ERRORS[:6], ERRORS[10:30], _steps(CODED[:4], 0, -1), _steps(CODED[:4], -1, 0)]
    groups += [differences(Guide.CURRENT, guide, near) for guide in (*_OTHER_FITS, Guide.FIT, Guide.EARLY)]
    if Guide.STILL in guides:
        groups += [differences(Guide.CURRENT, guide, near) for guide in (Guide.STILL, Guide.FIRST)]
        groups.append([((Guide.FIRST, *offset), (Guide.FIRST, 0, 0)) for offset in AROUND[1:5]])
        groups.append(differences(Guide.FIRST, Guide.SECOND, around))
        groups.append(differences(Guide.SPREAD, Guide.ZERO, CODED[:10]))
    for guide in (Guide.SPREAD, Guide.LUMA_SPREAD, Guide.OTHER_ERROR):
        if guide in guides:
            groups += [differences(guide, Guide.ZERO, offsets) for offsets in (around[:1], around[1:])]
    return groups
