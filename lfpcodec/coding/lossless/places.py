"""What the models look at to predict a sample. Each tap is the difference between two places near it."""

from collections.abc import Sequence

from lfpcodec.coding.lossless.guides import REACH, Guide
from lfpcodec.coding.lossless.lanes import LANES

Offset = tuple[int, int]
"""(down, across) from the sample."""
Place = tuple[Guide, int, int]
Tap = tuple[Place, Place]


LEFT: Place = (Guide.CURRENT, 0, -1)
_ZERO: Place = (Guide.ZERO, 0, 0)
AROUND = sorted(
    ((down, across) for down in range(-REACH, REACH + 1) for across in range(-REACH, REACH + 1)),
    key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, abs(offset[0]), offset),
)
CODED = [(down, across) for down, across in AROUND if down <= 0 and across + 2 * down < 0 and across < REACH]
NOTHING: Tap = (_ZERO, _ZERO)
ERRORS: list[Tap] = [((Guide.CURRENT, *offset), (Guide.PREDICTION, *offset)) for offset in CODED]

# How soon a guide's places are taken: the cost of its centre, and of each unit of squared distance.
_COSTS = {
    Guide.CURRENT: (0.0, 1.0),
    Guide.FIRST: (0.0, 1.3),
    Guide.PREDICTOR: (1.5, 8.0),
    Guide.FIELD: (0.2, 1.3),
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
_PAST = {Guide.FIRST, Guide.SECOND, Guide.AVERAGE, Guide.STILL, Guide.PREDICTOR, Guide.FIELD, *_PRESENT}
_SUBSETS = (set[Guide](), _PAST, _PAST - {Guide.FIRST, *_PRESENT}, _PAST - {Guide.STILL, Guide.PREDICTOR})
"""The guides that each fit does without: where one kind of motion fails, a fit that ignores it does well."""
_INTRA_SUBSETS = (2, 5, 11)
"""Without references, the other fits use this many taps."""


def _cost(place: Place) -> float:
    """Rows count as a little nearer than columns, as interlaced video needs the rows of its own field."""
    guide, down, across = place
    return _COSTS[guide][0] + _COSTS[guide][1] * (17 * down**2 + 20 * across**2) / 20


def rank_places(guides: Sequence[Guide]) -> list[Place]:
    places = [(Guide.CURRENT, *offset) for offset in CODED]
    for guide in (guide for guide in guides if guide in _COSTS):
        places += [(guide, *offset) for offset in AROUND[guide in _PRESENT.values() :]]
    return sorted(places, key=_cost)


def centred(place: Place, centre: Guide) -> Tap:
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
        if centred(place, Guide.FIT)[1][0] != Guide.FIT:
            taps.append(centred(place, Guide.FIT))
        elif place != LEFT:
            alike = [other for other in earlier if other[0] == place[0]] or [LEFT]
            taps.append((place, min(alike, key=lambda p: (place[1] - p[1]) ** 2 + (place[2] - p[2]) ** 2)))
            earlier.append(place)
    return taps


def differences(first: Guide, second: Guide, offsets: Sequence[Offset]) -> list[Tap]:
    return [((first, *offset), (second, *offset)) for offset in offsets]


def choose_fits(places: Sequence[Place], count: int, inter: bool) -> tuple[list[Tap], list[list[bool]]]:
    """The taps that predict a sample minus its left neighbour, and which of them each fit uses."""
    fits = _chained(places[:count])
    fits += [NOTHING] * (-(len(fits) + 1) % LANES)
    subsets = [[tap[0][0] not in omitted for tap in fits] for omitted in _SUBSETS]
    if not inter:
        subsets = [[number < most for number in range(len(fits))] for most in (len(fits), *_INTRA_SUBSETS)]
    return fits, subsets
