"""What predicting ahead and predicting between share: observed frames, hypotheses, and the network's features."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.filters.blending import PATCH, Map, Stack, logarithm
from lfpcodec.coding.inter.estimation import Field, Pyramid, build_pyramid, estimate_motion
from lfpcodec.coding.inter.interpolation import SUBPEL_BITS
from lfpcodec.coding.inter.overlap import warp
from lfpcodec.coding.picture import Plane
from lfpcodec.predictors.flow.planes import FINE_BITS, Source, blur, make_source

_EXTRA_BITS = FINE_BITS - SUBPEL_BITS


class Frame:
    """An observed frame, with its planes padded. What is derived from them is made when first needed."""

    def __init__(self, index: int, planes: Sequence[Plane], subsampling: tuple[tuple[int, int], ...]) -> None:
        self.index, self.planes, self.subsampling = index, planes, subsampling

    @cached_property
    def sources(self) -> list[Source]:
        return [make_source(*pair) for pair in zip(self.planes, self.subsampling, strict=True)]

    @cached_property
    def pyramid(self) -> Pyramid:
        return build_pyramid(self.planes[0])

    def match(self, earlier: "Frame") -> Field:
        """Where each of this frame's cells of 8 samples is in an earlier frame."""
        return to_fine(estimate_motion(self.pyramid, earlier.pyramid))

    def new_stacks(self, count: int) -> list[Stack]:
        return [np.empty((count, *plane.shape), np.int16) for plane in self.planes]


class Hypotheses(NamedTuple):
    """Guesses at a frame, as one stack for each plane with the main guess first.

    `features` is the network's input, [rows, columns, channels] over patches.
    """

    stacks: list[Stack]
    features: NDArray[np.uint8]


def to_fine(field: Field) -> Field:
    """From the coder's sixteenths of a sample to `flow`'s 256ths."""
    return field << _EXTRA_BITS


def warp_overlapped(luma: Plane, field: Field) -> Plane:
    """Overlapped blocks hedge between neighbouring vectors, so they beat a dense warp where motion is unsure."""
    return warp(luma, (field + (1 << _EXTRA_BITS >> 1)) >> _EXTRA_BITS)


def add_blurs(stack: Stack, count: int) -> None:
    """Fills the last planes with the first one blurred: across, down, and then ever more widely both ways."""
    across, down, *wider = stack[-count:]
    blur(stack[0], 0, 1, across)
    blur(stack[0], 1, 0, down)
    last, between = np.empty_like(across), np.empty_like(across)
    blur(across, 1, 0, last)
    for number, plane in enumerate(wider):
        blur(last, 0, 2 << number, between)
        blur(between, 2 << number, 0, plane)
        last = plane


def energy_feature(energies: Map) -> Map:
    return logarithm(energies + 64, 3) - 112


def length_feature(field: Field) -> Map:
    return logarithm(np.abs(field[..., 0]) + np.abs(field[..., 1]) + 8, 4) - 112


def phase_feature(field: Field) -> Map:
    """How far vectors are from whole samples, where interpolation is at its best."""
    parts: Map = np.abs(((field + 128) & 255) - 128)
    return ((parts[..., 0] + parts[..., 1]) >> 1) - 64


def divergence_feature(field: Field, reach: int) -> Map:
    """Whether vectors `reach` cells to each side draw together or apart: where one layer covers or bares another."""
    rows, columns = (np.arange(side) for side in field.shape[:2])
    y, x = field[..., 0], field[..., 1]
    spread = y.take(rows + reach, 0, mode="clip") - y.take(rows - reach, 0, mode="clip")
    spread += x.take(columns + reach, 1, mode="clip") - x.take(columns - reach, 1, mode="clip")
    return np.where(spread < 0, -1, 1).astype(np.int32) * (logarithm(np.abs(spread) + 128, 4) - 112)


def count_feature(count: int) -> int:
    return int(logarithm(np.array([count]), 5)[0]) - 64


def outside_feature(field: Field, cell: int) -> Map:
    """How far beyond the frame's edge each vector leads, or how near to it."""
    rows, columns = field.shape[:2]
    y = (field[..., 0] >> 4) + (16 * np.arange(rows, dtype=np.int32)[:, None] + 8 - 8 * rows) * cell
    x = (field[..., 1] >> 4) + (16 * np.arange(columns, dtype=np.int32) + 8 - 8 * columns) * cell
    beyond: Map = np.maximum(np.abs(y) - 8 * rows * cell, np.abs(x) - 8 * columns * cell)
    return np.maximum(beyond + 96, 0) >> 1


def to_patches(cells: NDArray[Any], cell: int) -> NDArray[Any]:
    return cells if cell == PATCH else cells.repeat(cell // PATCH, axis=1).repeat(cell // PATCH, axis=0)


def pack_features(maps: Sequence[Map], hints: Sequence[Map | int], cell: int) -> NDArray[np.uint8]:
    """Joins maps over patches, and hints over cells or for the whole frame, as codes with a zero point of 128."""
    rows, columns = maps[0].shape[:2]
    packed = np.empty((rows * PATCH // cell, columns * PATCH // cell, len(hints)), np.int32)
    for channel, hint in enumerate(hints):
        packed[..., channel] = hint
    codes = [(part + 128).clip(0, 255).astype(np.uint8) for part in (*maps, packed)]
    return np.concatenate([*codes[:-1], to_patches(codes[-1], cell)], axis=2)
