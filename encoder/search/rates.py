"""What the encoder expects each symbol to cost, from the counts of those it chose lately."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import LEVEL, Fields, list_leaves, values_at
from lfpcodec.coding.limits import LEVEL_CAPACITY

_MEMORY = 0.7
_BORROWED = 0.05

Counts = NDArray[np.float32]


class Rates:
    """Counts over the last axis of a table, kept apart for each kind of frame, which borrow a little from all."""

    def __init__(self, prior: NDArray[np.floating[Any]]) -> None:
        self._prior = prior.astype(np.float32)
        self._counts: dict[Hashable, Counts] = {}
        self._all = np.zeros_like(self._prior)

    def blank(self) -> Counts:
        """A table to count in."""
        return np.zeros_like(self._prior)

    def update(self, kind: Hashable, counts: Counts) -> None:
        """Adds one frame's counts."""
        self._counts[kind] = _MEMORY * self._counts.get(kind, 0) + counts
        self._all = _MEMORY * self._all + counts

    def bits(self, kind: Hashable) -> Counts:
        """The cost of each symbol."""
        counts = self._prior + self._counts.get(kind, 0) + np.float32(_BORROWED) * self._all
        bits: Counts = np.log2(counts.sum(axis=-1, keepdims=True) / counts)
        return bits


def tree_prior(odds: Mapping[int, Sequence[float]]) -> Counts:
    """A prior [field, level, symbol], from each field's odds. Field LEVEL stands for the split flag."""
    prior = np.full((max(odds) + 1, LEVEL_CAPACITY + 1, max(map(len, odds.values()))), 1e-6, np.float32)
    for field, weights in odds.items():
        prior[field, :, : len(weights)] = weights
    return prior


def count_tree(
    counts: Counts, tree: Fields, root_level: int, sent: Callable[[NDArray[np.int8]], dict[int, Any]]
) -> Counts:
    """Counts a tree's splits and fields. `sent` maps its leaves' values to a mask, for each field, of those coded."""
    values = values_at(tree, list_leaves(tree, root_level))
    nodes = 0.0
    for level, leaves in enumerate(np.bincount(values[LEVEL], minlength=LEVEL_CAPACITY + 1)):
        counts[LEVEL, level, :2] = leaves, nodes / 4
        nodes = leaves + nodes / 4
    _, levels, symbols = counts.shape
    for field, mask in sent(values).items():
        places = values[LEVEL] * np.intp(symbols) + np.minimum(values[field], symbols - 1)
        counts[field] += np.bincount(places, mask, levels * symbols).reshape(levels, symbols)
    return counts
