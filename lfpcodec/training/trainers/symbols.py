"""Trains the symbol models of `lfpcodec.coding.entropy.symbol_model` on recorded contexts and symbols."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csc_array
from torch import Tensor, nn
from torch.nn import functional

from lfpcodec.coding.entropy.range_coder import Symbols
from lfpcodec.coding.entropy.symbol_model import (
    CATEGORIES,
    CONSTANT,
    DENSE_BITS,
    EMBEDDING_BITS,
    HIDDEN_BITS,
    OUTPUT_BITS,
    WIDTH,
    Features,
)
from lfpcodec.coding.syntax_models import SHAPES

_KNOTS = 8


class _Lookup(torch.autograd.Function):
    """Sums a table's rows. torch's own gradient for this sorts the indices, and takes most of a step's time."""

    @staticmethod
    def forward(context: Any, table: Tensor, indices: Tensor) -> Tensor:
        context.indices, context.rows = indices, len(table)
        return functional.embedding_bag(indices, table, mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        count, features = context.indices.shape
        starts = np.arange(0, count * features + 1, features, dtype=np.int32)
        chosen = (np.ones(count * features, np.float32), context.indices.numpy().ravel(), starts)
        return torch.from_numpy(csc_array(chosen, shape=(context.rows, count)) @ gradient.numpy()), None


class SymbolNetwork(nn.Module):
    """The float twin of a symbol model. Each embedding is a smooth curve over its feature's values plus a free part."""

    def __init__(self, features: Features, alphabet: int) -> None:
        super().__init__()
        count = features.shape[1]
        # Ramps across the range of each feature, centred, so that neighbouring values begin with like embeddings.
        sample = features[:: max(1, len(features) // 50_000)]
        knots = np.linspace(sample.min(axis=0), sample.max(axis=0) + 1e-3, _KNOTS + 1).T[:, None]
        ramps = np.clip((np.arange(CATEGORIES)[:, None] - knots[..., :-1]) / np.diff(knots), 0, 1)
        ramps -= ramps[np.arange(count), sample].mean(axis=0)[:, None]
        self.ramps = torch.from_numpy(ramps).float()
        self.offsets = torch.arange(count, dtype=torch.int32) * CATEGORIES
        self.slopes = nn.Parameter(torch.randn(count, 1, WIDTH).repeat(1, _KNOTS, 1) * 0.4 / count**0.5)
        self.free = nn.Parameter(torch.zeros(count, CATEGORIES, WIDTH))
        self.dense, self.output = nn.Linear(WIDTH, WIDTH - 1), nn.Linear(WIDTH - 1, alphabet)
        self.start = torch.zeros_like(self.free)

    @torch.no_grad()
    def start_from(self, name: str, tables: Mapping[str, NDArray[Any]]) -> None:
        """The inverse of `tables`. The embeddings' learned parts become changes to these."""
        dense = torch.tensor(tables[f"{name}.dense"][:, :-1]) / 2**DENSE_BITS
        output = torch.tensor(tables[f"{name}.output"]) / 2**OUTPUT_BITS * math.log(2)
        self.start = torch.tensor(tables[f"{name}.embeddings"]) / 2**EMBEDDING_BITS
        self.slopes.zero_()
        self.dense.load_state_dict({"weight": dense[:-1].T, "bias": dense[-1] / 2**EMBEDDING_BITS})
        self.output.load_state_dict({"weight": output[:-1].T, "bias": output[-1] * CONSTANT})

    def embeddings(self) -> Tensor:
        """[features, CATEGORIES, WIDTH]"""
        return self.start + 0.5 * self.ramps @ self.slopes + 0.5 * self.free

    def forward(self, features: Tensor) -> Tensor:
        """Natural logits for uint8 features."""
        first = _Lookup.apply(self.embeddings().flatten(0, 1), features + self.offsets).relu()  # type: ignore[no-untyped-call]
        logits: Tensor = self.output(functional.hardtanh(self.dense(first), 0, 255 / 2**HIDDEN_BITS))
        return logits

    @torch.no_grad()
    def tables(self, name: str, inertia: int, damping: int) -> dict[str, NDArray[Any]]:
        """The integer tables. `inertia` and `damping` slow their adaptation, as in `SymbolModel`."""
        dense = torch.cat([self.dense.weight.T, self.dense.bias[None] * 2**EMBEDDING_BITS])
        output = torch.cat([self.output.weight.T, self.output.bias[None] / CONSTANT]) / math.log(2)
        return {
            f"{name}.embeddings": (self.embeddings() * 2**EMBEDDING_BITS).round().short().numpy(),
            f"{name}.dense": (functional.pad(dense, (0, 1)) * 2**DENSE_BITS).round().int().numpy(),
            f"{name}.output": (output.clamp(-7.9, 7.9) * 2**OUTPUT_BITS).round().int().contiguous().numpy(),
            f"{name}.rate": np.array([inertia, damping], np.int32),
        }


def train_symbols(
    name: str,
    tables: Mapping[str, NDArray[Any]],
    features: Features,
    symbols: Symbols,
    steps: int,
    log: Callable[[str], object] = print,
) -> SymbolNetwork:
    """Minimises the code length, from the named model in `tables` if it is there.

    The last twentieth of the rows is held out and reported.
    """
    torch.manual_seed(0)
    network, fresh = SymbolNetwork(features, SHAPES[name][1]), f"{name}.rate" not in tables
    if not fresh:
        network.start_from(name, tables)
    inputs, targets = torch.from_numpy(features), torch.from_numpy(symbols)
    kept = max(1, len(symbols) * 19 // 20)
    batch = min(2048, max(256, kept // 256))
    decay = min(3.0, 30_000 / kept)  # small data sets need their free parts held back
    smooth = [parameter for parameter in network.parameters() if parameter is not network.free]
    groups = [{"params": smooth, "weight_decay": decay / 4}, {"params": [network.free], "weight_decay": 4 * decay}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.012 if fresh else 0.004, steps, pct_start=0.05)

    def bits(rows: Tensor) -> Tensor:
        return functional.cross_entropy(network(inputs[rows]), targets[rows].long()) / math.log(2)

    for _ in range(steps):
        optimiser.zero_grad()
        bits(torch.randint(kept, (batch,))).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        trained, held_out = (bits(torch.randint(*span, (100_000,))) for span in ((0, kept), (kept - 1, len(symbols))))
    log(f"{len(symbols)} symbols: {trained:.4f} bits each, {held_out:.4f} held out")
    return network
