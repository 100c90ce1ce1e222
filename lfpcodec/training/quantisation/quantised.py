"""Quantisation-aware training: a module of our layers, run with the rounding of its integer network."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from lfpcodec.errors import ModelError
from lfpcodec.training.layers import CellOutput, CellUpdate, Conv, JointConv, Table
from lfpcodec.training.rounding import CELL, PIXELS, Format, IntegerWeights, read_cell, round_weights, update_cell

_CANDIDATE_BITS = range(-4, 15)
_SAMPLES = 20_000


class NotQuantisableError(ModelError):
    """A module uses something that has no integer form."""


class Step(NamedTuple):
    """A layer, or None for an addition, and the numbers of the values that it takes."""

    layer: nn.Module | None
    sources: tuple[int, ...]


class Quantised(nn.Module):
    """Takes and returns floats as `module` does, and shares its parameters. Call `calibrate` before use.

    In float32 its results are exactly the exported network's.
    `formats` has each value's format, inputs first. It is part of the state dict.
    """

    def __init__(self, module: nn.Module, inputs: Sequence[Format], outputs: Sequence[Format]) -> None:
        super().__init__()
        self.module = module
        self.input_count = len(inputs)
        self.steps, self.outputs, self._returns_tuple = _trace(module, len(inputs), len(outputs))
        self.formats: list[Format] = []
        self.input_channels: list[int] = []
        self._fixed = dict(enumerate(inputs)) | dict(zip(self.outputs, outputs, strict=True))
        for number, (layer, _) in enumerate(self.steps, self.input_count):
            if isinstance(layer, CellUpdate | CellOutput):
                self._fixed[number] = CELL if isinstance(layer, CellUpdate) else PIXELS
        self._groups = self._equal_scale_groups()

    def forward(self, *inputs: Tensor) -> Any:
        results = self.compute(inputs, self.outputs)
        return results if self._returns_tuple else results[0]

    def compute(self, inputs: Sequence[Tensor], wanted: Sequence[int]) -> tuple[Tensor, ...]:
        """The values numbered `wanted`, without running any layer that comes after them."""
        if not self.formats:
            raise ValueError("calibrate a Quantised module before running it")
        values = [self.formats[number].round(tensor) for number, tensor in enumerate(inputs)]
        for number, (layer, sources) in enumerate(self.steps[: max(wanted) + 1 - len(inputs)], len(inputs)):
            taken = [values[source] for source in sources]
            if isinstance(layer, Conv | JointConv):
                result = self._convolve(number, layer, taken)
            elif isinstance(layer, CellUpdate | CellOutput):
                result = (update_cell if isinstance(layer, CellUpdate) else read_cell)(*taken)
            else:
                result = layer(*taken) if layer else taken[0] + taken[1]
            values.append(self.formats[number].round(result))
        return tuple(values[number] for number in wanted)

    @torch.no_grad()
    def calibrate(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """Chooses the scales with the least rounding and clipping error on typical inputs. A batch is a tuple."""
        samples: list[list[Tensor]] = [[] for _ in range(self.input_count + len(self.steps))]
        for batch in batches:
            values = list(batch)
            self.input_channels = [tensor.shape[1] for tensor in values]
            for layer, sources in self.steps:
                values.append((layer or operator.add)(*(values[source] for source in sources)))
            for kept, tensor in zip(samples, values, strict=True):
                places = torch.arange(tensor.numel())
                if len(places) > _SAMPLES:
                    places = torch.randint(len(places), (_SAMPLES,), generator=torch.Generator().manual_seed(0))
                kept.append(tensor.take(places.to(tensor.device)).float())
        joined = [torch.cat(kept) for kept in samples]
        formats = dict(self._fixed)
        for group in self._groups:
            free = [number for number in group if number not in self._fixed]
            choices = [self._fixed[n].fraction_bits for n in group if n in self._fixed] or _CANDIDATE_BITS
            bits = min(choices, key=lambda bits: sum(self._error(n, bits, joined[n]) for n in free))
            formats.update({number: Format(bits, self._zero_point(number)) for number in free})
        self.formats = [formats[number] for number in range(len(samples))]

    @torch.no_grad()
    def refine_scales(self, loss: Callable[[], float]) -> None:
        """Makes the scales of sums finer while `loss` falls. Each block rounds them anew, so their noise adds up."""
        least = loss()
        for group in sorted((g for g in self._groups if len(g) > 1 and g.isdisjoint(self._fixed)), key=min):
            while (before := self.formats)[min(group)].fraction_bits < _CANDIDATE_BITS[-1]:
                self.formats = [
                    Format(f.fraction_bits + (n in group), f.zero_point, f.cell) for n, f in enumerate(before)
                ]
                if not (found := loss()) < least:
                    self.formats = before
                    break
                least = found

    def integer_weights(self, number: int, layer: Conv | JointConv) -> IntegerWeights:
        """The rounded weights of the convolution that computes value `number`."""
        parts = [layer] if isinstance(layer, Conv) else [layer.input, layer.state]
        weight = torch.cat([part.weight * part.gain for part in parts], dim=1)
        bias = torch.stack([part.bias * part.gain for part in parts if part.bias is not None]).sum(dim=0)
        source = self.steps[number - self.input_count].sources[0]
        return round_weights(weight, bias, self.formats[source], self.formats[number])

    def get_extra_state(self) -> Tensor:
        return torch.tensor(
            [item for f in self.formats for item in (f.fraction_bits, f.zero_point, f.cell)] + self.input_channels
        )

    def set_extra_state(self, state: Tensor) -> None:
        rows = state[: -self.input_count].reshape(-1, 3).tolist()
        self.formats = [Format(bits, zero_point, bool(cell)) for bits, zero_point, cell in rows]
        self.input_channels = state[-self.input_count :].tolist()

    def _convolve(self, number: int, layer: Conv | JointConv, sources: Sequence[Tensor]) -> Tensor:
        weight, bias, bits = self.integer_weights(number, layer)
        source_bits = self.formats[self.steps[number - self.input_count].sources[0]].fraction_bits
        weight, bias = weight * (-bits).exp2()[:, None, None, None], bias * (-bits - source_bits).exp2()
        shape = layer if isinstance(layer, Conv) else layer.input
        joined = torch.cat(list(sources), dim=1) if len(sources) > 1 else sources[0]
        return functional.conv2d(joined, weight, bias, shape.stride, shape.padding, groups=shape.groups)

    def _zero_point(self, number: int) -> int:
        layer = self.steps[number - self.input_count].layer
        return 0 if isinstance(layer, Conv) and layer.relu else 128

    def _error(self, number: int, bits: int, samples: Tensor) -> float:
        """The mean fourth power, since clipped peaks do more harm than rounding noise of the same energy.

        It is measured after the activation if one follows, since clipping costs nothing where that is flat.
        """
        users = [layer for layer, sources in self.steps if number in sources]
        seen: Callable[[Tensor], Tensor] = nn.Identity()
        if len(users) == 1 and isinstance(users[0], Table):
            seen = users[0]
        elif any(isinstance(user, CellUpdate) for user in users):
            seen = torch.sigmoid
        return float((seen(Format(bits, self._zero_point(number)).round(samples)) - seen(samples)).pow(4).mean())

    def _equal_scale_groups(self) -> set[frozenset[int]]:
        """An addition's terms and result share a scale, and so do a joint convolution's sources."""
        groups = [frozenset([number]) for number in range(self.input_count + len(self.steps))]
        for number, (layer, sources) in enumerate(self.steps, self.input_count):
            if isinstance(layer, Conv) and layer.relu and number in self._fixed and self._fixed[number].zero_point:
                raise NotQuantisableError("an output that comes from a ReLU needs a zero point of 0")
            tied = (number, *sources) if layer is None else sources if isinstance(layer, JointConv) else ()
            merged = frozenset().union(*(groups[member] for member in tied))
            if len({self._fixed[member].fraction_bits for member in merged if member in self._fixed}) > 1:
                raise NotQuantisableError("inputs and outputs that meet in a sum need equal fraction bits")
            groups = [merged if index in merged else group for index, group in enumerate(groups)]
        return set(groups)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return type(m) in _LAYERS or super().is_leaf_module(m, module_qualified_name)


_LAYERS = (Conv, JointConv, Table, CellUpdate, CellOutput)


def _trace(module: nn.Module, inputs: int, outputs: int) -> tuple[list[Step], list[int], bool]:
    """The module's steps, the numbers of its outputs, and whether it returns them as a tuple."""
    root = nn.Sequential(module) if type(module) in _LAYERS else module
    try:
        graph = _Tracer().trace(root)
    except (RuntimeError, TypeError, ValueError) as error:
        raise NotQuantisableError(f"the module can't be traced: {error}") from error
    *nodes, last = graph.nodes
    numbers = {node: number for number, node in enumerate(nodes)}
    steps = []
    for node in nodes:
        if node.op == "placeholder":
            continue
        layer = root.get_submodule(node.target) if node.op == "call_module" else None
        known = type(layer) in _LAYERS or node.target in (operator.add, operator.iadd)
        if not known or node.kwargs or not all(isinstance(argument, fx.Node) for argument in node.args):
            raise NotQuantisableError(f"{node.name!r} is not one of lfpcodec's quantisable layers")
        steps.append(Step(layer, tuple(numbers[argument] for argument in node.args)))
    returns_tuple = isinstance(last.args[0], tuple | list)
    results = [numbers.get(node, 0) for node in (last.args[0] if returns_tuple else last.args)]
    if len(nodes) - len(steps) != inputs or len(results) != outputs or min(results) < inputs:
        raise NotQuantisableError(f"the module must take {inputs} tensors, and return {outputs} results of layers")
    return steps, results, returns_tuple
