"""The tags of a decoded picture, with those that PyAV doesn't give in every version."""

import re
from dataclasses import replace
from fractions import Fraction

import av
from av.filter import Graph

from lfpcodec.video.av_frames import from_av
from lfpcodec.video.av_log import listening
from lfpcodec.video.format import Scan, Siting
from lfpcodec.video.frame import Frame
from lfpcodec.video.readers.av_input import fraction

_FIELD_ORDERS: dict[int, Scan] = {2: "top-first", 3: "bottom-first", 4: "top-first", 5: "bottom-first"}
_SCANS: dict[str, Scan] = {"T": "top-first", "B": "bottom-first"}
_SITINGS: dict[str, Siting] = {"unspecified": "center", "center": "center", "left": "left", "topleft": "top-left"}
_NEAREST_SITINGS: dict[str, Siting] = {"top": "center", "bottom": "center", "bottomleft": "left"}


class PictureTags:
    """Asks FFmpeg's `showinfo` filter for each picture's field order, chroma siting and aspect ratio."""

    def __init__(self, track: av.VideoStream) -> None:
        decoder = track.codec_context
        self.left_out: list[str] = []
        """What the latest picture had that its frame doesn't."""
        self._scan = _FIELD_ORDERS.get(decoder.field_order, "progressive")
        self._aspect_ratio = fraction(track.sample_aspect_ratio) or fraction(decoder.sample_aspect_ratio)
        self._first_ratio: str | None = None
        self._graph: Graph | None = None

    def read(self, picture: av.VideoFrame) -> tuple[Frame, av.VideoFrame]:
        """Gives the frame with all its tags, and a picture whose side data is safe to look at."""
        with listening() as log:
            graph = self._graph = self._graph or self._graph_for(picture)
            graph.push(picture)
            graph.pull()
        facts = dict(re.findall(r"(\w+):(\S+)", next(line.text for line in log if line.text.startswith("n:"))))
        frame = from_av(picture)
        siting = facts["cl"] if any(map(any, frame.video.geometry.subsampling)) else "unspecified"
        self.left_out = ["the exact chroma siting"] * (siting not in _SITINGS)
        self.left_out += ["an ICC profile"] * any("ICC profile" in line.text for line in log)
        video = replace(
            frame.video,
            time_base=None,
            aspect_ratio=self._ratio_of(facts["sar"]),
            scan=self._scan_of(facts["i"]),
            chroma_siting=(_SITINGS | _NEAREST_SITINGS).get(siting, "center"),
        )
        return Frame(frame.planes, video), picture

    def _ratio_of(self, text: str) -> Fraction | None:
        """The container's aspect ratio overrides the codec's, until that changes."""
        self._first_ratio = self._first_ratio or text
        if text == self._first_ratio and self._aspect_ratio:
            return self._aspect_ratio
        across, down = map(int, text.split("/"))
        return Fraction(across, down) if across > 0 and down > 0 else None

    def _scan_of(self, letter: str) -> Scan:
        """The container's field order counts only for codecs that don't mark their interlaced pictures."""
        if letter in _SCANS:
            self._scan = "progressive"
        return _SCANS.get(letter, self._scan)

    def _graph_for(self, picture: av.VideoFrame) -> Graph:
        graph = Graph()
        graph.threads = 1
        size = f"{picture.width}x{picture.height}"
        graph.link_nodes(
            graph.add("buffer", video_size=size, pix_fmt=picture.format.name, time_base="1/1"),
            graph.add("showinfo", checksum="0"),
            graph.add("sidedata", mode="delete", type="ICC_PROFILE"),
            graph.add("buffersink"),
        ).configure()
        return graph
