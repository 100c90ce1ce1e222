"""Trains the networks that lossless coding starts from: `python -m lfpcodec.training.lossless DATA PRESET OUT`.

The coder runs on short clips and records its networks' inputs, which don't depend on the networks. The examples are
then learned by the same kernels that go on learning while a video is coded: first shuffled, and then clip by clip.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from lfpcodec.coding.lossless.design import DESIGNS, Design
from lfpcodec.coding.lossless.guides import KINDS, Kind
from lfpcodec.coding.lossless.lanes import LANES, Floats, aligned_zeros, load
from lfpcodec.coding.lossless.learner import BATCH, table_name
from lfpcodec.coding.lossless.mixture import MAX_SPIKES, OUTCOME_ROWS, differentiate, normalise
from lfpcodec.coding.lossless.network import (
    POWER,
    WEIGHT_SCALE,
    WEIGHTS,
    Network,
    evaluate,
    learn,
    new_network,
    weight_count,
)
from lfpcodec.coding.parameters import CodingParameters, Preset
from lfpcodec.coding.profile import choose_profile
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.encoder.lossless.segment import LosslessSegment
from lfpcodec.errors import InputError
from lfpcodec.inference.model import Model
from lfpcodec.kernels.jit import kernel
from lfpcodec.kernels.simd import convert, store
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.training.data.lossless_clips import Clip, draw_varied_clips

_INPUT_SCALE = 4096
_BATCH = 16
_ROUNDS = 100
_RUN = 2000  # blocks
_RATE = 2.5e-3
_SHARES = {Kind(False, 0): 0.12, Kind(True, 0): 0.46, Kind(True, 1): 0.16, Kind(True, 2): 0.16}
"""Of the training steps. The other kinds get 0.05 each."""


Examples = tuple[NDArray[np.int16], Floats]
"""Inputs and outcomes, with a row for each block. A class here would defeat the kernel cache when run as `__main__`."""


def new_parameters(design: Design, random: np.random.Generator) -> Floats:
    """Random weights, with which the outputs start near zero."""
    parameters = aligned_zeros(2, weight_count(design.widths))
    layers = zip(pairwise(design.widths), (1, 1, 0.1), strict=True)
    parameters[WEIGHTS] = np.concatenate([random.normal(0, gain * (2 / a) ** 0.5, a * b) for (a, b), gain in layers])
    parameters[POWER] = 4
    return parameters


def build_model(networks: dict[Kind, Floats]) -> Model:
    tables: dict[str, NDArray[Any]] = {}
    for kind, parameters in networks.items():
        tables[f"{table_name(kind)}.weights"] = np.rint(parameters[WEIGHTS] * WEIGHT_SCALE).astype(np.int16)
        tables[f"{table_name(kind)}.powers"] = np.frexp(parameters[POWER] + 1e-3)[1].astype(np.int8)
    return Model.build(tables=tables)


def record(clips: Iterable[Clip], preset: Preset, design: Design, predictor: Predictor) -> dict[Kind, Examples]:
    """Codes the clips with tiny, untrained networks, and keeps the examples of one block in seven."""
    design = replace(design, widths=(design.widths[0], LANES, LANES, LANES), learning_period=7, rate=2e-3)
    model = build_model(dict.fromkeys(KINDS, new_parameters(design, np.random.default_rng(0))))
    inputs, outcomes = defaultdict[str, bytearray](bytearray), defaultdict[str, bytearray](bytearray)
    size = design.widths[0] * LANES

    def keep(kind: Kind, rows: Floats) -> None:
        """Byte arrays grow in place. Joining gigabytes of pieces would take twice the memory."""
        inputs[kind.name] += (rows[:, :size] * _INPUT_SCALE).astype(np.int16).tobytes()
        outcomes[kind.name] += rows[:, size:].tobytes()

    for geometry, frames, max_error in clips:
        profile = choose_profile(2, CodingParameters(preset, max_error))
        toolkit = Toolkit(geometry, profile, predictor, {profile.models[0]: model})
        segment = LosslessSegment(toolkit, design, keep)
        for index, planes in enumerate(frames):
            next(segment.push(index, planes))
    if not all(inputs[kind.name] for kind in KINDS):
        raise InputError("training needs moving video in colour")
    return {
        kind: (
            np.frombuffer(inputs[kind.name], np.int16).reshape(-1, size),
            np.frombuffer(outcomes[kind.name], np.float32).reshape(-1, OUTCOME_ROWS * LANES),
        )
        for kind in KINDS
    }


@kernel
def _learn_blocks(network: Network, curves: int, examples: Examples, order: NDArray[np.int64], rate: float) -> None:
    """Learns from the blocks in `order`."""
    outputs = network.units[-network.widths[3] * LANES :]
    for number, block in enumerate(order):
        inputs = examples[0][block]
        for at in range(0, len(inputs), LANES):
            store(network.units, at, convert(load(inputs, at), np.float32) * (1 / _INPUT_SCALE))
        evaluate(network)
        normalise(network.units, outputs, (MAX_SPIKES, curves))
        differentiate(network.units, outputs, (MAX_SPIKES, curves), examples[1][block])
        learn(network, number, rate)


def _learn_shuffled(
    design: Design, parameters: Floats, examples: Examples, blocks: int, random: np.random.Generator
) -> None:
    """Learns what suits all the clips."""
    network = new_network(design.widths, parameters, _BATCH)
    for done in range(_ROUNDS):
        order = random.integers(len(examples[0]), size=blocks // _ROUNDS + _BATCH)
        _learn_blocks(network, design.curves, examples, order, _RATE * min((done + 1) / 3, 1 - done / _ROUNDS))


def _learn_to_adapt(
    design: Design, parameters: Floats, examples: Examples, blocks: int, random: np.random.Generator
) -> None:
    """Reptile meta-learning: adapts to a run of one clip's examples, and keeps a share of the change."""
    runs = blocks // _RUN
    for done in range(runs):
        network = new_network(design.widths, parameters, BATCH)
        before, count = parameters[WEIGHTS].copy(), len(examples[0])
        _learn_blocks(network, design.curves, examples, (random.integers(count) + np.arange(_RUN)) % count, 8e-4)
        parameters[WEIGHTS] = before + (parameters[WEIGHTS] - before) * (0.3 * (1 - done / runs))


def fit(design: Design, examples: dict[Kind, Examples], samples: float, seed: int) -> Model:
    """Trains on about this many samples in all."""
    random = np.random.default_rng(seed)
    networks = {kind: new_parameters(design, random) for kind in KINDS}
    for kind, parameters in networks.items():
        for stage in (_learn_shuffled, _learn_to_adapt):
            stage(design, parameters, examples[kind], int(samples * _SHARES.get(kind, 0.05) / (2 * LANES)), random)
    return build_model(networks)


def main(
    data: Annotated[Path, typer.Argument(help="A folder of videos.")],
    preset: Preset,
    out: Annotated[Path, typer.Argument(help="The model file to write.")],
    clips: Annotated[int, typer.Option(min=1, help="How many short clips to record.")] = 100,
    millions: Annotated[float, typer.Option(help="Millions of samples to learn from, counting repeats.")] = 100,
    seed: int = 0,
) -> None:
    """Train a preset's networks for lossless coding."""
    examples = record(draw_varied_clips(data, clips, seed), preset, DESIGNS[preset], load_predictor("previous"))
    model = fit(DESIGNS[preset], examples, millions * 1e6, seed)
    model.save(out)
    typer.echo(f"Wrote model {model.digest[:12]}")


if __name__ == "__main__":
    typer.run(main)
