"""A user's own metadata: any JSON value, kept as a document."""

import json
import math
from dataclasses import replace
from typing import Any

from lfpcodec.errors import SettingsError, StreamError
from lfpcodec.video.format import VideoFormat

METADATA = "user metadata"
"""The document's name."""
MAX_DEPTH = 100


def with_metadata(video: VideoFormat, metadata: object) -> VideoFormat:
    """The video with this metadata in place of any other. None changes nothing."""
    if metadata is None:
        return video
    try:
        data = json.dumps(metadata, separators=(",", ":"), default=_plain).encode()
        strict_json(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingsError(f"metadata must be JSON: {error}") from None
    return replace(video, documents=tuple({**dict(video.documents), METADATA: data}.items()))


def metadata_of(video: VideoFormat) -> Any:
    """A new copy of the video's metadata, or None."""
    data = dict(video.documents).get(METADATA)
    try:
        return None if data is None else strict_json(data)
    except ValueError as error:
        raise StreamError(f"the stream's metadata isn't JSON: {error}") from None


def strict_json(data: bytes) -> Any:
    """Raises `ValueError` unless it is strict JSON, and shallow enough to be printed and pickled."""
    too_deep = ValueError(f"it is nested over {MAX_DEPTH} deep")
    try:
        value = json.loads(data, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        if not (level := [member for members in nested for member in members]):
            return value
    raise too_deep


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it has no number {text[:20]}")
    return number


def _plain(value: Any) -> Any:
    """numpy's numbers and arrays count as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"it has no {type(value).__name__}")
    return value.tolist()
