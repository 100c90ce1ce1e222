"""What is learned about one kind of plane in one part of the frame, and the bytes of the bands that it codes."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Coder, finish, new_reader, new_writer
from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.guides import Kind, list_guides
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, check_arithmetic
from lfpcodec.coding.lossless.mixture import OUTCOME_ROWS
from lfpcodec.coding.lossless.network import POWER, WEIGHTS, new_network, weight_count
from lfpcodec.coding.lossless.regression import FITS, factor_size, new_fits, window_size
from lfpcodec.coding.lossless.samples import Places, Settings, Windows, code_band
from lfpcodec.coding.lossless.taps import LEFT, choose_taps
from lfpcodec.coding.lossless.wavefront import MARGIN, RING, SOURCE, Sheet, new_ring
from lfpcodec.errors import ModelError

WEIGHT_SCALE = 4096
"""A model's table KIND.weights is the weights times this. KIND.powers is log2 of their mean square gradients."""

BATCH = 4  # blocks
_SETTLING = 250_000  # samples; until then the network learns up to three times as fast

Recorder = Callable[[Kind, Floats], None]
"""Takes examples to train on: a row for each block, with its inputs and then its outcome."""


class Band(NamedTuple):
    """Some rows of a plane. `guides` covers them and their surroundings, with its own corner at `corner`."""

    guides: Floats
    corner: tuple[int, int]
    top: int
    left: int
    height: int
    width: int
    peak: int
    max_error: int

    @property
    def stored_bytes(self) -> int:
        """Its size as plain samples. Data of just this size is that, and coded data is shorter."""
        return -(-self.height * self.width * self.peak.bit_length() // 8)


@lru_cache(maxsize=64)
def _address_taps(design: Design, kind: Kind, ring: tuple[int, ...]) -> tuple[Places, NDArray[np.int64]]:
    """The taps as `code_band` takes them, for a ring of this shape."""
    taps = choose_taps(design, kind)
    layers = {guide: SOURCE + number for number, guide in enumerate(list_guides(design, kind))}
    lists = [[(LEFT, taps.spike)], taps.unit, taps.fits, *taps.windows, *taps.groups, taps.network]
    places = [(layers.get(guide, guide), *offset) for part in lists for tap in part for guide, *offset in tap]
    layer, down, across = np.array(places).T
    fronts = (np.arange(RING)[:, None] + across + 2 * down) % RING
    addresses = np.ravel_multi_index((fronts, layer, MARGIN + down), ring)
    return addresses.astype(np.int32), np.array([len(group) for group in taps.groups], np.int64)


class Learner:
    """It starts from the trained network in `tables`. Only one thread may use it at a time."""

    def __init__(
        self, design: Design, kind: Kind, tables: Mapping[str, NDArray[Any]], recorder: Recorder | None
    ) -> None:
        self._design, self._kind, self._recorder, self._seen = design, kind, recorder, 0
        self._masks = np.pad(np.array(choose_taps(design, kind).subsets, np.float32), ((0, 0), (0, 1)))
        self._fits = aligned_zeros(FITS + self._masks.shape[1], self._masks.shape[1])
        self._parameters = aligned_zeros(2, weight_count(design.widths))
        weights, powers = (tables.get(f"{kind.name}.{part}", np.zeros(0)) for part in ("weights", "powers"))
        if not weights.shape == powers.shape == self._parameters.shape[1:]:
            raise ModelError("the stream names a model that isn't one for lossless coding with its preset")
        self._parameters[WEIGHTS] = weights.astype(np.int16) / WEIGHT_SCALE
        self._parameters[POWER] = np.ldexp(1.0, powers.astype(np.int8).clip(-20, 40))

    def encode(self, band: Band) -> tuple[bytes, Floats]:
        """Returns the band's data, and what `decode` will. A band that would grow is stored, and teaches nothing."""
        before = self._fits.copy(), self._parameters.copy(), self._seen
        writer = new_writer(band.stored_bytes)
        out, data = self._code(writer, band), finish(writer)
        if data is not None and len(data) < band.stored_bytes:
            return data, out
        self._fits[:], self._parameters[:], self._seen = before
        top, left = band.top - band.corner[0], band.left - band.corner[1]
        samples = band.guides[0, top : top + band.height, left : left + band.width].astype(np.uint16)
        data = np.packbits((samples[..., None] >> np.arange(band.peak.bit_length(), dtype=np.uint16)) & 1).tobytes()
        return data, self.decode(band, data)

    def decode(self, band: Band, data: bytes) -> Floats:
        """Returns the band's samples and their least-squares predictions, [2, height, width]."""
        if len(data) != band.stored_bytes:
            return self._code(new_reader(data), band)
        shape = band.height, band.width, band.peak.bit_length()
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=shape[0] * shape[1] * shape[2]).reshape(shape)
        return np.array([np.minimum(bits @ (1 << np.arange(shape[2])), band.peak)] * 2, np.float32)

    def _code(self, coder: Coder, band: Band) -> Floats:
        check_arithmetic()
        design, ring, blocks = self._design, new_ring(len(band.guides), band.height), -(-band.height // LANES)
        sheet = Sheet(ring, band.guides, band.top - band.corner[0], band.left - band.corner[1], band.height, band.width)
        sizes = [len(taps) for taps in choose_taps(design, self._kind).windows]
        windows = Windows(
            np.array(sizes, np.int64),
            np.array([window[1:] for window in design.windows], np.float32),
            aligned_zeros(len(sizes), blocks + 1, window_size(max(sizes))),
            aligned_zeros(factor_size(max(sizes))),
        )
        models = new_fits(self._fits, self._masks), windows, new_network(design.widths, self._parameters, BATCH)
        rate = design.rate * (1 + 2 / (1 + self._seen / _SETTLING))
        periods = design.refit_period if self._seen else 1, design.learning_period
        settings = Settings(band.peak, band.max_error, band.top, band.left, design.curves, *periods, rate, design.keep)
        out = np.empty((2, band.height, band.width), np.float32)
        room = blocks * (band.width + 2 * LANES) if self._recorder else 0
        examples = np.empty((room, (design.widths[0] + OUTCOME_ROWS) * LANES), np.float32)
        count = code_band(coder, sheet, _address_taps(design, self._kind, ring.shape), models, settings, out, examples)
        self._seen += band.height * band.width
        if self._recorder:
            self._recorder(self._kind, examples[:count])
        return out
