"""Runs a predictor on source frames, with no coding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lfpcodec.coding.picture import to_picture, to_samples
from lfpcodec.predictors.base import Predictor
from lfpcodec.video.frame import Frame

WARM_UP_FRAMES = 8
"""The paper's networks see this many frames before they are scored."""


def predict_frames(predictor: Predictor, frames: Iterable[Frame], threads: int = 1) -> Iterator[tuple[Frame, Frame]]:
    """Yields each frame with its prediction from the frames before it. The first frame is its own prediction."""
    state = None
    for index, frame in enumerate(frames):
        geometry = frame.video.geometry
        if state is None:
            state, prediction = predictor.start(geometry, threads=threads), frame
        else:
            prediction = replace(frame, planes=to_samples(state.predict(index), geometry.bit_depth))
        state.observe(index, to_picture(frame.planes, geometry.bit_depth))
        yield frame, prediction
