"""All that is fixed for a stream, gathered for the coding tools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from lfpcodec.coding.entropy.symbol_model import SymbolRecorder
    from lfpcodec.coding.filters.enhancement import Candidates
    from lfpcodec.coding.inter.compensation import Compensated
    from lfpcodec.coding.profile import Profile
    from lfpcodec.inference.model import Model
    from lfpcodec.predictors.base import Predictor
    from lfpcodec.video.geometry import Geometry

    class Recorder(SymbolRecorder, Protocol):
        """Collects what the learned tools see, to train them on."""

        def add_filtered(self, number: int, candidates: Candidates, qp: int) -> None:
            """Takes the loop filter's view of a plane."""

        def add_compensated(self, moved: Compensated) -> None:
            """Takes what the predictor may refine."""


@dataclass(frozen=True)
class Toolkit:
    """`models` holds each of `profile.models`. `threads` never changes a result."""

    geometry: Geometry
    profile: Profile
    predictor: Predictor
    models: Mapping[str, Model]
    threads: int = 1
    recorder: Recorder | None = None
