"""The fast executor. Each layer runs in onnxruntime or in a numba kernel, whichever is faster on this processor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from lfpcodec.inference import winograd
from lfpcodec.inference.device import Device, cuda_device
from lfpcodec.inference.kernels import run_kernel
from lfpcodec.inference.network import Addition, Array, CellOutput, CellUpdate, Convolution, Lookup, Network
from lfpcodec.inference.onnx_graph import write_onnx

STRIP_BYTES = 64 << 20
"""About the most that a strip's intermediate values take at once."""


class _Stage(NamedTuple):
    inputs: Sequence[int]
    outputs: Sequence[int]
    run: Callable[..., Sequence[Array]]


class Executor:
    """Runs a network on [batch, rows, columns, channels] arrays of any size. It may be called from several threads."""

    def __init__(
        self, network: Network, threads: int = 1, device: Device = "cpu", strip_bytes: int = STRIP_BYTES
    ) -> None:
        self.network = network
        self._last_use = network.last_uses
        self._stages = self._plan(threads) if device == "cpu" else [_on_gpu(network)]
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
        own = self._kernel_stages(threads)
        stages = []
        for in_kernels, run in groupby(self.network.numbered_layers, lambda item: item[0] in own):
            layers = dict(run)
            if in_kernels:
                stages += [own[number] for number in layers if number in own[number].outputs]
            else:
                inputs = sorted({source for layer in layers.values() for source in layer.sources} - set(layers))
                outputs = [number for number in layers if self._last_use[number] > max(layers)]
                graph = write_onnx(self.network, list(layers), inputs, outputs)
                stages.append(_Stage(inputs, outputs, _session(graph, inputs, threads)))
        return stages

    def _kernel_stages(self, threads: int) -> dict[int, _Stage]:
        """The stage of each layer that numba runs. A convolution shares one with an addition that alone uses it."""
        layers, values, stages = dict(self.network.numbered_layers), self.network.values, {}
        for number, layer in layers.items():
            if isinstance(layer, Lookup | CellUpdate | CellOutput):
                stages[number] = _Stage(layer.sources, [number], partial(run_kernel, layer, threads))
            elif isinstance(layer, Convolution) and winograd.suits_layer(layer) and winograd.suits_processor():
                after, sources, last, sum_offset = layers.get(number + 1), [*layer.sources], number, 0
                if isinstance(after, Addition) and self._last_use[number] == number + 1 and min(after.sources) < number:
                    sources, last = [*sources, min(after.sources)], number + 1
                    sum_offset = after.zero_point - layer.zero_point - values[sources[-1]].zero_point
                run = winograd.Winograd(layer, values[sources[0]].zero_point, sum_offset, threads)
                stages[number] = stages[last] = _Stage(sources, [last], run)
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


def _on_gpu(network: Network) -> _Stage:
    device = cuda_device()
    from lfpcodec.inference.twin import Twin  # imports torch

    return _Stage(range(len(network.inputs)), network.outputs, Twin(network, device))


def _session(graph: bytes, inputs: Sequence[int], threads: int) -> Callable[..., Sequence[Array]]:
    import onnxruntime  # it is slow to import, and may have no layer to run

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False  # it would keep a plan for every input size
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [str(number) for number in inputs]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))
