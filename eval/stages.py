"""Divides a run's time among the codec's stages by sampling its stack, so that the codec needs no timers."""

import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType

INTERVAL = 0.002
OTHER = "other"

STAGES = {
    "reading the input": ("eval.clips",),
    "look-ahead": ("encoder.lookahead", "encoder.scene_cuts"),
    "predictor": ("predictors",),
    "motion search": ("encoder.motion_search", "coding.estimation"),
    "residual search": ("encoder.residual_search",),
    "fitting weights": ("encoder.weights",),
    "motion compensation": ("coding.compensation",),
    "entropy coding of motion": ("coding.motion",),
    "entropy coding of residuals": ("coding.residual.code_residual", "coding.range_coder.RangeWriter.finish"),
    "reconstruction": ("coding.residual.reconstruct",),
    "loop filter": ("coding.enhancement", "coding.loop_filter"),
    "weighted corrections": ("coding.correction",),
    "lossless sample coding": ("coding.lossless",),
    "container and checksums": ("bitstream",),
}
"""Each stage's packages, modules or functions. A stage owns all that it calls, except the predictor's work."""


@cache
def _stage_at(module: str, function: str) -> str | None:
    place = f"{module}.{function}."
    return next(
        (stage for stage, names in STAGES.items() if any(place.startswith(f"lfpcodec.{n}.") for n in names)), None
    )


def _stage_of(frame: FrameType | None) -> str:
    stage = OTHER
    while frame:
        found = _stage_at(frame.f_globals.get("__name__", ""), frame.f_code.co_qualname)
        if found == "predictor":
            return found
        stage, frame = found or stage, frame.f_back
    return stage


@contextmanager
def stage_seconds() -> Iterator[dict[str, float]]:
    """Fills in each stage's wall-clock seconds. Use it on the main thread. It stays empty on Windows.

    Python handles a signal only when a kernel has returned, so each sample stands for all the time since the last.
    """
    seconds: dict[str, float] = defaultdict(float)
    if sys.platform == "win32":
        yield seconds
        return
    last = time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        before, last = last, time.perf_counter()
        seconds[_stage_of(frame)] += last - before

    previous = signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
