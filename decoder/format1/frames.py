"""Reads a segment's lossless or near-lossless frames.

A payload is a series of chunks, each with its length in front: the side information, then each plane's bands.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lfpcodec.coding.lossless.binary import Coder, new_reader
from lfpcodec.coding.lossless.guides import Guide
from lfpcodec.coding.lossless.syntax import Box, PlaneHeader, Syntax
from lfpcodec.coding.picture import Picture
from lfpcodec.decoder.format1.design import DESIGNS
from lfpcodec.decoder.format1.history import History
from lfpcodec.decoder.format1.planes import CodedPlane, PlaneCoder
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader
from lfpcodec.video.packing import sample_type
from lfpcodec.video.samples import Samples


class LosslessReader:
    def __init__(self, toolkit: Toolkit) -> None:
        geometry, profile, design = toolkit.geometry, toolkit.profile, DESIGNS[toolkit.profile.tools]
        self._geometry, self._threads, self._predictor_only = geometry, toolkit.threads, profile.predictor_only
        self._predictor = toolkit.predictor.start(geometry, profile.predictor_form, toolkit.threads)
        self._last_index, self._active = 0, [Box()] * len(geometry.shapes)
        self._syntax, self._history = Syntax(geometry, profile.max_error or 0), History(geometry, design)
        tables = toolkit.models[profile.models[0]].tables
        self._planes = [PlaneCoder(geometry, number, design, tables) for number in range(len(geometry.shapes))]

    def decode(self, index: int, payload: bytes) -> Samples:
        """`index` counts from the key frame."""
        fields = FieldReader(payload)

        def next_chunk() -> bytes:
            return fields.blob(len(payload), "a band")

        side, prediction = new_reader(next_chunk()), self._predict(index)
        if prediction and self._predictor_only:
            self._history.replace(prediction)
        headers = [self._read_header(side, number) for number in range(len(self._planes))]
        changed = prediction and any(header.box.height for header in headers)
        field = self._syntax.motion(side, self._syntax.field) if changed and not self._predictor_only else None
        coded: list[CodedPlane] = []
        with ThreadPoolExecutor(self._threads) as pool:
            moved = self._history.move(field, pool) if changed else [{} for _ in headers]
            for number, (plane, header) in enumerate(zip(self._planes, headers, strict=True)):
                guides = moved[number] | ({Guide.PREDICTOR: prediction[number]} if prediction else {})
                coded.append(plane.code(header, guides, coded, next_chunk, pool))
        if fields.rest():
            raise StreamError("it has data after its last band")
        self._history.add(coded, moved)
        return self._history.samples

    def _predict(self, index: int) -> Picture | None:
        last, self._last_index = self._last_index, index
        if not self._history.picture:
            return None
        self._predictor.observe(last, self._history.picture)
        return self._predictor.predict(index)

    def _read_header(self, side: Coder, number: int) -> PlaneHeader:
        syntax, geometry = self._syntax, self._geometry
        if self._history.samples:
            background = self._history.samples[number]
        else:
            background = np.full(geometry.shapes[number], syntax.flat_value(side, 0), sample_type(geometry.bit_depth))
        box = syntax.box(side, number, Box())
        self._active[number] = box.union(self._active[number])
        return PlaneHeader(background, box, self._active[number], syntax.scale(side, number, None))
