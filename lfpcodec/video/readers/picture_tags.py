"""The tags of a decoded picture, with those that PyAV doesn't give in every version."""

import re
from dataclasses import replace
from fractions import Fraction

import av

from lfpcodec.video.av_log import listening
from lfpcodec.video.format import Scan, Siting, VideoFormat
from lfpcodec.video.readers.av_input import fraction

_FIELD_ORDERS: dict[int, Scan] = {2: "top-first", 3: "bottom-first", 4: "top-first", 5: "bottom-first"}
_SCANS: dict[str, Scan] = {"T": "top-first", "B": "bottom-first"}
_SITINGS: dict[str, Siting] = {"unspecified": "center", "center": "center", "left": "left", "topleft": "top-left"}
_NEAREST_SITINGS: dict[str, Siting] = {"top": "center", "bottom": "center", "bottomleft": "left"}


class PictureTags:
    """Asks FFmpeg's `showinfo` filter for each picture's field order, chroma siting and aspect ratio."""

    def __init__(self, track: av.VideoStream) -> None:
        decoder = track.codec_context
        self.odd_siting = False
        """Whether a picture has had a siting that `VideoFormat` has no name for."""
        self._scan = _FIELD_ORDERS.get(decoder.field_order, "progressive")
        self._aspect_ratio = fraction(track.sample_aspect_ratio) or fraction(decoder.sample_aspect_ratio)
        self._first_ratio: str | None = None
        self._graph: av.filter.Graph | None = None

    def complete(self, video: VideoFormat, picture: av.VideoFrame) -> VideoFormat:
        """Adds them to what `from_av` made of a picture."""
        facts = self._facts(picture)
        siting = facts["cl"] if any(map(any, video.geometry.subsampling)) else "unspecified"
        self.odd_siting |= siting not in _SITINGS
        self._first_ratio = self._first_ratio or facts["sar"]
        aspect_ratio = self._aspect_ratio  # the container's overrides the codec's
        if facts["sar"] != self._first_ratio or not aspect_ratio:
            across, down = map(int, facts["sar"].split("/"))
            aspect_ratio = Fraction(across, down) if across > 0 and down > 0 else None
        scan = _SCANS.get(facts["i"], self._scan)
        if facts["i"] in _SCANS:
            self._scan = "progressive"  # this codec marks its interlaced pictures, so the rest aren't
        chroma_siting = (_SITINGS | _NEAREST_SITINGS).get(siting, "center")
        return replace(video, aspect_ratio=aspect_ratio, scan=scan, chroma_siting=chroma_siting)

    def _facts(self, picture: av.VideoFrame) -> dict[str, str]:
        with listening() as log:
            graph = self._graph = self._graph or _graph_for(picture)
            graph.push(picture)
            graph.pull()
        return dict(re.findall(r"(\w+):(\S+)", next(line.text for line in log if line.text.startswith("n:"))))


def _graph_for(picture: av.VideoFrame) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    size = f"{picture.width}x{picture.height}"
    source = graph.add("buffer", video_size=size, pix_fmt=picture.format.name, time_base="1/1")
    graph.link_nodes(source, graph.add("showinfo", checksum="0"), graph.add("buffersink")).configure()
    return graph
