"""Runs the lossy encoder on clips, and collects what its learned parts see, to train them on."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lfpcodec.coding.correction import MARGIN, Terms, Weights
from lfpcodec.coding.enhancement import Tensor, wanted_output
from lfpcodec.coding.picture import Samples
from lfpcodec.coding.range_coder import Symbols
from lfpcodec.coding.symbol_model import Features
from lfpcodec.coding.toolkit import Toolkit
from lfpcodec.encoder.frame import Decisions
from lfpcodec.encoder.segment import LossySegment
from lfpcodec.training.enhancers import Example


class Examples:
    """What has been collected so far, by the name of the symbol model or network."""

    def __init__(self) -> None:
        self.symbols: dict[str, list[tuple[Features, Symbols]]] = defaultdict(list)
        self.planes: dict[str, list[Example]] = defaultdict(list)
        self.inputs: dict[str, deque[Tensor]] = defaultdict(deque)

    def add_clip(self, toolkit: Toolkit, frames: Sequence[Samples], qp: int, in_order: bool) -> None:
        """Codes a clip as one segment."""
        toolkit = replace(toolkit, recorder=self)
        segment = LossySegment(toolkit, qp, in_order, _Watched(toolkit, self))
        for index, planes in enumerate(frames):
            deque(segment.push(index, planes), 0)
        deque(segment.flush(), 0)

    def add_symbols(self, name: str, features: Features, symbols: Symbols) -> None:
        self.symbols[name].append((features, symbols))

    def add_input(self, name: str, tensor: Tensor) -> None:
        self.inputs[name].append(tensor)

    def joined_symbols(self) -> Mapping[str, tuple[Features, Symbols]]:
        """Each symbol model's contexts and symbols, in the order coded."""
        return {
            name: (np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs]))
            for name, pairs in self.symbols.items()
        }


class _Watched(Decisions):
    """A network's suggestion always goes into a correction, which is where the source is at hand."""

    def __init__(self, toolkit: Toolkit, examples: Examples) -> None:
        super().__init__(toolkit)
        self._examples = examples

    def weights(self, number: int, terms: Terms, last: Weights, final: bool) -> Weights:
        name = "filter" if final else "refine"
        if self._examples.inputs[name]:
            plane = terms.planes[0, MARGIN:-MARGIN, MARGIN : MARGIN + terms.columns]
            wanted = wanted_output(self._plan.target[number] - plane, self._header.plane_qp(number))
            worth = (0.2 if number else 1) * (0.75**self._plan.layer if final else 0.85**self._plan.layer)
            self._examples.planes[name].append(Example(self._examples.inputs[name].popleft(), wanted, worth))
        return super().weights(number, terms, last, final)
