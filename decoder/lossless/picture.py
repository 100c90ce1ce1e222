"""The loop that codes a picture: a whole frame, or one field."""

from collections.abc import Mapping, Sequence

import numpy as np

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import Guide
from lfpcodec.coding.lossless.history import Kept, most_kept
from lfpcodec.coding.lossless.lanes import Floats
from lfpcodec.coding.lossless.learner import Recorder
from lfpcodec.coding.lossless.syntax import Box, Motion, PlaneHeader, Syntax
from lfpcodec.coding.lossless.tiles import PlaneWork, TileCoder, split_into_tiles
from lfpcodec.coding.lossless.workspace import Workspaces
from lfpcodec.decoder.lossless.choices import PictureChoices
from lfpcodec.decoder.lossless.payload import Job, Payload
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.packing import sample_type
from lfpcodec.video.samples import Samples


class PictureLoop:
    """Codes a segment's frames, or its fields of one parity."""

    def __init__(self, toolkit: Toolkit, geometry: Geometry, design: Design, recorder: Recorder | None) -> None:
        self._toolkit, self._geometry, self._guides = toolkit, geometry, 1 + design.history
        self._syntax = Syntax(geometry, toolkit.profile.max_error or 0)
        tables = toolkit.models[toolkit.profile.models[0]].tables
        self._tiles = [TileCoder(geometry, tile, design, tables, recorder) for tile in split_into_tiles(geometry)]
        self._active = [Box()] * len(geometry.shapes)
        self._kept: list[Kept] = []  # newest first
        self._spaces = Workspaces()
        self._spare: list[Floats] | None = None  # arrays that nothing carries any more

    def adopt(self, samples: Samples) -> None:
        """Takes a picture that was made elsewhere as the only one to refer to."""
        self._kept, self._active = [Kept(samples)], [Box(0, 0, *shape) for shape in self._geometry.shapes]

    def code(self, payload: Payload, choices: PictureChoices, extras: Mapping[Guide, Sequence[Floats]]) -> Samples:
        """Reads or writes one picture, and returns its samples."""
        reference, syntax = self._code_reference(payload, choices), self._syntax
        headers = [self._code_header(payload, choices, reference, number) for number in range(len(self._active))]
        if reference and not any(header.box.height for header in headers):
            self._keep(Kept(reference.samples, reference.hand_on(self._guides) if reference.carried else None))
            return reference.samples
        motion = Motion(syntax.field)
        if reference and not self._toolkit.profile.predictor_only:
            motion = syntax.sized_motion(payload.side, choices.motion(headers[0], syntax.field))

        past = reference.hand_on(self._guides) if reference else None
        carried = self._spare or [np.empty((self._guides, *shape), np.float32) for shape in self._geometry.shapes]
        self._spare = past
        planes = [
            PlaneWork(
                header,
                choices.source[number] if choices.source else None,
                past[number] if past else None,
                {guide: planes[number] for guide, planes in extras.items()},
                header.background.copy(),
                carried[number],
            )
            for number, header in enumerate(headers)
        ]
        jobs = [Job(tile, planes, motion, self._geometry.bit_depth, self._spaces) for tile in self._tiles]
        payload.code_tiles(syntax, jobs, self._toolkit.threads)
        self._keep(Kept(tuple(plane.samples for plane in planes), carried))
        return self._kept[0].samples

    def _keep(self, picture: Kept) -> None:
        self._kept = [picture, *self._kept][: most_kept(self._geometry)]

    def _code_reference(self, payload: Payload, choices: PictureChoices) -> Kept | None:
        if not self._kept:
            return None
        number, stays = choices.reference(self._kept)
        number = self._syntax.number(payload.side, "reference", number, len(self._kept) - 1)
        return self._kept[number] if self._syntax.number(payload.side, "stays", stays, 1) else self._kept.pop(number)

    def _code_header(
        self, payload: Payload, choices: PictureChoices, reference: Kept | None, number: int
    ) -> PlaneHeader:
        syntax, side, geometry = self._syntax, payload.side, self._geometry
        if reference:
            background = reference.samples[number]
        else:
            value = syntax.flat_value(side, choices.flat_value(number))
            background = np.full(geometry.shapes[number], value, sample_type(geometry.bit_depth))
        box, levels = choices.coverage(number, background, syntax.levels[number])
        box = syntax.box(side, number, box)
        self._active[number] = box.union(self._active[number])
        return PlaneHeader(background, box, self._active[number], syntax.scale(side, number, levels))
