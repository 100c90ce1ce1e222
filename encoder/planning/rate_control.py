"""Chooses each frame's QP so that a run of frames meets its budget."""

import math
from collections.abc import Sequence
from itertools import cycle, islice

HALVING = 5.5
"""About how far the QP rises for the bits to halve."""
PACKET_BITS = 48
LOWEST, HIGHEST = 0, 63

_MEMORY = 0.6
_STEEPEST_FALL = 1.0
"""From frame to frame. A frame that costs next to nothing tells little about what it would at a far lower QP."""
_KEY = -1


class RateControl:
    """Spreads what is owed over the next `horizon` frames, or over those that are left if they are fewer.

    A frame's cost is its bits at QP 0, were they to halve steadily. `layers` is the cycle of layers in coding
    order, and `shares` the usual cost of each layer's frames over a key frame's, until some have been seen.
    """

    def __init__(
        self, frame_bits: float, frames: int, layers: Sequence[int], shares: Sequence[float], horizon: int
    ) -> None:
        self.frames_left = frames
        self._frame_bits, self._layers, self._horizon = frame_bits - PACKET_BITS, layers, horizon
        self._shares = {_KEY: 1.0, **dict(enumerate(shares))}
        self._costs: dict[int, float] = {}
        self._scale = self._qp = 0.0
        self._owed, self._position = 0.0, 0

    def choose(self, index: int) -> float:
        """The QP of the next frame, which is `index` frames after its key frame."""
        count = max(min(self.frames_left, self._horizon if index else self._horizon + 24), 1)
        layers = list(islice(cycle(self._layers), self._position, self._position + count)) if index else [_KEY]
        layers += islice(cycle(self._layers), count - len(layers))
        cost = sum(self._costs.get(layer, self._scale * self._shares[layer]) for layer in layers)
        budget = max(count * self._frame_bits - self._owed, count * self._frame_bits / 6, 1)
        floor = max(self._qp - _STEEPEST_FALL, LOWEST) if index else LOWEST
        return min(max(HALVING * math.log2((cost + 1) / budget), floor), HIGHEST)

    def forget(self) -> None:
        """Drops the costs that a rehearsal taught."""
        self._costs.clear()

    def learn(self, index: int, layer: int, qp: float, bits: int) -> None:
        """Takes what a frame cost, in a rehearsal or in the stream."""
        layer, cost = layer if index else _KEY, bits * 2 ** (qp / HALVING)
        memory = _MEMORY ** (1 / max(self._layers.count(layer), 1))
        self._costs[layer] = memory * self._costs.get(layer, cost) + (1 - memory) * cost
        self._scale, self._qp = self._costs[layer] / self._shares[layer], qp

    def spend(self, index: int, bits: int) -> None:
        """Charges a frame of the stream to the budget."""
        self._owed += bits - self._frame_bits
        self._position = (self._position + 1) % len(self._layers) if index else 0
        self.frames_left -= 1
