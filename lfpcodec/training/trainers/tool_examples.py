"""Runs the lossy encoder on clips, and collects what its learned parts see, to train them on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lfpcodec.coding.entropy.range_coder import Symbols
from lfpcodec.coding.entropy.symbol_model import Features
from lfpcodec.coding.filters.blending import PATCH
from lfpcodec.coding.filters.enhancement import Candidates
from lfpcodec.coding.inter.compensation import Compensated
from lfpcodec.coding.residual.quantiser import frame_spacing
from lfpcodec.coding.stretch import Stretch
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.predictors.flow.networks import HISTORIES
from lfpcodec.predictors.flow.refinement import match_history, refinement_candidates
from lfpcodec.training.trainers.enhancers import Example
from lfpcodec.video.samples import Samples

_CLIP_BYTES = 8000
"""Larger clips' symbols are thinned to this many bytes' worth, or they would outweigh the rest."""
_CROP = 80
_SLOTS = max(HISTORIES.values())
_CHROMA_WORTH = 0.25
_LAYER_WORTH = {"filter": 0.7, "refine": 0.8}
"""How much less a frame's gain matters for each layer that it is above the base frames."""


class Examples:
    """What has been collected so far, by the name of the symbol model or network. This is a `Recorder`."""

    def __init__(self, random: np.random.Generator) -> None:
        self.symbols: dict[str, list[tuple[Features, Symbols]]] = defaultdict(list)
        self.planes: dict[str, list[Example]] = defaultdict(list)
        self._random = random

    def add_clip(self, toolkit: Toolkit, frames: Sequence[Samples], qp: int, in_order: bool) -> None:
        """Codes a clip as one segment."""
        segment = LossySegment(replace(toolkit, recorder=self), EFFORTS[toolkit.profile.tools], qp, in_order, Stretch())
        self._decisions, self._refining = segment.decisions, toolkit.predictor.name == "flow"
        self._clip: dict[str, list[tuple[Features, Symbols]]] = defaultdict(list)
        share = _CLIP_BYTES / sum(len(frame.payload) + 1 for frame in segment.code(frames))
        for name, (features, symbols) in _joined(self._clip).items():
            kept = self._random.random(len(symbols)) < share
            self.symbols[name].append((features[kept], symbols[kept]))

    def add_symbols(self, name: str, features: Features, symbols: Symbols) -> None:
        self._clip[name].append((features, symbols))

    def add_filtered(self, number: int, candidates: Candidates, qp: int) -> None:
        if self._wanted("filter", _CHROMA_WORTH if number else 1):
            self._keep("filter", number, candidates, qp)

    def add_compensated(self, moved: Compensated) -> None:
        if self._refining and moved.history and self._wanted("refine", 1):
            matches = match_history(moved, _SLOTS, 1)
            for number in (0, int(self._random.integers(1, 3)))[: 1 + (self._random.random() < _CHROMA_WORTH)]:
                self._keep("refine", number, refinement_candidates(moved, matches, _SLOTS, number), moved.qp)

    def joined_symbols(self) -> Mapping[str, tuple[Features, Symbols]]:
        """Each symbol model's contexts and symbols, in the order coded."""
        return _joined(self.symbols)

    def _wanted(self, name: str, worth: float) -> bool:
        return bool(self._random.random() < worth * _LAYER_WORTH[name] ** self._decisions.plan.layer)

    def _keep(self, name: str, number: int, candidates: Candidates, qp: int) -> None:
        rows, columns = (self._crop(side) for side in candidates.shape)
        stack = candidates.stack[:, rows, columns]
        differences = stack.astype(np.float32)
        differences[0] = self._decisions.plan.target[number][rows, columns]
        differences = (differences - stack[0]) / np.float32(frame_spacing(qp))
        patches = tuple(slice(side.start // PATCH, side.stop // PATCH) for side in (rows, columns))
        self.planes[name].append(Example(candidates.features[patches].copy(), differences.astype(np.float16)))

    def _crop(self, side: int) -> slice:
        """Parts of many planes teach more than a few whole ones."""
        start = PATCH * int(self._random.integers(max(side - _CROP, 0) // PATCH + 1))
        return slice(start, min(start + _CROP, side))


def _joined(batches: Mapping[str, list[tuple[Features, Symbols]]]) -> dict[str, tuple[Features, Symbols]]:
    return {
        name: (np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs]))
        for name, pairs in batches.items()
    }
