"""Runs pictures through FFmpeg's filters."""

from collections.abc import Sequence
from contextlib import suppress

import av
import av.filter


class FilterChain:
    """Filters in a row, each as its name and its options. The first picture sets the format of all."""

    def __init__(self, filters: Sequence[tuple[str, str]]) -> None:
        self._filters = filters
        self._graph: av.filter.Graph | None = None

    def filter(self, picture: av.VideoFrame | None) -> list[av.VideoFrame]:
        """Takes a picture, or None after the last, and gives those that are ready."""
        if self._graph is None:
            if picture is None or not self._filters:
                return [] if picture is None else [picture]
            self._graph = self._build(picture)
        self._graph.vpush(picture)
        ready = []
        with suppress(BlockingIOError, EOFError):
            while True:
                ready.append(self._graph.vpull())
        return ready

    def _build(self, picture: av.VideoFrame) -> av.filter.Graph:
        graph = av.filter.Graph()
        graph.threads = 1
        time_base = f"{picture.time_base.numerator}/{picture.time_base.denominator}" if picture.time_base else "1"
        source = graph.add(
            "buffer",
            f"video_size={picture.width}x{picture.height}:pix_fmt={picture.format.name}:time_base={time_base}"
            f":colorspace={picture.colorspace}:range={picture.color_range}",
        )
        graph.link_nodes(source, *(graph.add(*entry) for entry in self._filters), graph.add("buffersink"))
        return graph
