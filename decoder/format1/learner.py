"""What is learned about one kind of plane in one part of the frame, and the bytes of the bands that it reads."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfpcodec.coding.lossless.binary import Coder, new_reader
from lfpcodec.coding.lossless.design import Design
from lfpcodec.coding.lossless.features import Places
from lfpcodec.coding.lossless.guides import SOURCE, Kind, list_guides
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, check_arithmetic
from lfpcodec.coding.lossless.network import load_parameters, new_network
from lfpcodec.coding.lossless.places import LEFT
from lfpcodec.coding.lossless.regression import FITS, factor_size, new_fits
from lfpcodec.decoder.format1.samples import Settings, Windows, read_band
from lfpcodec.decoder.format1.taps import choose_taps
from lfpcodec.decoder.format1.wavefront import MARGIN, RING, Sheet, new_ring
from lfpcodec.decoder.format1.windows import window_size

BATCH = 4  # blocks
_SETTLING = 250_000  # samples; until then the network learns up to three times as fast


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
    """The taps as `read_band` takes them, for a ring of this shape."""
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

    def __init__(self, design: Design, kind: Kind, tables: Mapping[str, NDArray[Any]]) -> None:
        self._design, self._kind, self._seen = design, kind, 0
        self._masks = np.pad(np.array(choose_taps(design, kind).subsets, np.float32), ((0, 0), (0, 1)))
        self._fits = aligned_zeros(FITS + self._masks.shape[1], self._masks.shape[1])
        self._parameters = load_parameters(design.widths, tables, kind.name)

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
        models = new_fits(self._fits, self._masks), windows, new_network(design.widths, self._parameters, BATCH, np.inf)
        rate = design.rate * (1 + 2 / (1 + self._seen / _SETTLING))
        periods = design.refit_period if self._seen else 1, design.learning_period
        settings = Settings(band.peak, band.max_error, band.top, band.left, design.curves, *periods, rate, design.keep)
        out = np.empty((2, band.height, band.width), np.float32)
        read_band(coder, sheet, _address_taps(design, self._kind, ring.shape), models, settings, out)
        self._seen += band.height * band.width
        return out
