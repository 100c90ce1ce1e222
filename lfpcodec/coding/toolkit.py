"""All that is fixed for a stream, gathered for the coding tools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lfpcodec.coding.parameters import CodingParameters
    from lfpcodec.coding.symbol_model import Recorder
    from lfpcodec.inference.model import Model
    from lfpcodec.predictors.base import Predictor
    from lfpcodec.video.geometry import Geometry


@dataclass(frozen=True)
class Toolkit:
    """`models` holds each of `parameters.shared_models`. `threads` never changes a result.

    Training sets `recorder` to collect what the symbol models see.
    """

    geometry: Geometry
    parameters: CodingParameters
    predictor: Predictor
    models: Mapping[str, Model]
    threads: int = 1
    recorder: Recorder | None = None
