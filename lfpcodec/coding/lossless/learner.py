"""What is learned about one kind of plane in one tile."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import REACH, SOURCE, Kind, list_guides
from lfpcodec.coding.lossless.lane_coder import LaneCoder
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, check_arithmetic
from lfpcodec.coding.lossless.levels import Scale
from lfpcodec.coding.lossless.mixture import OUTCOME_ROWS
from lfpcodec.coding.lossless.network import load_parameters, new_network
from lfpcodec.coding.lossless.regression import FITS, new_fits
from lfpcodec.coding.lossless.samples import Addresses, Settings, code_area
from lfpcodec.coding.lossless.strips import Sheet
from lfpcodec.coding.lossless.taps import choose_taps
from lfpcodec.coding.lossless.windows import new_windows
from lfpcodec.coding.lossless.workspace import Workspace

BATCH = 4  # blocks
_HURRY = 512  # blocks
_SETTLING = 16_000  # blocks; until then the network learns up to three times as fast

Recorder = Callable[[Kind, Floats], None]
"""Takes examples to train on: a row for each block, with its inputs and then its outcome."""


def table_name(kind: Kind) -> str:
    """Not format 1's, whose networks may have the same shape but take other inputs."""
    return f"strips.{kind.name}"


@lru_cache(maxsize=64)
def _offsets(design: Design, kind: Kind, columns: int) -> tuple[NDArray[np.int32], list[slice]]:
    """`Addresses.offsets` for a ring with so many columns, and where each of its lists lies."""
    taps = choose_taps(design, kind)
    layers = {guide: SOURCE + number for number, guide in enumerate(list_guides(design, kind))}
    lists: list[list[Any]] = [[taps.spikes], [taps.unit], [taps.fits], taps.windows, [*taps.groups, taps.network]]
    parts = [[place for each in part for tap in each for place in tap] for part in lists]
    layer, down, across = np.array([(layers.get(guide, guide), *offset) for part in parts for guide, *offset in part]).T
    ends = np.cumsum([len(part) for part in parts]).tolist()
    offsets = np.array([down, (layer * columns + REACH + across) * LANES], np.int32)
    return offsets, [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]


class Learner:
    """It starts from the trained network in `tables`. Only one thread may use it at a time."""

    def __init__(
        self, design: Design, kind: Kind, tables: Mapping[str, NDArray[Any]], recorder: Recorder | None
    ) -> None:
        self.kind, self._design, self._recorder, self._seen = kind, design, recorder, 0
        taps = choose_taps(design, kind)
        masks = np.array([[*subset, 0] for subset in taps.subsets], np.float32)
        self._fits = new_fits(aligned_zeros(FITS + masks.shape[1], masks.shape[1]), masks)
        self._network = new_network(design.widths, load_parameters(design.widths, tables, table_name(kind)), BATCH)
        self._groups, self._window_sizes = np.array([*map(len, taps.groups)], np.int64), [*map(len, taps.windows)]

    def code(
        self, coder: LaneCoder, sheet: Sheet, corner: tuple[int, int], scale: Scale, out: Floats, space: Workspace
    ) -> None:
        """Codes the sheet's area into `out`, as `code_area` does. `corner` is the tile's in its plane."""
        check_arithmetic()
        design, blocks = self._design, sheet.span * sheet.turns
        offsets, parts = _offsets(design, self.kind, sheet.ring.shape[2])
        places = np.empty(offsets.shape[1], np.int32)
        spikes, unit, fits, windows, inputs = (places[part] for part in parts)
        taps = Addresses(offsets, places, spikes, unit, fits, windows, inputs, self._groups)
        models = self._fits, new_windows(design.windows, self._window_sizes, sheet.span, space), self._network
        settings = Settings(
            scale.peak,
            scale.max_error,
            corner[0] + sheet.area.top,
            corner[1] + sheet.area.left,
            design.curves,
            _HURRY - self._seen,
            design.refit_period,
            design.learning_period,
            design.rate * (1 + 2 / (1 + self._seen / _SETTLING)),
            design.keep,
        )
        examples = np.empty((blocks if self._recorder else 0, (design.widths[0] + OUTCOME_ROWS) * LANES), np.float32)
        count = code_area(coder, sheet, taps, models, settings, out, examples)
        self._seen += blocks
        if self._recorder:
            self._recorder(self.kind, examples[:count])
