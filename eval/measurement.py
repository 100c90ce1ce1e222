"""What is known about one run of one codec or predictor on one clip."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Measurement:
    """It holds no names, so that the cache can give it to any clip with the same contents."""

    figures: dict[str, float]
    """Those of `Quality.clip`, and bytes, prediction_psnr, encode_seconds and decode_seconds, where they apply."""
    frames: dict[str, list[Any]] = field(default_factory=dict)
    """Columns in display order: those of `Quality.frames`, and type, qp, bits and prediction_psnr."""
    bits: dict[str, float] = field(default_factory=dict)
    """The stream's bits by purpose."""
    pictures: dict[str, str] = field(default_factory=dict)
    """PNG files of frame `pictured`, in base 64."""
    pictured: int | None = None


def timed(items: Iterable[Item], figures: dict[str, float], name: str) -> Iterator[Item]:
    """Passes items on, and adds to a figure the seconds spent making them, but not those spent using them."""
    started = time.perf_counter()
    for item in items:
        figures[name] = figures.get(name, 0) + time.perf_counter() - started
        yield item
        started = time.perf_counter()
