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
    "look-ahead": ("encoder.planning.lookahead", "encoder.planning.scene_cuts"),
    "predictor": ("predictors",),
    "motion search": ("encoder.search.motion", "coding.inter.estimation"),
    "residual search": ("encoder.search.residual",),
    "fitting weights": ("encoder.search.weights",),
    "motion compensation": ("coding.inter.compensation",),
    "entropy coding of motion": ("coding.inter.motion",),
    "entropy coding of residuals": (
        "coding.residual.planes.code_residual",
        "coding.entropy.range_coder.RangeWriter.finish",
    ),
    "reconstruction": ("coding.residual.planes.reconstruct",),
    "loop filter": ("coding.filters.enhancement", "coding.filters.loop_filter"),
    "weighted corrections": ("coding.filters.correction",),
    "lossless sample coding": ("decoder.lossless",),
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
