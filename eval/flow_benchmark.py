"""Measures each preset of `flow` on source frames, predicting the next frame and predicting between frames.

Run it as `python -m lfpcodec.eval.flow_benchmark CLIP...`.
"""

import time
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from lfpcodec.coding.parameters import PRESETS, Preset
from lfpcodec.coding.picture import to_picture, to_samples
from lfpcodec.encoder.planning.plan import coding_order
from lfpcodec.eval.metrics.psnr import PsnrMeter
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.prediction import WARM_UP_FRAMES
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.video.readers.inputs import open_video

GROUP = 16


def measure(predictor: Predictor, clip: Path, preset: Preset, between: bool, frames: int, threads: int) -> list[float]:
    """Mean luma PSNR, and the median milliseconds to predict and observe a frame: by the clock, and of CPU time."""
    with open_video(clip) as reader:
        geometry, source = reader.geometry, [frame.planes for frame in islice(reader, frames)]
    if len(source) <= GROUP:
        raise typer.BadParameter(f"{clip} needs more than {GROUP} frames")
    order = [index for index, *_ in coding_order(0, GROUP)] if between else range(1, len(source))
    state, meter, times = predictor.start(geometry, preset, threads), PsnrMeter(geometry), []
    state.observe(0, to_picture(source[0], geometry.bit_depth))
    for index in order:
        picture = to_picture(source[index], geometry.bit_depth)
        started = np.array([time.perf_counter(), time.process_time()])
        prediction = state.predict(index)
        state.observe(index, picture)
        times.append([time.perf_counter(), time.process_time()] - started)
        if index < GROUP if between else index >= WARM_UP_FRAMES:
            meter.add(source[index], to_samples(prediction, geometry.bit_depth))
    return [meter.planes[0], *(1000 * np.median(times, axis=0))]


def main(
    clips: list[Path],
    predictor: Annotated[str, typer.Option(help="flow, or a model from `lfpcodec train flow`.")] = "flow",
    frames: Annotated[int, typer.Option(help="The most frames of each clip.")] = 60,
    threads: int = 2,
) -> None:
    """Print each preset's luma PSNR and time for a frame, as means over the clips."""
    chosen = load_predictor(predictor)
    print(f"{'':16}{'dB':>10}{'ms':>10}{'CPU ms':>10}{'frames/s':>10}")
    for name in ("next", "between"):
        for preset in PRESETS:
            results = [measure(chosen, clip, preset, name == "between", frames, threads) for clip in clips]
            psnr, clock, cpu = np.mean(results, axis=0)
            print(f"{name:8}{preset:8}{psnr:10.2f}{clock:10.2f}{cpu:10.2f}{1000 / clock:10.1f}", flush=True)


if __name__ == "__main__":
    typer.run(main)
