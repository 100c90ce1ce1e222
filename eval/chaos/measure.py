"""The chaos of a coder on a set of images: the paper's equation 2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.eval.chaos.bits import bitplanes
from lfpcodec.eval.chaos.coders import Coder, CoderFunction, Plain, make_coder
from lfpcodec.eval.chaos.entropy import approximate_entropies
from lfpcodec.eval.chaos.settings import M, check_m


@dataclass(frozen=True)
class Chaos:
    """The mean of the images' ratios, and its standard error."""

    mean: float
    error: float
    blank: int
    """How many images were left out, because their plain planes have no entropy to divide by."""
    size: float
    """Coded bits for each plain bit."""


class Meter:
    """Measures coders on the same images, for each of some pattern lengths."""

    def __init__(self, images: NDArray[Any], ms: Sequence[int] = (M,), depth: int = 8) -> None:
        if (
            images.ndim < 2
            or not images.size
            or images.dtype.kind not in "iu"
            or images.min() < 0
            or int(images.max()) >> depth
        ):
            raise InputError(f"images must be an array of integers from 0 to {(1 << depth) - 1}, one image to a row")
        for m in ms:
            check_m(m)
        self._images, self._ms, self._depth = images, ms, depth
        self._plain, _ = self._summed_entropies(Plain())
        # A plane that repeats exactly scores about 1 / pixels**2, and one stray pixel adds more than 1 / pixels.
        self._counted = self._plain > 1 / images[0].size
        if not self._counted.any(axis=1).all():
            raise InputError("every image is blank, or too small for m, so there is no chaos to measure")

    def _summed_entropies(self, coder: Coder) -> tuple[NDArray[np.float64], int]:
        """[ms, images], and the number of coded bits."""
        sums, size = np.zeros((len(self._ms), len(self._images))), 0
        for batch, plane, planes in bitplanes(self._images, self._depth):
            runs = coder.encode(planes, plane)
            sums[:, batch] += [approximate_entropies(runs, m) for m in self._ms]
            size += len(runs.bits)
        return sums, size

    def measure(self, coder: Coder) -> dict[int, Chaos]:
        plain_size = self._images.size * self._depth
        coded, size = (self._plain, plain_size) if isinstance(coder, Plain) else self._summed_entropies(coder)
        found = {}
        for m, above, below, counted in zip(self._ms, coded, self._plain, self._counted, strict=True):
            ratios = above[counted] / below[counted]
            error = ratios.std() / np.sqrt(max(len(ratios) - 1, 1))
            found[m] = Chaos(float(ratios.mean()), float(error), len(counted) - len(ratios), size / plain_size)
        return found


def measure_chaos(images: NDArray[Any], coder: str | CoderFunction, m: int = M, depth: int = 8) -> Chaos:
    """`images` is [images, rows, columns] with samples of `depth` bits. A built-in coder is fitted to them."""
    return Meter(images, [m], depth).measure(make_coder(coder, images, depth))[m]
