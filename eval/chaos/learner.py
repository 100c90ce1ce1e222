"""Trains UVGG11 on one coder's output, and tests it."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lfpcodec.errors import InputError
from lfpcodec.eval.chaos.bits import bitplanes
from lfpcodec.eval.chaos.coders import Coder
from lfpcodec.eval.chaos.data import Images
from lfpcodec.eval.chaos.settings import Training
from lfpcodec.eval.chaos.uvgg import SHRINKAGE, UVGG11
from lfpcodec.files import create_output

UNCUT_SHARE = 0.999
"""The share of the training set's coded planes that the padded length holds whole."""
VALIDATION_SHARE = 10
"""One training image in this many chooses the epoch, and is not trained on."""
MAX_WEIGHTS = 1 << 29
_TEST_BATCH = 64


class Examples(NamedTuple):
    codes: Tensor  # int8 [images, length, planes]: -1 and 1 for bits, and 0 for padding
    classes: Tensor


def padded_length(coder: Coder, images: Images) -> int:
    lengths = [coder.encode(planes, plane).lengths for _, plane, planes in bitplanes(images.samples, images.depth)]
    return SHRINKAGE * max(int(np.ceil(np.quantile(np.concatenate(lengths), UNCUT_SHARE) / SHRINKAGE)), 1)


def padded_codes(coder: Coder, images: Images, length: int) -> NDArray[np.int8]:
    codes = np.zeros((len(images.samples), length, images.depth), np.int8)
    for batch, plane, planes in bitplanes(images.samples, images.depth):
        runs = coder.encode(planes, plane)
        signs = np.concatenate([2 * runs.bits.view(np.int8) - 1, np.zeros(length, np.int8)])
        windows = np.lib.stride_tricks.sliding_window_view(signs, length)[runs.ends - runs.lengths]
        codes[batch, :, plane] = windows * (np.arange(length) < runs.lengths[:, None])
    return codes


def learn(
    coder: Coder,
    training: Images,
    test: Images,
    how: Training,
    checkpoint: Path,
    on_epoch: Callable[[int, float], object],
) -> dict[str, Any]:
    """Gives the test accuracy at the epoch that validated best. Each epoch is saved in `checkpoint`, to resume from."""
    assert training.labels is not None and test.labels is not None
    names, length = np.unique(np.append(training.labels, test.labels)), padded_length(coder, training)
    if 16 * how.width**2 * length > MAX_WEIGHTS:
        raise InputError(f"planes of {length:,} bits need too large a network, so use smaller images or a lower width")
    known, tested = (
        Examples(torch.from_numpy(padded_codes(coder, part, length)), torch.from_numpy(np.searchsorted(names, labels)))
        for part, labels in ((training, training.labels), (test, test.labels))
    )
    held = max(len(known.codes) // VALIDATION_SHARE, 1)
    trained, validation = (Examples(known.codes[part], known.classes[part]) for part in (np.s_[:-held], np.s_[-held:]))
    torch.manual_seed(how.seed)
    network = UVGG11(training.depth, length, len(names), how.width)
    optimiser = torch.optim.Adam(network.parameters(), how.rate, fused=True)
    state: dict[str, Any] = {"validation": [], "seconds": 0.0}
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
    for epoch in range(len(state["validation"]), how.epochs):
        started = time.process_time()
        _train_epoch(network, optimiser, trained, how.batch, np.random.default_rng((how.seed, epoch)))
        score = _accuracy(network, validation)
        if score >= max(state["validation"], default=0):
            state |= {"best": copy.deepcopy(network.state_dict()), "epoch": epoch + 1}
        state["validation"].append(score)
        state["seconds"] += time.process_time() - started
        with create_output(checkpoint, overwrite=True) as file:
            torch.save(state | {"network": network.state_dict(), "optimiser": optimiser.state_dict()}, file)
        on_epoch(epoch + 1, score)
    network.load_state_dict(state["best"])
    sizes = {"length": length, "parameters": sum(weights.numel() for weights in network.parameters())}
    return {"accuracy": _accuracy(network, tested), **sizes} | {
        key: state[key] for key in ("epoch", "validation", "seconds")
    }


def _train_epoch(
    network: UVGG11, optimiser: torch.optim.Optimizer, examples: Examples, size: int, random: np.random.Generator
) -> None:
    network.train()
    order = torch.from_numpy(random.permutation(len(examples.codes)))
    for batch in order.tensor_split(max(len(order) // size, 1)):
        loss = torch.nn.functional.cross_entropy(network(examples.codes[batch].float()), examples.classes[batch])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()


@torch.no_grad()
def _accuracy(network: UVGG11, examples: Examples) -> float:
    network.eval()
    guesses = torch.cat([network(codes.float()).argmax(dim=1) for codes in torch.split(examples.codes, _TEST_BATCH)])
    return float((guesses == examples.classes).double().mean())
