"""numpy's indexing, as a plan for fetching elements from frames."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.video.array_layout import ArrayLayout, Shape

_BATCH = 1 << 20
"""How many blocks are located at once."""

Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class _Selection:
    """Each axis is sliced or picked from. The picks are equally long, and together name points."""

    axes: list[slice | Numbers]
    points: int
    place: int
    """How many sliced axes come before the points in the result."""


def gather(key: Any, layout: ArrayLayout, frame_size: int, fetch: Callable[[int], NDArray[Any]]) -> Any:
    """`array[key]`. `fetch` gives a frame by its number, and is asked only for those needed, in rising order."""
    parts = tuple(map(_plain, key if isinstance(key, tuple) else (key,)))
    probe = np.broadcast_to(False, layout.shape)[parts]  # numpy's own checks, and the result's shape
    if not probe.size:
        return np.empty(probe.shape, layout.dtype)
    selection = _select(parts, layout.shape)
    axes = selection.axes[::-1] if layout.fortran else selection.axes
    found = _fetch(axes, selection.points, layout, frame_size, fetch)
    if layout.fortran:
        found = found.transpose(0, *range(found.ndim - 1, 0, -1))
    result = np.moveaxis(found, 0, selection.place).reshape(probe.shape)
    return result if isinstance(probe, np.ndarray) else result[()]


def _plain(part: Any) -> Any:
    """An iterator or a tensor is read only once."""
    return np.asarray(part) if hasattr(part, "__array__") else part


def _select(parts: tuple[Any, ...], shape: Shape) -> _Selection:
    """For a valid key whose result isn't empty."""
    is_pick = [part is not None and part is not ... and not isinstance(part, slice) for part in parts]
    expanded = [
        _picks(part) if pick else [part] * isinstance(part, slice) for part, pick in zip(parts, is_pick, strict=True)
    ]
    rest = [slice(None)] * (len(shape) - sum(map(len, expanded)))
    ellipsis = next((at for at, part in enumerate(parts) if part is ...), None)
    if ellipsis is None:
        expanded.append(rest)
    else:
        expanded[ellipsis] = rest
    axes = [axis for each in expanded for axis in each]
    points = np.broadcast_shapes(*(axis.shape for axis in axes if not isinstance(axis, slice)))
    places = np.flatnonzero(is_pick)
    together = len(places) and places[-1] - places[0] < len(places)
    return _Selection(
        [
            axis if isinstance(axis, slice) else np.broadcast_to(axis.astype(np.intp) % side, points).ravel()
            for axis, side in zip(axes, shape, strict=True)
        ],
        prod(points),
        sum(map(len, expanded[: places[0]])) if together else 0,
    )


def _picks(part: Any) -> list[Any]:
    array = np.asarray(part)
    if array.dtype == bool:
        return list(array.nonzero()) if array.ndim else []
    return [np.asarray(operator.index(part)) if array.dtype == object else array]


def _fetch(
    axes: list[slice | Numbers], points: int, layout: ArrayLayout, frame_size: int, fetch: Callable[[int], NDArray[Any]]
) -> NDArray[Any]:
    """[points, *slices], in the stored order. A block is as many of the last axes as a frame holds whole."""
    shape = layout.stored_shape
    outer = next(axis for axis in range(len(shape) + 1) if frame_size % prod(shape[axis:]) == 0)
    inner, per_frame = axes[outer:], frame_size // prod(shape[outer:])
    sides = [len(range(side)[axis]) for axis, side in zip(axes, shape, strict=True) if isinstance(axis, slice)]
    crop = (slice(None), *(axis if isinstance(axis, slice) else slice(None) for axis in inner))
    picks = {at + 1: axis for at, axis in enumerate(inner) if not isinstance(axis, slice)}
    result = np.empty((points, *sides), layout.dtype)
    rows = result.reshape(-1, *sides[len(sides) - len(inner) + len(picks) :])
    for start, point, blocks in _blocks(axes[:outer], shape[:outer], points):
        numbers, offsets = np.divmod(blocks, per_frame)
        order = np.argsort(numbers, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            frame = fetch(int(numbers[group[0]])).reshape(per_frame, *shape[outer:])[crop]
            frame = np.moveaxis(frame, list(picks), range(1, len(picks) + 1))
            rows[start + group] = frame[offsets[group], *(axis[point[group]] for axis in picks.values())]
    return result


def _blocks(axes: list[slice | Numbers], shape: Shape, points: int) -> Iterator[tuple[int, Numbers, Numbers]]:
    """Batches of the result's blocks: the first one's place, each one's point, and its number in the array."""
    ranges = {at: range(shape[at])[axis] for at, axis in enumerate(axes) if isinstance(axis, slice)}
    sides = (points, *map(len, ranges.values()))
    for start in range(0, prod(sides), _BATCH):
        point, *steps = np.unravel_index(np.arange(start, min(start + _BATCH, prod(sides))), sides)
        blocks = np.zeros_like(point)
        for at, axis in enumerate(axes):
            blocks *= shape[at]
            if isinstance(axis, slice):
                blocks += ranges[at].start + (ranges[at].step if len(ranges[at]) > 1 else 0) * steps.pop(0)
            else:
                blocks += axis[point]
        yield start, point, blocks
