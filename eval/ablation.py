"""What each lossy tool saves: `python -m lfpcodec.eval.ablation CLIP...` codes the clips without one at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

from lfpcodec import EncoderSettings, Frame, open_video
from lfpcodec.coding.syntax_models import start_models
from lfpcodec.decoder import frame as frame_loop
from lfpcodec.encoder import segment
from lfpcodec.encoder.effort import EFFORTS
from lfpcodec.encoder.planning import lookahead
from lfpcodec.encoder.search import motion as motion_search
from lfpcodec.encoder.search import residual as residual_search
from lfpcodec.encoder.stream import Encoder
from lfpcodec.eval.metrics.bd_rate import Curve, bd_rate
from lfpcodec.eval.metrics.psnr import PsnrMeter

QPS = (22, 29, 36)

Change = AbstractContextManager[Any]


def _effort(**limits: Any) -> Change:
    return patch.dict(EFFORTS, slow=EFFORTS["slow"]._replace(**limits))


def _banned(module: Any, field: int) -> Change:
    """Makes every value of one field of a tree but 0 too dear for a search to choose."""

    class Banning(module.Rates):  # type: ignore[misc]
        def bits(self, kind: Any) -> Any:
            bits = super().bits(kind)
            if bits.ndim == 3:
                bits[field, :, 1:] = 1e6
            return bits

    return patch.object(module, "Rates", Banning)


def _frozen_models(tables: dict[str, Any], recorder: None) -> Any:
    frozen = {name: np.array([1 << 16] * 2) for name in tables if name.endswith(".rate")}
    return start_models(tables | frozen, recorder)


def _changes() -> Iterator[tuple[str, Change]]:
    yield "B-frames and look-ahead", patch.object(segment, "Lookahead", segment.LowDelay)  # type: ignore[attr-defined]
    yield "QP offsets by dependence", patch.multiple(lookahead, STRENGTH=0, LEAF_OFFSET=0, LEAF_SLOPE=0)
    yield "Temporal filter", _effort(neighbours=0)
    yield "Trained entropy models", patch.object(frame_loop, "start_models", lambda *_: start_models({}, None))
    yield "Their adaptation to the clip", patch.object(frame_loop, "start_models", _frozen_models)
    yield "Loop filter, with its weights", _effort(filtered=-1)
    yield "`flow`'s picture as a reference", _banned(motion_search, motion_search.SHARE)  # type: ignore[attr-defined]
    yield "`flow`'s refinement", _effort(history=0, between=(0, 0, 0, 0))
    yield "Weighted prediction", _effort(corrected=-1)
    yield "Motion blocks under 64x64", _banned(motion_search, 0)
    yield "Searching more than the nearest references", _effort(references=1)
    yield "Merge candidates after the first", _effort(candidates=1)
    yield "Transform blocks under 32x32", _banned(residual_search, 0)
    yield "Transforms besides the DCT", _banned(residual_search, residual_search.KIND)  # type: ignore[attr-defined]
    yield "Intra blocks in inter frames", _banned(residual_search, residual_search.MODE)  # type: ignore[attr-defined]


def _curve(frames: Sequence[Frame]) -> Curve:
    points = []
    for qp in QPS:
        encoder = Encoder(frames[0].video, EncoderSettings(qp=qp, preset="slow"), threads=1)
        packets = [packet for frame in frames for packet in encoder.encode(frame)] + encoder.flush()
        meter = PsnrMeter(encoder.video.geometry)
        for packet in packets:
            meter.add(packet.coded.source, packet.coded.reconstruction)
        points.append((sum(len(packet.data) for packet in packets), meter.weighted))
    return points


def main(paths: Sequence[str]) -> None:
    """Prints a Markdown table of the mean BD-rate of `--preset slow` against itself without each tool."""
    clips = []
    for path in paths:
        with open_video(Path(path)) as reader:
            clips.append(list(reader))
    whole = [*map(_curve, clips)]
    print("| Tool | Saves |\n|---|---|")
    for name, change in _changes():
        with change:
            saving = -fmean(map(bd_rate, map(_curve, clips), whole))
        print(f"| {name} | {saving:.1f}% |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
