"""Adapts `flow` to the clip, by fits to its own past: first the motion that it expects, and then its samples."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from lfpcodec.coding.edges import repeat_edges
from lfpcodec.coding.filters.blending import Stack
from lfpcodec.coding.inter.estimation import Field
from lfpcodec.coding.picture import GREY, Plane
from lfpcodec.predictors.flow.fit import BLOCK, Fit
from lfpcodec.predictors.flow.motion import XX, YY, dominant, gradient_sums

_LARGEST_CHANGE = 2000
_USUAL_MISS = 77
"""Both in 256ths of a sample. Vectors that miss by more than the second count for ever less."""

_ALIGNED_OLDER = 9
"""Which hypothesis is the frame before the latest."""
_LIMITED = {3: 8, 4: 3, 5: 4, 14: 8}
"""Hypotheses that are terms again, limited to so many 8-bit levels from the blend, so that noise can be treated apart
from misses: the still frame, both running means, and a blur."""


class MotionAdaptation:
    """Learns whether motion tends to last, fade, grow or alternate, down and across apart. Fields are over patches."""

    def __init__(self, rows: int, columns: int) -> None:
        self._fits = [Fit((rows, columns + -columns % BLOCK)) for _ in range(2)]
        self._cameras: deque[Field] = deque(maxlen=4)

    def correct(self, field: Field, others: Sequence[Field]) -> Field:
        """Moves the expected field towards other guesses at it, towards standing still, or away from those."""
        camera, columns = dominant(field), field.shape[1]
        self._cameras.extendleft([camera[:1, :1].copy()] * (1 if self._cameras else 4))
        changes = [-field, -camera, camera - field, *(other - field for other in others)]
        changes += [earlier - camera for earlier in list(self._cameras)[1:]]
        self._changes = np.stack(changes).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        self._expected, self._corrected = field, field.copy()
        for axis, fit in enumerate(self._fits):
            fit.terms[: len(changes), :, :columns] = self._changes[..., axis]
            self._corrected[..., axis] += fit.apply(np.full_like(fit.terms[0], GREY))[:, :columns] - GREY
        return self._corrected

    def learn(self, field: Field, luma: Plane) -> None:
        """Takes the motion found in the frame last guessed at. A vector counts by how much detail it moves."""
        detail = gradient_sums(luma, luma)[[YY, XX]]
        misses = (field - self._corrected).astype(np.int64) ** 2
        doubt = (misses[..., 0] + misses[..., 1] + _USUAL_MISS**2) / (_USUAL_MISS**2 / 2)
        weights = np.sqrt(detail / (doubt * (detail.sum(dtype=np.int64) // detail.size + 1))).clip(0, 16)
        target = (field - self._expected).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
        for axis, (fit, weight) in enumerate(zip(self._fits, weights, strict=True)):
            fit.terms[: len(self._changes), :, : field.shape[1]] = self._changes[..., axis] * weight
            fit.terms[-1, :, : field.shape[1]] = target[..., axis] * weight
            fit.learn()


class SampleAdaptation:
    """Learns what one plane's blend lacks of each hypothesis, of older frames, and of planes moved by a sample."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._fit = Fit(shape)

    def correct(self, blended: Plane, hypotheses: Stack, older: Sequence[Plane]) -> Plane:
        """Takes the slow form's hypotheses, and the three frames before the latest as they were."""
        planes = (*hypotheses, *older, *_neighbours(blended), *_neighbours(hypotheses[_ALIGNED_OLDER]))
        self._blended, terms = blended, self._fit.terms
        for term, plane in zip(terms, planes, strict=False):
            np.subtract(plane, blended, out=term)
        for term, (number, levels) in zip(terms[len(planes) : -1], _LIMITED.items(), strict=True):
            terms[number].clip(-64 * levels, 64 * levels, out=term)
        return self._fit.apply(blended)

    def learn(self, truth: Plane) -> None:
        """Takes the plane last guessed at."""
        np.subtract(truth, self._blended, out=self._fit.terms[-1])
        self._fit.learn()


def _neighbours(plane: Plane) -> tuple[Plane, ...]:
    framed = repeat_edges(plane, (plane.shape[0] + 2, plane.shape[1] + 2), 1)
    return framed[:-2, 1:-1], framed[2:, 1:-1], framed[1:-1, :-2], framed[1:-1, 2:]
