"""Compares an integer frame network with its float32 torch original, in speed and in prediction PSNR.

Run it as `python -m lfpcodec.eval.network_benchmark CLIP...`.
"""

import time
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from lfpcodec.coding.picture import to_picture, to_samples
from lfpcodec.eval.metrics.psnr import PsnrMeter
from lfpcodec.predictors.base import Predictor
from lfpcodec.predictors.prediction import WARM_UP_FRAMES
from lfpcodec.predictors.registry import load_predictor
from lfpcodec.training.module_predictor import FloatPredictor
from lfpcodec.training.weights import build_network, fill, load_tensors, weights_path
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.readers.inputs import open_video


def measure(predictor: Predictor, clip: Path, frames: int, threads: int) -> tuple[float, float]:
    """Mean luma PSNR after the warm-up frames, and the median seconds to predict a luma plane."""
    with open_video(clip) as reader:
        depth = reader.geometry.bit_depth
        luma = Geometry(reader.geometry.width, reader.geometry.height, depth, ((0, 0),))
        state, meter, seconds = predictor.start(luma, threads=threads), PsnrMeter(luma), []
        for index, frame in enumerate(islice(reader, frames)):
            if index:
                started = time.perf_counter()
                prediction = state.predict(index)
                seconds.append(time.perf_counter() - started)
                if index >= WARM_UP_FRAMES:
                    meter.add(frame.planes[:1], to_samples(prediction, depth))
            state.observe(index, to_picture(frame.planes[:1], depth))
    if len(seconds) < WARM_UP_FRAMES:
        raise typer.BadParameter(f"{clip} needs more than {WARM_UP_FRAMES} frames")
    return meter.weighted, float(np.median(seconds))


def main(
    clips: list[Path],
    predictor: Annotated[str, typer.Option(help="A shipped network, or a model from `lfpcodec train`.")] = "crnn",
    frames: Annotated[int, typer.Option(help="The most frames of each clip.")] = 20,
    threads: int = 2,
) -> None:
    """Print each clip's PSNR and time for a luma plane, in integers and in float32."""
    torch.set_num_threads(threads)
    integer = load_predictor(predictor)
    weights, notes = load_tensors(weights_path(predictor))
    network = build_network(integer.name, notes["sizes"], notes["predicts_change"])
    fill(network, weights, predictor)
    original = FloatPredictor(integer.name, network.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
    print(f"{'clip':24}{'integer dB':>12}{'float dB':>12}{'integer ms':>12}{'float ms':>12}{'speed-up':>12}")
    rows = []
    for clip in clips:
        rows.append([measure(each, clip, frames, threads) for each in (integer, original)])
        _show(clip.stem, np.array(rows[-1]))
    _show("mean", np.mean(rows, axis=0))


def _show(name: str, results: np.typing.NDArray[np.float64]) -> None:
    figures = (*results[:, 0], *(1000 * results[:, 1]), results[1, 1] / results[0, 1])
    print(f"{ascii(name)[1:-1]:24}" + "".join(f"{figure:12.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    typer.run(main)
