"""What each lossy tool saves: `python -m lfpcodec.eval.ablation CLIP...` codes the clips without one at a time."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec import EncoderSettings, Frame, open_video
from lfpcodec.coding.entropy.symbol_model import SLOWEST
from lfpcodec.coding.limits import LEVEL_CAPACITY
from lfpcodec.coding.profile import SYNTAX
from lfpcodec.encoder.stream import Encoder
from lfpcodec.eval.metrics.bd_rate import Curve, bd_rate
from lfpcodec.eval.metrics.psnr import PsnrMeter
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model

QPS = (22, 29, 36)
WHOLE = EncoderSettings(preset="slow")


def _searching(**limits: Any) -> EncoderSettings:
    return replace(WHOLE, search=WHOLE.effort._replace(**limits))


def _with_tables(tables: Mapping[str, NDArray[Any]], folder: Path) -> EncoderSettings:
    folder.mkdir()
    Model.build(tables=tables).save(folder / f"{SYNTAX}.lfpm")
    return replace(WHOLE, tools=str(folder), embed=False)


def ablations(folder: Path) -> dict[str, EncoderSettings]:
    """Each tool, and the settings that go without it. The models that those need are written under `folder`."""
    trained = shipped_model(SYNTAX).tables
    frozen = {
        name: np.full_like(table, SLOWEST) if name.endswith(".rate") else table for name, table in trained.items()
    }
    return {
        "B-frames and look-ahead": replace(WHOLE, low_delay=True),
        "QP offsets by dependence": _searching(offsets=False),
        "Temporal filter": _searching(neighbours=0),
        "Trained entropy models": _with_tables({}, folder / "untrained"),
        "Their adaptation to the clip": _with_tables(frozen, folder / "frozen"),
        "Loop filter, with its weights": _searching(filtered=-1),
        "`flow`'s picture as a reference": _searching(shares=False),
        "`flow`'s refinement": _searching(history=0, between=(0, 0, 0, 0)),
        "Weighted prediction": _searching(corrected=-1),
        "Motion blocks under 64x64": _searching(smallest_motion=LEVEL_CAPACITY),
        "Searching more than the nearest references": _searching(references=1),
        "Merge candidates after the first": _searching(candidates=1),
        "Transform blocks under 32x32": _searching(smallest_transform=LEVEL_CAPACITY),
        "Transforms besides the DCT": _searching(kinds=0),
        "Intra blocks in inter frames": _searching(intra=False),
    }


def _curve(frames: Sequence[Frame], settings: EncoderSettings) -> Curve:
    points = []
    for qp in QPS:
        encoder = Encoder(frames[0].video, replace(settings, qp=qp), threads=1)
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
    whole = [_curve(clip, WHOLE) for clip in clips]
    print("| Tool | Saves |\n|---|---|")
    with TemporaryDirectory() as folder:
        for name, settings in ablations(Path(folder)).items():
            saving = -fmean(map(bd_rate, (_curve(clip, settings) for clip in clips), whole))
            print(f"| {name} | {saving:.1f}% |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
