"""What the models look at to predict a sample. Each tap is the difference between two places near it."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import Guide, Kind, list_guides
from lfpcodec.coding.lossless.lanes import LANES
from lfpcodec.coding.lossless.samples import FIXED_INPUTS, UNIT_TAPS
from lfpcodec.coding.lossless.wavefront import REACH

Offset = tuple[int, int]
"""(down, across) from the sample."""
Place = tuple[Guide, int, int]
Tap = tuple[Place, Place]


class Taps(NamedTuple):
    spike: Place
    unit: list[Tap]
    fits: list[Tap]  # predict the sample minus its left neighbour
    subsets: list[list[bool]]  # which of those each fit uses
    windows: list[list[Tap]]  # predict what the first fit leaves
    groups: list[list[Tap]]  # each one's mean magnitude is an input
    network: list[Tap]  # the first few have gates


LEFT: Place = (Guide.CURRENT, 0, -1)
_ZERO: Place = (Guide.ZERO, 0, 0)
_AROUND = sorted(
    ((down, across) for down in range(-REACH, REACH + 1) for across in range(-REACH, REACH + 1)),
    key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, abs(offset[0]), offset),
)
_CODED = [(down, across) for down, across in _AROUND if down <= 0 and across + 2 * down < 0 and across < REACH]
_NOTHING: Tap = (_ZERO, _ZERO)
_ERRORS: list[Tap] = [((Guide.CURRENT, *offset), (Guide.PREDICTION, *offset)) for offset in _CODED]
_ESTIMATES = (Guide.SECOND_FIT, Guide.THIRD_FIT, Guide.FOURTH_FIT, Guide.FIT, Guide.EARLY, Guide.MIDDLE)

# How soon a guide's places are taken: the cost of its centre, and of each unit of squared distance.
_COSTS = {
    Guide.CURRENT: (0.0, 1.0),
    Guide.FIRST: (0.0, 1.3),
    Guide.PREDICTOR: (1.5, 8.0),
    Guide.STILL: (2.5, 8.0),
    Guide.AVERAGE: (0.5, 2.1),
    Guide.SECOND: (0.7, 2.6),
    Guide.OTHER_ERROR: (0.1, 5.0),
    Guide.LUMA_ERROR: (0.2, 6.0),
    Guide.OTHER: (1.5, 2.0),
    Guide.LUMA: (1.6, 2.0),
    Guide.OTHER_FIRST: (2.2, 5.0),
    Guide.LUMA_FIRST: (2.3, 5.0),
}
_PRESENT = {Guide.LUMA_FIRST: Guide.LUMA, Guide.OTHER_FIRST: Guide.OTHER}
_PAST = {Guide.FIRST, Guide.SECOND, Guide.AVERAGE, Guide.STILL, Guide.PREDICTOR, *_PRESENT}
_SUBSETS = (set[Guide](), _PAST, _PAST - {Guide.FIRST, *_PRESENT}, _PAST - {Guide.STILL, Guide.PREDICTOR})
"""The guides that each fit does without: where one kind of motion fails, a fit that ignores it does well."""
_INTRA_SUBSETS = (2, 5, 11)
"""Without references, the other fits use this many taps."""


def _cost(place: Place) -> float:
    """Rows count as a little nearer than columns, as interlaced video needs the rows of its own field."""
    guide, down, across = place
    return _COSTS[guide][0] + _COSTS[guide][1] * (17 * down**2 + 20 * across**2) / 20


def _rank_places(guides: Sequence[Guide]) -> list[Place]:
    places = [(Guide.CURRENT, *offset) for offset in _CODED]
    for guide in (guide for guide in guides if guide in _COSTS):
        places += [(guide, *offset) for offset in _AROUND[guide in _PRESENT.values() :]]
    return sorted(places, key=_cost)


def _centred(place: Place, centre: Guide) -> Tap:
    """A tap that is about zero in a flat picture, whatever its brightness."""
    guide, down, across = place
    if guide in (Guide.LUMA_ERROR, Guide.OTHER_ERROR):
        return place, _ZERO
    if guide in _PRESENT.values():
        return place, (guide, 0, 0)
    return place, (_PRESENT[guide], down, across) if guide in _PRESENT else (centre, 0, 0)


def _chained(places: Sequence[Place]) -> list[Tap]:
    """Each place minus the nearest earlier one. Such taps are little correlated, so their fit converges quickly."""
    earlier, taps = [LEFT], []
    for place in places:
        if _centred(place, Guide.FIT)[1][0] != Guide.FIT:
            taps.append(_centred(place, Guide.FIT))
        elif place != LEFT:
            alike = [other for other in earlier if other[0] == place[0]] or [LEFT]
            taps.append((place, min(alike, key=lambda p: (place[1] - p[1]) ** 2 + (place[2] - p[2]) ** 2)))
            earlier.append(place)
    return taps


def _differences(first: Guide, second: Guide, offsets: Sequence[Offset]) -> list[Tap]:
    return [((first, *offset), (second, *offset)) for offset in offsets]


def _groups(guides: Sequence[Guide], brief: bool) -> list[list[Tap]]:
    """What says how large the error may be, and which estimate has been best nearby."""
    near, around = (_CODED[:4], _AROUND[:5]) if brief else (_CODED[:6], _AROUND[:9])
    groups = [_ERRORS[10:18]] if brief else [_ERRORS[:2], _ERRORS[:6], _ERRORS[10:34]]
    groups += [_differences(Guide.CURRENT, guide, near) for guide in _ESTIMATES[: 1 if brief else None]]
    if Guide.STILL in guides:
        groups.append(_differences(Guide.CURRENT, Guide.STILL, near))
        groups.append([((Guide.FIRST, *offset), (Guide.FIRST, 0, 0)) for offset in _AROUND[1:5]])
    else:
        groups.append([((Guide.CURRENT, *offset), LEFT) for offset in _CODED[1:4]])
    if Guide.SECOND in guides:
        groups.append(_differences(Guide.FIRST, Guide.SECOND, around))
    for guide in (Guide.SPREAD, Guide.LUMA_SPREAD, Guide.OTHER_ERROR):
        if guide in guides:
            groups += [_differences(guide, Guide.ZERO, offsets) for offsets in (around[:1], around[1:])]
    if Guide.SPREAD in guides:
        groups.append(_differences(Guide.SPREAD, Guide.ZERO, _CODED[:10]))
    return groups


@cache
def choose_taps(design: Design, kind: Kind) -> Taps:
    """The nearest places that a design has room for."""
    guides = [guide for guide in list_guides(design, kind) if kind.inter or guide != Guide.FIRST]
    places = _rank_places(guides)
    fits = _chained(places[: design.fit_taps])
    fits += [_NOTHING] * (-(len(fits) + 1) % LANES)
    subsets = [[tap[0][0] not in omitted for tap in fits] for omitted in _SUBSETS]
    if not kind.inter:
        subsets = [[number < count for number in range(len(fits))] for count in (len(fits), *_INTRA_SUBSETS)]
    windows = [[_centred(place, Guide.FIT) for place in places[: window.taps]] for window in design.windows]

    groups = _groups(guides, brief=design.widths[0] < 64)
    spike = (Guide.STILL, 0, 0) if kind.inter else LEFT
    room = design.widths[0] - FIXED_INPUTS - len(groups)
    network = [_centred(place, Guide.PREDICTION) for place in (*((guide, 0, 0) for guide in _ESTIMATES), spike)]
    others = [_centred(place, Guide.PREDICTION) for place in places if place != spike]
    errors = iter(_ERRORS)
    for number, tap in enumerate(others + [_NOTHING] * room):
        network += [tap, *islice(errors, int(number % 3 == 0))]
    return Taps(spike, _ERRORS[:2] + _ERRORS[: UNIT_TAPS - 2], fits, subsets, windows, groups, network[:room])
