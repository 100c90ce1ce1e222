"""One process's share of training: the optimisers and the update step. Subclasses supply examples and the loss."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from lfpcodec.errors import ModelError
from lfpcodec.inference.model import Model
from lfpcodec.training.data.clips import Clip
from lfpcodec.training.layers import Conv
from lfpcodec.training.quantisation.quantised import Quantised
from lfpcodec.training.recipes import Recipe
from lfpcodec.training.trainers.optimiser import Muon

MAX_GRADIENT = 4.0
WEIGHT_DECAY = 0.03
STATE_RATE, ADAM_RATE = 0.3, 0.12
"""The fast recipes' rates for state convolutions, and for what Muon doesn't take, as shares of the recipe's rate."""


class Trainer(ABC):
    """Trains `network` by calling `module`, which shares its parameters. `quantised` holds its integer forms.

    Under torchrun, every process must make the same calls.
    """

    def __init__(
        self,
        network: nn.Module,
        module: nn.Module,
        quantised: Sequence[Quantised],
        recipe: Recipe,
        seed: Sequence[int],
        device: torch.device,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.quantised, self.recipe, self.device = quantised, recipe, device
        self._parallel, self._processes, rank = module, 1, 0
        if distributed.is_initialized():
            self._parallel = DistributedDataParallel(module, find_unused_parameters=True)
            self._processes, rank = distributed.get_world_size(), distributed.get_rank()
        self._random = np.random.default_rng([*seed, rank + 1])
        self._optimisers = _optimisers(network, recipe)
        self._rates = [group["lr"] for group in self._groups()]
        self._bfloat16 = recipe.fast and _has_bfloat16(device)
        self.peak_memory = 0
        """The most bytes that an update has kept for backpropagation. Unlike a process's size, it omits the clips."""

    @abstractmethod
    def _next_loss(self) -> tuple[Tensor, int]:
        """The loss on a new batch, and the number of patches in it."""

    @abstractmethod
    def _calibrate(self) -> None:
        """Chooses the integer forms' scales."""

    @abstractmethod
    def validate(self, clips: Sequence[Clip]) -> dict[str, float]:
        """Named figures in decibels, for the log."""

    @abstractmethod
    def package(self, name: str, notes: Mapping[str, Any]) -> Model:
        """The finished model."""

    def weights(self) -> dict[str, Tensor]:
        return dict(self.network.state_dict())

    @property
    def rounding(self) -> bool:
        """Whether it now trains the integer forms."""
        return any(quantised.formats for quantised in self.quantised)

    def update(self, rate_factor: float) -> tuple[float, int]:
        """One step. Returns the loss, and the number of patches fed, over all processes."""
        with self._counting_memory():
            loss, patches = self._next_loss()
        mean_loss = self.average(loss.item())
        if not math.isfinite(mean_loss):
            raise ModelError("training has diverged: lower --rate, and start again")
        self.network.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if self.recipe.fast:
            nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT)
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * rate_factor
        for optimiser in self._optimisers:
            optimiser.step()
        return mean_loss, patches * self._processes

    def start_rounding(self) -> None:
        """Calibrates the integer forms, if there are any, and trains those from now on."""
        if self.quantised:
            self._calibrate()
        for quantised in self.quantised if self._processes > 1 else ():
            formats = quantised.get_extra_state().to(self.device)
            distributed.broadcast(formats, 0)
            quantised.set_extra_state(formats)
            for parameter in quantised.parameters():  # calibration may move them, and each process has its own clips
                shared = parameter.detach().contiguous()
                distributed.broadcast(shared, 0)
                parameter.detach().copy_(shared)

    def average(self, number: float) -> float:
        """The mean over processes, so that they all take the same decisions."""
        if self._processes == 1:
            return number
        total = torch.tensor(number, dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return total.item() / self._processes

    def snapshot(self) -> dict[str, Tensor]:
        """What a checkpoint needs besides the weights: the optimisers' state, and the formats once there are any."""
        tensors = {
            f"optimiser/{number}/{parameter}/{key}": tensor
            for number, optimiser in enumerate(self._optimisers)
            for parameter, state in optimiser.state_dict()["state"].items()
            for key, tensor in state.items()
        }
        return tensors | {
            f"formats/{n}": form.get_extra_state() for n, form in enumerate(self.quantised) if form.formats
        }

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for number, optimiser in enumerate(self._optimisers):
            saved = optimiser.state_dict()
            for name, tensor in tensors.items():
                if name.startswith(f"optimiser/{number}/"):
                    _, _, parameter, key = name.split("/")
                    saved["state"].setdefault(int(parameter), {})[key] = tensor
            optimiser.load_state_dict(saved)
        for number, quantised in enumerate(self.quantised):
            if f"formats/{number}" in tensors:
                quantised.set_extra_state(tensors[f"formats/{number}"])

    def _forward(self, *inputs: Any) -> Any:
        with torch.autocast(self.device.type, torch.bfloat16, self._bfloat16):
            return self._parallel(*inputs)

    @contextmanager
    def _counting_memory(self) -> Iterator[None]:
        sizes: dict[int, int] = {}

        def keep(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            yield
        self.peak_memory = max(self.peak_memory, sum(sizes.values()))

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self._optimisers for group in optimiser.param_groups]


def is_snapshot(name: str) -> bool:
    """Whether a checkpoint's tensor came from `Trainer.snapshot`, rather than being a weight."""
    return name.startswith(("formats/", "optimiser/"))


def _optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    parameters = dict(network.named_parameters())
    if not parameters:
        raise ModelError("the network has no parameters to train")
    if not recipe.fast:
        return [torch.optim.Adam(parameters.values(), recipe.rate)]
    wide = {name: weight for name, weight in parameters.items() if weight.ndim == 4 and min(weight.shape[:2]) > 1}
    gains = {f"{name}.weight": layer.gain for name, layer in network.named_modules() if isinstance(layer, Conv)}
    groups = []
    for name, weight in wide.items():
        gain = gains.get(name, 1)  # a scaled layer would otherwise learn that much more slowly
        rate = recipe.rate * (STATE_RATE if name.endswith("state.weight") else 1)
        groups.append({"params": [weight], "lr": rate / gain, "weight_decay": WEIGHT_DECAY * gain})
    others = [{"params": [parameter for name, parameter in parameters.items() if name not in wide]}]
    return [
        Muon(groups or [{"params": []}], recipe.rate),
        torch.optim.Adam(others, recipe.rate * ADAM_RATE, betas=(0.9, 0.99)),
    ]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
