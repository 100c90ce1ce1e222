"""One process's share of training: the network, its optimisers, and the update step."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from lfpcodec.errors import ModelError
from lfpcodec.training.batches import SequencePool
from lfpcodec.training.clips import Clip
from lfpcodec.training.frame_network import FrameNetwork, Unrolled
from lfpcodec.training.losses import LOSSES
from lfpcodec.training.optimiser import Muon
from lfpcodec.training.recipes import Recipe

CALIBRATION_SEQUENCES = 48
MAX_GRADIENT = 4.0
STATE_RATE, ADAM_RATE = 0.3, 0.12
"""The fast recipes' rates for state convolutions, and for what Muon doesn't take, as shares of the recipe's rate."""


class Trainer:
    """Under torchrun, every process must make the same calls."""

    def __init__(
        self, network: FrameNetwork, recipe: Recipe, clips: Sequence[Clip], seed: Sequence[int], device: torch.device
    ) -> None:
        self.recipe, self.device = recipe, device
        self.unrolled = Unrolled(network.to(device, memory_format=torch.channels_last))  # type: ignore[call-overload]
        self._parallel: nn.Module = self.unrolled
        self._processes, rank = 1, 0
        if distributed.is_initialized():
            self._parallel = DistributedDataParallel(self.unrolled, find_unused_parameters=True)
            self._processes, rank = distributed.get_world_size(), distributed.get_rank()
        self._shared_random = np.random.default_rng(seed)
        self._pool = SequencePool(clips, recipe, network, np.random.default_rng([*seed, rank + 1]), device)
        self._optimisers = _optimisers(network, recipe)
        self._groups = [(group, group["lr"]) for optimiser in self._optimisers for group in optimiser.param_groups]
        self._bfloat16 = recipe.fast and _has_bfloat16(device)

    def update(self, rate_factor: float) -> tuple[float, int]:
        """One step. Returns the loss, and the number of patches fed, over all processes."""
        unroll = int(self._shared_random.integers(*self.recipe.unroll, endpoint=True))
        batch = self._pool.take(unroll)
        with torch.autocast(self.device.type, torch.bfloat16, self._bfloat16):
            prediction, state = self._parallel(batch.frames, batch.state)
        self._pool.keep(batch, state)
        loss = LOSSES[self.recipe.loss](prediction - batch.target)
        mean_loss = self.average(loss.item())
        if not math.isfinite(mean_loss):
            raise ModelError("training has diverged: lower --rate, and start again")
        self.unrolled.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if self.recipe.fast:
            nn.utils.clip_grad_norm_(self.unrolled.parameters(), MAX_GRADIENT)
        for group, rate in self._groups:
            group["lr"] = rate * rate_factor
        for optimiser in self._optimisers:
            optimiser.step()
        return mean_loss, unroll * self.recipe.batch * self._processes

    def start_rounding(self) -> None:
        """Calibrates the network, if it has an integer form, and trains that form from now on."""
        if not (quantised := self.unrolled.quantised):
            return
        length = self.unrolled.network.history + 7
        self.unrolled.calibrate(self._pool.new_sequence()[None, :length] for _ in range(CALIBRATION_SEQUENCES))
        if self._processes > 1:
            formats = quantised.get_extra_state().to(self.device)
            distributed.broadcast(formats, 0)
            quantised.set_extra_state(formats)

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
        return tensors | ({"formats": self.unrolled.rounding.get_extra_state()} if self.unrolled.rounding else {})

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for number, optimiser in enumerate(self._optimisers):
            saved = optimiser.state_dict()
            for name, tensor in tensors.items():
                if name.startswith(f"optimiser/{number}/"):
                    _, _, parameter, key = name.split("/")
                    saved["state"].setdefault(int(parameter), {})[key] = tensor
            optimiser.load_state_dict(saved)
        self._groups = [(group, group["lr"]) for optimiser in self._optimisers for group in optimiser.param_groups]
        if "formats" in tensors and self.unrolled.quantised:
            self.unrolled.quantised.set_extra_state(tensors["formats"])


def _optimisers(network: FrameNetwork, recipe: Recipe) -> list[torch.optim.Optimizer]:
    parameters = dict(network.named_parameters())
    if not parameters:
        raise ModelError("the network has no parameters to train")
    if not recipe.fast:
        return [torch.optim.Adam(parameters.values(), recipe.rate)]
    wide = {name: weight for name, weight in parameters.items() if weight.ndim == 4 and min(weight.shape[:2]) > 1}
    groups = [
        {"params": [weight for name, weight in wide.items() if not name.endswith("state.weight")]},
        {"params": [w for name, w in wide.items() if name.endswith("state.weight")], "lr": recipe.rate * STATE_RATE},
    ]
    others = [{"params": [parameter for name, parameter in parameters.items() if name not in wide]}]
    return [Muon(groups, recipe.rate), torch.optim.Adam(others, recipe.rate * ADAM_RATE, betas=(0.9, 0.99))]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
