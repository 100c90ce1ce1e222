"""Codes and applies each plane's weighted correction."""

from collections.abc import Hashable, Sequence
from functools import partial

from lfpcodec.coding.entropy.range_coder import RangeCoder
from lfpcodec.coding.filters.correction import DEFAULT_WEIGHTS, OWN_TERMS, Weights, code_weights, correct, gather_terms
from lfpcodec.coding.frame_header import Habits
from lfpcodec.coding.picture import Plane
from lfpcodec.decoder.choices import Choices


class Corrections:
    """The corrections of one segment's predictions or, if `final`, of its reconstructions."""

    def __init__(self, final: bool) -> None:
        self._final, self._habits = final, Habits()
        self._last: dict[Hashable, Weights] = {}

    def apply(
        self, coder: RangeCoder, choices: Choices, kind: int, number: int, plane: Plane, given: Sequence[Plane]
    ) -> Plane:
        """Corrects plane `number` of a frame. Weights may repeat those of the last frame of this `kind`."""
        key, terms = (kind, number, len(given)), gather_terms(plane, given)
        last = self._last.get(key, DEFAULT_WEIGHTS[: OWN_TERMS + len(given)])
        chosen = choices.weights(number, terms, last, self._final)
        self._last[key] = coder.run("headers", partial(code_weights, self._habits, key, last), chosen)
        return correct(terms, self._last[key])
