"""What each preset looks at to code a sample, and how large its models are."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from lfpcodec.coding.lossless.network import OUTPUTS
from lfpcodec.coding.lossless.wavefront import REACH
from lfpcodec.coding.parameters import Preset

FIXED_INPUTS = 12
"""The network's inputs that come from no tap."""


class Guide(IntEnum):
    """A picture at the size of the plane being coded."""

    CURRENT = 0  # the plane itself, as far as it is coded
    PREDICTION = auto()  # its least-squares prediction
    ZERO = auto()
    STILL = auto()  # the last frame, unmoved
    FIRST = auto()  # the last frame, moved
    SECOND = auto()  # the frame before that, moved
    AVERAGE = auto()  # a running mean of past frames, moved
    PREDICTOR = auto()  # the predictor's picture
    SPREAD = auto()  # a running mean of past errors' sizes, moved
    LUMA = auto()  # this frame's first plane
    LUMA_FIRST = auto()
    LUMA_ERROR = auto()
    OTHER = auto()  # the plane just coded
    OTHER_FIRST = auto()
    OTHER_ERROR = auto()


Place = tuple[Guide, int, int]
"""A guide, and an offset (down, across) from the sample."""
Tap = tuple[Place, Place]
"""The first place's value minus the second's."""


class Kind(NamedTuple):
    """Each kind of plane has its own taps and trained network."""

    inter: bool
    chroma: bool

    @property
    def name(self) -> str:
        return f"{'inter' if self.inter else 'intra'}.{'chroma' if self.chroma else 'luma'}"


KINDS = tuple(Kind(inter, chroma) for inter in (False, True) for chroma in (False, True))


@dataclass(frozen=True)
class Design:
    slope: int  # of the wavefront
    plane_taps: int  # in the fit over the plane, with the target; a multiple of 16
    window_taps: int  # in the fit around each sample
    widths: tuple[int, int, int, int]  # of the network
    curves: int
    bins: int
    refit_period: int  # the plane's fit learns from one batch in this many
    learning_period: int  # and the network from one in this many
    rate: float  # the network's learning rate, once it has settled
    fading: tuple[float, float] = (0.6, 0.35)
    ridge: float = 8.0
    memory: float = 50_000.0
    boost: float = 2.0
    omitted: frozenset[Guide] = frozenset()


_COSTLY = frozenset({Guide.SECOND, Guide.AVERAGE, Guide.SPREAD, Guide.LUMA, Guide.LUMA_FIRST, Guide.OTHER, Guide.OTHER_FIRST})

DESIGNS: dict[Preset, Design] = {
    "fast": Design(1, 16, 4, (32, 16, 16, OUTPUTS), 1, 16, 8, 8, 1e-3, omitted=_COSTLY),
    "medium": Design(2, 48, 14, (64, 48, 32, OUTPUTS), 3, 32, 4, 1, 3e-4),
    "slow": Design(2, 96, 26, (112, 96, 48, OUTPUTS), 4, 32, 2, 1, 3e-4),
}


class Taps(NamedTuple):
    plane: list[Tap]  # predict the sample minus its left neighbour
    window: list[Tap]  # predict what that fit leaves
    network: list[Tap]  # the first is where the spike lies
    sizes: list[list[Tap]]  # each group's mean magnitude is an input; the first group's is the unit of all inputs


_HERE: Place = (Guide.PREDICTION, 0, 0)
_OFFSETS = sorted(
    ((down, across) for down in range(-REACH, REACH + 1) for across in range(-REACH, REACH + 1)),
    key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, abs(offset[0]), offset),
)

# How soon a guide's places are taken: the cost of its centre, and of each unit of squared distance.
_SPATIAL = {Guide.CURRENT: (0.0, 1.0)}
_TEMPORAL = {
    Guide.FIRST: (0.0, 1.4),
    Guide.PREDICTOR: (0.5, 4.2),
    Guide.SECOND: (0.7, 3.0),
    Guide.AVERAGE: (0.6, 3.0),
    Guide.STILL: (1.5, 5.0),
}
_CROSS = {Guide.OTHER_ERROR: (0.1, 5.0), Guide.LUMA_ERROR: (0.2, 6.0), Guide.OTHER: (2.5, 2.0), Guide.LUMA: (2.6, 2.0)}
_CROSS_TEMPORAL = {Guide.OTHER_FIRST: (2.2, 6.0), Guide.LUMA_FIRST: (2.3, 6.0)}
_PRESENT = {Guide.FIRST: Guide.CURRENT, Guide.LUMA_FIRST: Guide.LUMA, Guide.OTHER_FIRST: Guide.OTHER}


def _rank_places(design: Design, kind: Kind) -> list[Place]:
    costs = _SPATIAL | (_TEMPORAL if kind.inter else {}) | (_CROSS if kind.chroma else {})
    costs |= _CROSS_TEMPORAL if kind.inter and kind.chroma else {}
    places = [
        (guide, down, across)
        for guide in costs
        if guide not in design.omitted
        for down, across in _OFFSETS
        if (guide != Guide.CURRENT or _is_coded(design, down, across))
        and (guide not in (Guide.LUMA, Guide.OTHER) or down or across)
    ]
    return sorted(places, key=lambda place: costs[place[0]][0] + costs[place[0]][1] * (place[1] ** 2 + place[2] ** 2))


def _is_coded(design: Design, down: int, across: int) -> bool:
    return down <= 0 and across + design.slope * down < 0


def _centred(place: Place) -> Tap:
    """A tap that is about zero in a flat picture, whatever its brightness."""
    guide, down, across = place
    if guide in (Guide.LUMA_ERROR, Guide.OTHER_ERROR):
        return place, (Guide.ZERO, 0, 0)
    if guide in (Guide.LUMA, Guide.OTHER):
        return place, (guide, 0, 0)
    if guide in (Guide.LUMA_FIRST, Guide.OTHER_FIRST):
        return place, (_PRESENT[guide], down, across)
    return place, _HERE


def _chained(places: Sequence[Place]) -> list[Tap]:
    """Each place minus the likest earlier one. Such taps are little correlated, so their fit converges quickly."""
    earlier: list[Place] = [(Guide.CURRENT, 0, -1)]
    taps = []
    for place in places:
        if _centred(place)[1] != _HERE:
            taps.append(_centred(place))
        elif place not in earlier:
            gaps = [(place[1] - p[1]) ** 2 + (place[2] - p[2]) ** 2 + 0.5 * (place[0] != p[0]) for p in earlier]
            taps.append((place, earlier[gaps.index(min(gaps))]))
            earlier.append(place)
    return taps


def _differences(first: Guide, second: Guide, offsets: Sequence[tuple[int, int]]) -> list[Tap]:
    return [((first, *offset), (second, *offset)) for offset in offsets]


def _size_groups(design: Design, kind: Kind, coded: Sequence[tuple[int, int]]) -> list[list[Tap]]:
    light = design.slope == 1
    errors, around = _differences(Guide.CURRENT, Guide.PREDICTION, coded), _OFFSETS[: 1 if light else 9]
    groups = [errors[:7]] if light else [errors[:2] + errors[:10], errors[:4], errors[10:30]]
    if kind.inter:
        groups.append(_differences(Guide.CURRENT, Guide.STILL, coded[: 3 if light else 6]))
        groups.append(_differences(Guide.FIRST, Guide.PREDICTOR, around))
        groups.append(_differences(Guide.FIRST, Guide.SECOND, around))
        groups += [_differences(Guide.SPREAD, Guide.ZERO, offsets) for offsets in (_OFFSETS[:1], _OFFSETS[1:13])]
        groups.append([((Guide.FIRST, *offset), (Guide.FIRST, 0, 0)) for offset in _OFFSETS[1:5]])
    else:
        groups.append([((Guide.CURRENT, *offset), (Guide.CURRENT, 0, -1)) for offset in coded[1:4]])
    if kind.chroma:
        groups += [_differences(guide, Guide.ZERO, around) for guide in (Guide.OTHER_ERROR, Guide.LUMA_ERROR)]
    return [group for group in groups if group[0][0][0] not in design.omitted and group[0][1][0] not in design.omitted]


@cache
def choose_taps(design: Design, kind: Kind) -> Taps:
    """The nearest places that a design has room for. A plane's first taps may repeat if there are too few."""
    places = _rank_places(design, kind)
    coded = [offset for offset in _OFFSETS if _is_coded(design, *offset)]
    sizes = _size_groups(design, kind, coded)
    spike: Place = (Guide.STILL, 0, 0) if kind.inter else (Guide.CURRENT, 0, -1)
    room = design.widths[0] - FIXED_INPUTS - len(sizes)
    errors = _differences(Guide.CURRENT, Guide.PREDICTION, coded[: room // 5])
    network = [_centred(spike), *errors, *(_centred(place) for place in places if place != spike)]
    nothing: list[Tap] = _differences(Guide.ZERO, Guide.ZERO, [(0, 0)]) * room
    plane = _chained(places[: design.plane_taps + 1])[: design.plane_taps - 1]
    plane += nothing[: -(len(plane) + 1) % 16]
    return Taps(plane, [_centred(place) for place in places[: design.window_taps]], (network + nothing)[:room], sizes)
