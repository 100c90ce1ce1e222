"""Measures lfpcodec on a clip: a real stream, decoded again, or a predictor on the source frames."""

import base64
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfpcodec.decoder.files import StreamReader
from lfpcodec.decoder.models import on_device
from lfpcodec.encoder.coded_frame import CodedFrame
from lfpcodec.encoder.files import create_stream
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.encoder.stream import EncodedPacket
from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement, timed
from lfpcodec.eval.metrics.psnr import mean_squared_errors, psnr
from lfpcodec.eval.metrics.quality import measure_quality
from lfpcodec.inference.device import Device
from lfpcodec.predictors.network import NetworkPredictor
from lfpcodec.predictors.prediction import WARM_UP_FRAMES, predict_frames
from lfpcodec.predictors.registry import load_predictor, model_files
from lfpcodec.video.frame import as_frame
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.pixel_formats import FULL
from lfpcodec.video.samples import Samples
from lfpcodec.video.writers.images import png_bytes

PICTURE_SHAPE = (288, 384)
"""Pictures of larger frames show their centres."""
RESIDUAL_GAIN = 2


def measure_stream(clip: Clip, settings: EncoderSettings, threads: int, device: Device = "cpu") -> Measurement:
    """Rate comes from the stream's size, and quality from the decoder's frames."""
    log = _FrameLog(clip)
    with tempfile.TemporaryFile() as file:
        started = time.perf_counter()
        with create_stream(
            file, clip.video, settings, threads=threads, device=device, on_packet=log.add, live=False
        ) as writer:
            for frame in clip.read():
                writer.write(frame)
        figures = {"bytes": file.tell() - writer.report.parity, "encode_seconds": time.perf_counter() - started}
        file.seek(0)
        models = model_files(settings.predictor_name)
        with StreamReader(file, models=models, threads=threads, device=device, max_pixels=MAX_SIDE**2) as reader:
            pairs = zip(clip.read(), timed(reader, figures, "decode_seconds"), strict=True)
            quality = measure_quality(clip.video.geometry, ((source.planes, copy.planes) for source, copy in pairs))
    return Measurement(
        figures | quality.clip | _mean_prediction(log.columns["prediction_psnr"]),
        log.columns | quality.frames,
        {**log.bits, "container": 8 * figures["bytes"] - sum(log.bits.values())},
        _pictures(log.pictured, clip.video.geometry.bit_depth) if log.pictured else {},
        log.pictured.index if log.pictured else None,
    )


def measure_prediction(clip: Clip, predictor: str, threads: int, device: Device = "cpu") -> Measurement:
    """Predicts each frame from the source frames before it, as `lfpcodec predict` does."""
    chosen, frames = on_device(load_predictor(predictor), device), clip.read()
    if isinstance(chosen, NetworkPredictor):  # it takes each plane on its own, and only luma is scored
        grey = replace(clip.video, geometry=replace(clip.video.geometry, subsampling=(FULL,), rgb=False))
        frames = (replace(frame, planes=frame.planes[:1], video=grey) for frame in frames)
    pairs = predict_frames(chosen, frames, threads)
    scores = [_luma_psnr(frame.planes, guess.planes, clip) if frame.index else None for frame, guess in pairs]
    return Measurement(_mean_prediction(scores), {"prediction_psnr": scores})


def first_scored_frame(frames: int) -> int:
    """Where a clip's mean prediction PSNR begins: after the paper's warm-up, if the clip is long enough."""
    return WARM_UP_FRAMES if frames > WARM_UP_FRAMES else 1


def _mean_prediction(scores: Sequence[float | None]) -> dict[str, float]:
    counted = [score for score in scores[first_scored_frame(len(scores)) :] if score is not None]
    return {"prediction_psnr": float(np.mean(counted))} if counted else {}


def _luma_psnr(source: Samples, prediction: Samples, clip: Clip) -> float:
    return float(psnr(mean_squared_errors(source[:1], prediction[:1])[0], clip.video.geometry.peak))


class _FrameLog:
    """Notes each packet, and keeps the predicted frame that is nearest to the clip's middle."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self._middle = clip, max(clip.frames // 2, first_scored_frame(clip.frames))
        self.columns: dict[str, list[Any]] = {
            name: [None] * clip.frames for name in ("type", "qp", "bits", "prediction_psnr")
        }
        self.bits: Counter[str] = Counter()
        self.pictured: CodedFrame | None = None

    def add(self, packet: EncodedPacket) -> None:
        coded = packet.coded
        score = _luma_psnr(coded.source, coded.prediction, self._clip) if coded.prediction else None
        for column, value in zip(
            self.columns.values(), (coded.kind, coded.qp, 8 * len(packet.data), score), strict=True
        ):
            column[coded.index] = value
        self.bits.update(coded.bits)
        if coded.prediction:
            self.pictured = min(self.pictured or coded, coded, key=lambda frame: abs(frame.index - self._middle))


def _pictures(coded: CodedFrame, bit_depth: int) -> dict[str, str]:
    assert coded.prediction is not None
    margins = [max(side - most, 0) // 2 for side, most in zip(coded.source[0].shape, PICTURE_SHAPE, strict=True)]
    window = tuple(slice(margin, margin + most) for margin, most in zip(margins, PICTURE_SHAPE, strict=True))
    source, prediction, decoded = (
        planes[0][window] / (1 << (bit_depth - 8)) for planes in (coded.source, coded.prediction, coded.reconstruction)
    )
    residual = 128 + RESIDUAL_GAIN * (source - prediction)
    planes = {"source": source, "prediction": prediction, "residual": residual, "decoded": decoded}
    return {name: _png(plane) for name, plane in planes.items()}


def _png(plane: NDArray[np.float64]) -> str:
    return base64.b64encode(png_bytes(as_frame(plane.round().clip(0, 255).astype(np.uint8)), "gray")).decode()
