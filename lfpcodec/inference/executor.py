"""The fast executor: onnxruntime for convolutions and additions, with kernels for the layers between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
import onnxruntime

from lfpcodec.inference.network import Addition, Array, CellOutput, CellUpdate, Convolution, Layer, Lookup, Network
from lfpcodec.inference.onnx_graph import write_onnx

STRIP_BYTES = 64 << 20
"""About the most that a strip's intermediate values take at once."""


class _Stage(NamedTuple):
    inputs: Sequence[int]
    outputs: Sequence[int]
    run: Callable[..., Sequence[Array]]


class Executor:
    """Runs a network on [batch, rows, columns, channels] arrays of any size. It may be called from several threads."""

    def __init__(self, network: Network, threads: int = 1, strip_bytes: int = STRIP_BYTES) -> None:
        self.network = network
        self._last_use = {source: number for number, layer in network.numbered_layers for source in layer.sources}
        self._last_use.update(dict.fromkeys(network.outputs, len(network.values)))
        self._stages = self._plan(threads)
        self._alignment = max(value.stride for value in network.values)
        self._margin = self._align(max(value.reach for value in network.values))
        self._strip_pixels = int(strip_bytes / self._bytes_per_pixel())

    def __call__(self, *inputs: Array, reuse: Sequence[Array] | None = None) -> tuple[Array, ...]:
        """Returns one array for each output. A large frame's are written to `reuse` if given, which may be inputs."""
        batch, rows, columns = size = inputs[0].shape[:3]
        expected = [((*size, value.channels), np.dtype(value.dtype)) for value in self.network.inputs]
        if [(array.shape, array.dtype) for array in inputs] != expected:
            raise ValueError(f"the network takes {expected}, not {[(a.shape, a.dtype) for a in inputs]}")
        if 0 < batch * rows * columns <= self._strip_pixels:
            return self._run(inputs)
        formats = [self.network.values[output] for output in self.network.outputs]
        out = reuse or [
            np.empty((batch, -(-rows // f.stride), -(-columns // f.stride), f.channels), f.dtype) for f in formats
        ]
        if 0 in size:
            return tuple(out)
        height = self._align(max(self._strip_pixels // (batch * columns), 2 * self._margin, 1))
        finished: list[tuple[Array, Array]] = []
        for top in range(0, rows, height):
            start = max(top - self._margin, 0)
            results = self._run([array[:, start : top + height + self._margin] for array in inputs])
            _write(finished)  # one strip late, because this strip's margin had to read the old rows
            finished = [
                (whole[:, top // f.stride : (top + height) // f.stride], result[:, (top - start) // f.stride :])
                for whole, result, f in zip(out, results, formats, strict=True)
            ]
        _write(finished)
        return tuple(out)

    def _run(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        values = {number: np.ascontiguousarray(array) for number, array in enumerate(inputs)}
        for stage in self._stages:
            values.update(zip(stage.outputs, stage.run(*(values[n] for n in stage.inputs)), strict=True))
            values = {n: array for n, array in values.items() if self._last_use.get(n, 0) > stage.outputs[-1]}
        return tuple(values[output] for output in self.network.outputs)

    def _plan(self, threads: int) -> list[_Stage]:
        stages = []
        runs = groupby(self.network.numbered_layers, lambda item: isinstance(item[1], Convolution | Addition))
        for in_onnxruntime, run in runs:
            layers = dict(run)
            if in_onnxruntime:
                inputs = sorted({source for layer in layers.values() for source in layer.sources} - set(layers))
                outputs = [number for number in layers if self._last_use[number] > max(layers)]
                graph = write_onnx(self.network, list(layers), inputs, outputs)
                stages.append(_Stage(inputs, outputs, _session(graph, inputs, threads)))
            else:
                stages += [_Stage(layer.sources, [number], _kernel(layer, threads)) for number, layer in layers.items()]
        return stages

    def _bytes_per_pixel(self) -> float:
        sizes = [v.channels * (1 + v.cell) / v.stride**2 for v in self.network.values]
        return max(
            sum(size for earlier, size in enumerate(sizes[: number + 1]) if self._last_use.get(earlier, 0) >= number)
            for number, _ in self.network.numbered_layers
        )

    def _align(self, rows: int) -> int:
        return -(-rows // self._alignment) * self._alignment


def _write(strips: Sequence[tuple[Array, Array]]) -> None:
    for target, result in strips:
        target[...] = result[:, : target.shape[1]]


def _session(graph: bytes, inputs: Sequence[int], threads: int) -> Callable[..., Sequence[Array]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False  # it would keep a plan for every input size
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [str(number) for number in inputs]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def _kernel(layer: Layer, threads: int) -> Callable[..., Sequence[Array]]:
    from lfpcodec.inference.kernels import run_kernel  # numba is slow to import, and most networks need no kernel

    return lambda *arrays: [run_kernel(cast("Lookup | CellUpdate | CellOutput", layer), arrays, threads)]
