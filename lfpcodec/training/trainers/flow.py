"""Trains `flow`'s networks, each of which turns features into blend weights, patch by patch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lfpcodec.coding.picture import GREY
from lfpcodec.errors import InputError
from lfpcodec.inference.model import Model
from lfpcodec.predictors.flow.networks import BLENDS
from lfpcodec.training.data.clips import Clip
from lfpcodec.training.data.flow_examples import LEAST_FRAMES, ExamplePool, Examples, scored_rows
from lfpcodec.training.quantisation.export import count_parameters, export
from lfpcodec.training.recipes import Recipe
from lfpcodec.training.trainers.blends import blend_inputs, blend_network, interpolation, quantised_blend
from lfpcodec.training.trainers.losses import LOSSES
from lfpcodec.training.trainers.trainer import Trainer
from lfpcodec.training.trainers.validation import psnr
from lfpcodec.training.weights import load_tensors

SIZES = {"between": (32, 2), "ahead_medium": (32, 1), "ahead_slow": (48, 2)}
"""Each network's channels and residual blocks."""

REUSE = 8
"""How many times an example is trained on, on average. Making one costs about four times as much as using it."""

_ERROR_GAIN = 2
"""Lowers the rate proxy's noise floor: lossless coding pays for small errors too."""

_VALIDATION_BATCHES = 16


def blend_networks(names: Iterable[str], channels: int | None = None, blocks: int | None = None) -> nn.ModuleDict:
    networks = nn.ModuleDict()
    for name in names:
        (features, hypotheses), width = BLENDS[name], channels or SIZES[name][0]
        networks[name] = blend_network((features, width, width, hypotheses), blocks or SIZES[name][1], 1, 0.125)
    return networks


class _Blends(nn.Module):
    """Runs each network on its own features. Once calibrated, they round as the integer networks will."""

    def __init__(self, networks: nn.ModuleDict) -> None:
        super().__init__()
        self.networks = networks
        self.quantised = [*map(quantised_blend, networks.values())]

    def forward(self, *features: Tensor) -> list[Tensor]:
        forms = [form if form.formats else form.module for form in self.quantised]
        return [form(inputs) for form, inputs in zip(forms, features, strict=True)]


class FlowTrainer(Trainer):
    """Each update trains all of `networks`. Whatever else is in the weights at `base`, or in their model, is kept."""

    def __init__(
        self,
        networks: nn.ModuleDict,
        recipe: Recipe,
        clips: Sequence[Clip],
        seed: Sequence[int],
        device: torch.device,
        base: Path,
    ) -> None:
        self._blends, self._names = _Blends(networks), list(networks)
        super().__init__(networks, self._blends, self._blends.quantised, recipe, seed, device)
        if not (clips := _long_enough(clips)):
            raise InputError(f"flow needs a training clip with at least {LEAST_FRAMES} frames")
        self._base = Model.load(base.with_suffix(".lfpm")) if base.with_suffix(".lfpm").exists() else Model.build()
        tensors = load_tensors(base)[0] if base.exists() else {}
        self._kept = {key: tensor for key, tensor in tensors.items() if key.split(".")[0] not in networks}
        self._pools = [ExamplePool(name, clips, recipe.size, self._random) for name in networks]
        for pool in self._pools:
            pool.add(REUSE * recipe.batch)
        spread = interpolation(recipe.size)
        self._across, self._down = spread.to(device), spread.T[scored_rows(recipe.size)].to(device)
        self._held_out: list[list[Examples]] = []

    def _next_loss(self) -> tuple[Tensor, int]:
        for pool in self._pools:
            pool.add(-(-self.recipe.batch // REUSE))
        batches = [pool.draw(self.recipe.batch) for pool in self._pools]
        errors = map(self._error, self._forward(*map(self._inputs, batches)), batches)
        losses = [LOSSES[self.recipe.loss](_ERROR_GAIN * error) for error in errors]
        return torch.stack(losses).mean(), len(batches) * self.recipe.batch

    def _calibrate(self) -> None:
        for quantised, pool in zip(self.quantised, self._pools, strict=True):
            quantised.calibrate((self._inputs(pool.draw(self.recipe.batch)),) for _ in range(16))

    @torch.no_grad()
    def validate(self, clips: Sequence[Clip]) -> dict[str, float]:
        """What each network's blend gains over the main guess, on examples made as for training."""
        if not (clips := _long_enough(clips)):
            return {}
        if not self._held_out:
            pools = [ExamplePool(name, clips, self.recipe.size, np.random.default_rng(0)) for name in self._names]
            self._held_out = [[pool.add(self.recipe.batch) for pool in pools] for _ in range(_VALIDATION_BATCHES)]
        gains = []
        for batches in self._held_out:
            pairs = zip(self._blends(*map(self._inputs, batches)), batches, strict=True)
            gains.append([psnr(self._error(w, batch)) - psnr(self._error(0 * w, batch)) for w, batch in pairs])
        return {f"{name} gain": gain for name, gain in zip(self._names, np.mean(gains, axis=0).tolist(), strict=True)}

    def weights(self) -> dict[str, Tensor]:
        return self._kept | super().weights()

    def package(self, name: str, notes: Mapping[str, Any]) -> Model:
        networks = self._base.networks | dict(zip(self._names, map(export, self.quantised), strict=True))
        metadata = {**self._base.metadata, **notes, "parameters": count_parameters(networks.values())}
        return Model.build(networks=networks, tables=self._base.tables, metadata=metadata)

    def _inputs(self, examples: Examples) -> Tensor:
        return blend_inputs(examples.features).to(self.device)

    def _error(self, weights: Tensor, examples: Examples) -> Tensor:
        """The blend less the truth. Weights are interpolated between patches, as the predictor does."""
        differences = torch.from_numpy(examples.differences).to(self.device)
        spread = self._down @ weights[:, 1:].float().contiguous() @ self._across
        return ((spread * differences[:, 1:].float()).sum(dim=1, keepdim=True) - differences[:, :1]) / GREY


def _long_enough(clips: Sequence[Clip]) -> list[Clip]:
    return [clip for clip in clips if len(clip.luma) >= LEAST_FRAMES]
