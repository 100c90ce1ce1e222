"""What a predictor costs: parameters, multiply-adds, speed and memory."""

import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice
from statistics import median
from typing import TYPE_CHECKING, Any, cast

from lfpcodec.eval.benchmarks.isolation import peak_memory
from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement
from lfpcodec.inference.device import Device
from lfpcodec.inference.model import Model
from lfpcodec.inference.network import Array, Convolution
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.prediction import predict_frames
from lfpcodec.predictors.registry import load_predictor, load_target, restore_predictor

if TYPE_CHECKING:
    from lfpcodec.inference.executor import Executor

START_UP_FRAMES = 3
"""A predictor may meet new kernels until it has seen this many frames."""
TIMED_FRAMES = range(3, 21)
ENOUGH_SECONDS = 2.0


class _CountingModel(Model):
    """Adds up the multiply-adds of its networks as they run, since a predictor may run any of them at any size."""

    multiply_adds = 0.0

    def executor(self, *arguments: Any, **options: Any) -> "Executor":
        return cast("Executor", _CountingExecutor(super().executor(*arguments, **options), self))


class _CountingExecutor:
    def __init__(self, executor: "Executor", model: _CountingModel) -> None:
        self._executor, self._model, self._work = executor, model, executor.network.multiply_adds

    def __call__(self, *inputs: Array, **options: Any) -> tuple[Array, ...]:
        self._model.multiply_adds += self._work * inputs[0][..., 0].size
        return self._executor(*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)


def measure_cost(clip: Clip, name: str, threads: int, device: Device = "cpu") -> Measurement:
    """Call it in a fresh process. Multiply-adds are the networks', for all planes, per luma pixel."""
    predictor = load_predictor(name)
    model = _CountingModel(predictor.model.data, device) if predictor.model and predictor.model.networks else None
    if model:
        predictor = restore_predictor(predictor.name, model)
    frames = list(islice(clip.read(), START_UP_FRAMES + TIMED_FRAMES[0]))
    steps = predict_frames(predictor, cycle(frames + frames[-2:0:-1]), threads)  # to and fro, so that it has no cut
    for _ in range(START_UP_FRAMES):
        next(steps)
    before = model.multiply_adds if model else 0
    seconds: list[float] = []
    while len(seconds) < TIMED_FRAMES[0] or (len(seconds) < TIMED_FRAMES[-1] and sum(seconds) < ENOUGH_SECONDS):
        started = time.perf_counter()
        next(steps)
        seconds.append(time.perf_counter() - started)
    figures = {"frames_per_second": 1 / median(seconds), "threads": threads, **peak_memory()}
    work = (model.multiply_adds - before) / len(seconds) if model else _torch_multiply_adds(steps)
    pixels = clip.pixels / clip.frames
    return Measurement(figures | {"parameters": _parameters(predictor), "multiply_adds_per_pixel": work / pixels})


def _torch_multiply_adds(steps: Iterator[object]) -> float:
    """Those of the next step, if a plugin has loaded torch."""
    if "torch" not in sys.modules:
        return 0
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        next(steps)
    return float(counter.get_total_flops() / 2)


def _parameters(predictor: Predictor) -> int:
    if model := predictor.model:
        if isinstance(stated := model.metadata.get("parameters"), int):
            return stated
        layers = [layer for network in model.networks.values() for layer in network.layers]
        return sum(layer.weight.size + layer.bias.size for layer in layers if isinstance(layer, Convolution))
    if issubclass(load_target(predictor.name), Predictor):
        return 0
    from lfpcodec.training.weights import build_network

    return sum(weights.numel() for weights in build_network(predictor.name, {}, False).parameters())
