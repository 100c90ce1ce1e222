"""Codes a segment's frames without loss, or with a bound on each sample's error."""

from typing import Any, NamedTuple

import numpy as np

from lfpcodec.coding.picture import Samples, to_picture, to_samples
from lfpcodec.coding.range_coder import RangeCoder, RangeReader, RangeWriter, bit_lengths
from lfpcodec.coding.symbol_model import SymbolModel

GROUP_SIZE = 1


class Coded(NamedTuple):
    payload: bytes
    reconstruction: Samples
    prediction: Samples | None
    bits: dict[str, float]


class LosslessCoder:
    def __init__(self, toolkit: Any) -> None:
        self._geometry, self._error = toolkit.geometry, toolkit.parameters.max_error
        self._state = toolkit.predictor.start(toolkit.geometry, toolkit.parameters.preset, toolkit.threads)
        self._model = SymbolModel("lengths", 1, 18, {}, None)

    def encode(self, index: int, planes: Samples) -> Coded:
        writer = RangeWriter()
        reconstruction, prediction = self._code(writer, index, planes)
        return Coded(writer.finish(), reconstruction, prediction, {"residual": writer.bits})

    def decode(self, index: int, payload: bytes) -> Samples:
        return self._code(RangeReader(payload), index, self._blank())[0]

    def _blank(self) -> Samples:
        dtype = np.uint8 if self._geometry.bit_depth == 8 else np.uint16
        return tuple(np.zeros(shape, dtype) for shape in self._geometry.shapes)

    def _code(self, coder: RangeCoder, index: int, planes: Samples) -> tuple[Samples, Samples | None]:
        depth, step = self._geometry.bit_depth, 2 * self._error + 1
        prediction = to_samples(self._state.predict(index), depth) if index else None
        out = []
        for plane, base in zip(planes, prediction or self._blank(), strict=True):
            residual = ((plane.astype(np.int32) - base + self._error) // step).ravel()
            lengths = self._model.code(coder, np.zeros((plane.size, 1), np.uint8), bit_lengths(residual))
            residual = coder.signed(residual, lengths).reshape(plane.shape)
            out.append(np.clip(base + residual * step, 0, self._geometry.peak).astype(base.dtype))
        self._state.observe(index, to_picture(out, depth))
        return tuple(out), prediction
