"""A quick measure of a network on held-out clips."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lfpcodec.training.data.clips import Clip
from lfpcodec.training.data.sequences import normalise
from lfpcodec.training.frame_network import Unrolled, with_history

CLIPS, FRAMES, SIZE = 32, 9, 80


@torch.no_grad()
def validate(unrolled: Unrolled, clips: Sequence[Clip], device: torch.device) -> dict[str, float]:
    """Mean PSNR of the ninth frame's centre (or the last frame's), as predicted and as copied from the eighth."""
    usable = [clip.luma for clip in clips if len(clip.luma) > 1]
    scores = []
    unrolled.eval()
    for luma in usable[:: max(1, -(-len(usable) // CLIPS))]:
        top, left = (max(0, (side - SIZE) // 2) for side in luma.shape[1:])
        sequence = normalise(luma[:FRAMES, top : top + SIZE, left : left + SIZE])
        frames = with_history(sequence, unrolled.network.history)[None].to(device)
        prediction, _ = unrolled(frames[:, :-1], unrolled.network.initial_state(frames))
        scores.append([psnr(guess.clamp(-1, 127 / 128) - frames[:, -1:]) for guess in (prediction, frames[:, -2:-1])])
    unrolled.train()
    return dict(zip(("predicted", "copied"), np.mean(scores, axis=0).tolist(), strict=True)) if scores else {}


def psnr(error: Tensor) -> float:
    """The mean over a batch. It stops at 59 dB, the error of rounding to 8 bits, so still clips don't decide it."""
    squares = (error * 128).square().mean(dim=(1, 2, 3)).clamp(min=1 / 12)
    return float(10 * torch.log10(255**2 / squares).mean())
