"""One round of training the lossy coder's learned tools in the closed loop: code clips, then learn from that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from lfpcodec.bitstream.header import HASH_DIGITS
from lfpcodec.coding.filters import loop_filter
from lfpcodec.coding.parameters import CodingParameters, Preset
from lfpcodec.coding.profile import FILTER, SYNTAX, choose_profile
from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.files import create_output
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import MODELS
from lfpcodec.predictors.flow.networks import REFINEMENTS, Blend
from lfpcodec.predictors.flow.predictor import FlowPredictor
from lfpcodec.predictors.previous import PreviousPredictor
from lfpcodec.training.data.footage import GEOMETRY
from lfpcodec.training.quantisation.export import count_parameters, export
from lfpcodec.training.trainers.enhancers import Example, Goal, enhancer, train_enhancer
from lfpcodec.training.trainers.symbols import train_symbols
from lfpcodec.training.trainers.tool_examples import Examples
from lfpcodec.video.samples import Samples

FLOW = "flow"
_TRAINED = (SYNTAX, FILTER, FLOW)
WEIGHTS = "enhancers.safetensors"

Log = Callable[[str], object]


class _Enhancer(NamedTuple):
    model: str
    examples: str
    width: int
    blocks: int
    share: float  # of the steps


ENHANCERS = {
    "fast": _Enhancer(FILTER, "filter", 16, 0, 0.3),
    "medium": _Enhancer(FILTER, "filter", 32, 1, 1),
    "slow": _Enhancer(FILTER, "filter", 48, 3, 1),
    "refine_medium": _Enhancer(FLOW, "refine", 32, 1, 1),
    "refine_slow": _Enhancer(FLOW, "refine", 64, 2, 1),
}

_FILTER_PORTS = Blend(loop_filter.FEATURES, loop_filter.HYPOTHESES)
_GOALS = {FILTER: Goal((3, 8, 9, 10, 11), 100.0, 0.0), FLOW: Goal((1, 2, 3, 4, 7, 10, 13), 0.8, 0.05)}
"""The filter's errors are final. A prediction's may yet be coded, and then it helps to have foreseen them."""
_PRESETS: tuple[Preset, ...] = ("fast", "medium", "medium", "medium", "medium", "medium", "slow")
_SYMBOL_STEPS = {"coefficient": 7.5, "qp_offset": 0.125, "remainder": 0.25, "reference": 0.25}
_INERTIA, _DAMPING = {"coefficient": 1024, "vector_length": 1024}, 6


def collect(clips: Iterable[Sequence[Samples]], folder: Path, seed: int) -> Examples:
    """Codes clips at all QPs and presets, in both orders, and in low delay with `previous` as well as `flow`."""
    random = np.random.default_rng(seed)
    models = {name: _load(folder, name) for name in _TRAINED}
    examples, flow = Examples(random), FlowPredictor(FLOW, models[FLOW])
    for frames in clips:
        in_order = bool(random.random() < 0.6)
        qp = int(random.integers(19, 41) if random.random() < 0.88 else random.integers(2, 52))
        predictor = PreviousPredictor("previous") if in_order and random.random() < 0.25 else flow
        parameters = CodingParameters(_PRESETS[random.integers(len(_PRESETS))])
        examples.add_clip(Toolkit(GEOMETRY, choose_profile(1, parameters), predictor, models), frames, qp, in_order)
    return examples


def keep_earlier(folder: Path) -> None:
    """Copies the models that a round will replace to names with their hashes, since streams may need them."""
    for name in _TRAINED:
        if (path := folder / f"{name}.lfpm").exists():
            model = Model.load(path)
            model.save(path.with_stem(f"{name}-{model.digest[:HASH_DIGITS]}"))


def train_syntax(examples: Examples, folder: Path, steps: int, log: Log) -> None:
    """Goes on training every symbol model."""
    tables = dict(_load(folder, SYNTAX).tables)
    for name, (features, symbols) in examples.joined_symbols().items():
        own_steps = max(int(steps * _SYMBOL_STEPS.get(name, 0.625)), 50)
        network = train_symbols(name, tables, features, symbols, own_steps, _prefixed(name, log))
        tables |= network.tables(name, _INERTIA.get(name, 400), _DAMPING)
    Model.build(tables=tables).save(folder / f"{SYNTAX}.lfpm")


def train_network(name: str, examples: Examples, folder: Path, steps: int, log: Log) -> None:
    """Goes on training one of ENHANCERS from its float weights."""
    plan, weights = ENHANCERS[name], safetensors.torch.load_file(_latest(folder, WEIGHTS))
    features, hypotheses = REFINEMENTS.get(name, _FILTER_PORTS)
    planes = [
        Example(plane.features[..., :features], plane.differences)
        for plane in examples.planes[plan.examples]
        if len(plane.differences) <= hypotheses
    ]
    torch.manual_seed(0)
    network = enhancer(features, hypotheses, plan.width, plan.blocks)
    named = nn.ModuleDict({name: network})
    named.load_state_dict(weights, strict=False)
    own_steps = max(int(steps * plan.share), 10)
    quantised = train_enhancer(network, planes, _GOALS[plan.model], own_steps, _prefixed(name, log))
    _save_weights(folder / WEIGHTS, weights | named.state_dict())
    model = _load(folder, plan.model)
    networks = model.networks | {name: export(quantised)}
    metadata = model.metadata | {"parameters": count_parameters(networks.values())}
    Model.build(networks=networks, tables=model.tables, metadata=metadata).save(folder / f"{plan.model}.lfpm")


def _latest(folder: Path, name: str) -> Path:
    return (folder if (folder / name).exists() else MODELS) / name


def _load(folder: Path, name: str) -> Model:
    return Model.load(_latest(folder, f"{name}.lfpm"))


def _save_weights(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    with create_output(path, overwrite=True) as file:
        file.write(safetensors.torch.save({key: tensor.contiguous() for key, tensor in weights.items()}))


def _prefixed(name: str, log: Log) -> Log:
    return lambda line: log(f"{name}: {line}")
