"""Guesses at a frame that lies between two observed ones."""

import numpy as np

from lfpcodec.coding.filters.blending import Map, distances
from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.picture import Plane
from lfpcodec.predictors.flow import hypotheses as shared
from lfpcodec.predictors.flow.hypotheses import Frame, Hypotheses, warp_overlapped
from lfpcodec.predictors.flow.motion import WHOLE, carried, choose, dominant, polished, scaled, thrown
from lfpcodec.predictors.flow.networks import BLENDS
from lfpcodec.predictors.flow.planes import mix, warp_densely

_MAIN, _MAIN_EARLIER, _EARLIER, _LATER, _EARLIER_BACKGROUND, _LATER_BACKGROUND, _STANDING = range(7)
"""Where the hypotheses lie in a stack. The blurs follow."""


class Interpolation:
    """The straight paths through frame `index` from one frame to another."""

    def __init__(self, earlier: Frame, later: Frame, index: int) -> None:
        self._earlier, self._later = earlier, later
        self._share = WHOLE * (index - earlier.index) // (later.index - earlier.index)
        matches = later.match(earlier)
        self._background = dominant(matches)
        self._field = carried(matches, CELL, self._share - WHOLE)
        others = np.stack([thrown(matches, CELL, self._share - WHOLE), self._background])
        choose(earlier.sources[0].framed, later.sources[0].framed, others, self._share, self._field)

    def main_guess(self) -> list[Plane]:
        """The two frames met along the paths, with the nearer one counting for more."""
        back, forth = self._split(self._field)
        pairs = zip(self._earlier.sources, self._later.sources, strict=True)
        warped = [(warp_densely(earlier, back), warp_densely(later, forth)) for earlier, later in pairs]
        for earlier, later in warped:
            mix(earlier, later, self._share, earlier)
        return [plane for plane, _ in warped]

    def hypotheses(self) -> Hypotheses:
        """In order: the main guess, its earlier half, each frame warped densely, each frame along the dominant
        motion, the two frames mixed where they stand, and three blurs of the main guess."""
        earlier, later, share = self._earlier, self._later, self._share
        stacks = earlier.new_stacks(BLENDS["between"].hypotheses)
        luma = stacks[0]
        back, forth = self._split(self._field)
        warp_densely(earlier.sources[0], back, luma[_EARLIER])
        warp_densely(later.sources[0], forth, luma[_LATER])
        field = polished(luma[_EARLIER], luma[_LATER], self._field, share, stiffness=128, rounds=1)
        back, forth = self._split(field)
        luma[_MAIN_EARLIER] = warp_overlapped(earlier.planes[0], back)
        mix(luma[_MAIN_EARLIER], warp_overlapped(later.planes[0], forth), share, luma[_MAIN])
        background = self._split(self._background[:1, :1])
        for number, stack in enumerate(stacks):
            if number:  # chroma is too smooth to gain from overlapped blocks
                stack[_MAIN_EARLIER] = warp_densely(earlier.sources[number], back, stack[_EARLIER])
                mix(
                    stack[_MAIN_EARLIER], warp_densely(later.sources[number], forth, stack[_LATER]), share, stack[_MAIN]
                )
            warp_densely(earlier.sources[number], background[0], stack[_EARLIER_BACKGROUND])
            warp_densely(later.sources[number], background[1], stack[_LATER_BACKGROUND])
            mix(earlier.planes[number], later.planes[number], share, stack[_STANDING])
            shared.add_blurs(stack, 3)

        energies = distances(luma[1:], luma[_MAIN])
        pairs = [distances(luma[first : first + 1], luma[first + 1]) for first in (_EARLIER, _EARLIER_BACKGROUND)]
        pairs.append(distances(luma[_EARLIER : _LATER + 1], luma[-1]))  # which frame has more detail
        hints: list[Map | int] = [
            *(shared.divergence_feature(field, reach) for reach in (1, 3)),
            shared.length_feature(field),
            shared.length_feature(field - self._background),
            shared.length_feature(field - self._field),
            *(shared.outside_feature(half, CELL) for half in (back, forth)),
            *(shared.phase_feature(half) for half in (back, forth)),
            share - 128,
            shared.count_feature(later.index - earlier.index),
        ]
        return Hypotheses(stacks, shared.pack_features([*map(shared.energy_feature, (energies, *pairs))], hints, CELL))

    def _split(self, field: Field) -> tuple[Field, Field]:
        """The vectors to the earlier frame and to the later one."""
        back = scaled(field, self._share, WHOLE)
        return back, back - field
