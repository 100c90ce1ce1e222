"""A network's known-answer test: the hash of its outputs for a fixed input."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from lfpcodec.inference.network import Array, Network

_SIZE = (2, 7, 13)


def answer(network: Network, run: Callable[..., Sequence[Array]]) -> str:
    """What `run` makes of two noise images: a loud one that saturates layers, and a quiet one that doesn't."""
    inputs = []
    for number, value in enumerate(network.inputs):
        shape = (*_SIZE, value.channels)
        noise = np.frombuffer(hashlib.shake_256(bytes([number])).digest(int(np.prod(shape))), np.uint8)
        centred = (noise.reshape(shape).astype(np.int32) - 128) >> np.array([0, 3]).reshape(2, 1, 1, 1)
        codes = centred * 64 if value.cell else (centred + value.zero_point) % 256
        inputs.append(codes.astype(value.dtype))
    outputs = [output.astype("<i2").tobytes() for output in run(*inputs)]
    return hashlib.sha256(b"".join(outputs)).hexdigest()
