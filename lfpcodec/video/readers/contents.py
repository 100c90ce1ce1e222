"""What else a file holds besides its video. Whatever isn't listed here as kept, or as saying nothing, is named."""

import re
import struct
from collections.abc import Iterator
from typing import IO

import av
from av.container import InputContainer
from av.sidedata.sidedata import SideData
from av.stream import Disposition

from lfpcodec.video.readers.av_input import Outline, kind_of, tags_of
from lfpcodec.video.readers.demuxing import VideoPacket
from lfpcodec.video.readers.endings import outer_chunks
from lfpcodec.video.readers.plain import PLAIN_SIDE_DATA, telling
from lfpcodec.video.readers.survey import Survey
from lfpcodec.video.tracks.description import HDR, KINDS
from lfpcodec.video.tracks.hdr import LIGHT_LEVELS, MASTERING, read_hdr

_OPEN_FORMATS = re.compile(
    "mov|matroska|avi|nut|flv|ogg|ivf|asf|mpeg|mpegts|yuv4mpegpipe|h26[134]|hevc|vvc|mpegvideo|m4v|obu|av1"
    "|dnxhd|dirac|vc1|dv|gif"
)
"""Formats in which FFmpeg shows what there is."""
_OPEN_CODECS = re.compile(
    r"h26[134]p?|hevc|vvc|vp[3689]|libvpx.*|av1|libdav1d|mpeg[12]video|mpeg4|msmpeg4.*|wmv[123]|vc1|flv|theora|dirac"
    "|ffv1|ffvhuff|huffyuv|utvideo|magicyuv|lagarith|rawvideo|v[234][01][08]|v210x?|r210|r10k|y41p|yuv4|qtrle|zlib|snow"
    "|prores|dnxhd|cfhd|speedhq|mjpeg|jpeg2000|jpegls|png|apng|bmp|cinepak|msvideo1|msrle|svq[13]|rv[1234]0"
)
"""Likewise for codecs."""
_STILLS = re.compile(r"\w+_pipe|image2(pipe)?|alias_pix|brender_pix|fits|ico")
_CODEC_EXTRAS = {"gif": "palette indices", "dvvideo": "DV's recording data"}
_PLAIN_BOXES = {"ftyp", "styp", "moov", "mdat", "moof", "mfra", "sidx", "ssix", "free", "skip", "wide", "RIFF"}
_ENCODER_BANNER = re.compile(rb".{16}(x264 - core|x265 \(build|Lavc)", re.DOTALL)
_SIDE_DATA_NAMES = {
    "a53|caption": "closed captions",
    "light.level|mastering": HDR,
    "dovi": "Dolby Vision metadata",
    "ambient": "the ambient viewing environment",
    "hdr": "dynamic HDR metadata",
    "timecode": "each picture's timecode",
    "icc": "an ICC profile",
    "spherical": "a spherical projection",
    "stereo|view_id": "a stereo layout",
    "cropping": "the clean aperture (cropping)",
    "exif": "EXIF",
    "afd|panscan": "the active picture area",
    "sei_unregistered": "user data (SEI)",
}
_TRACK_NAMES = {**KINDS, "attachment": "attachments", "video": "other pictures"}
_DERIVED = {"Audio Service Type", "audio service type"}
"""Side data that only repeats what a track's packets say."""


class Contents:
    """Is shown every packet and picture of the chosen track. Each method gives the names of what a stream lacks."""

    def __init__(self, container: InputContainer, track: av.VideoStream) -> None:
        self._container, self._track, self._kind = container, track, kind_of(container)
        self._tags: set[str] = set()
        self._packets = self._hidden = 0
        self._has_timecode: bool | None = None
        self._survey: Survey | None = None

    def carry(self, survey: Survey) -> None:
        """From now on, what the survey describes isn't named."""
        self._survey = survey

    def of_file(self) -> Iterator[str]:
        """What the headers tell."""
        container, track, outline = self._container, self._track, Outline.of(self._container)
        yield from self._of_other_tracks(outline)
        if container.chapters() and not self._survey:
            yield "chapters"
        if len(outline.programs) > 1:
            yield "programmes"
        yield from (f"a group of tracks ({group})" for group in outline.groups if group != "Track Reference")
        side_data = map(_side_data_name, sorted(set(outline.side_data.get(track.index, [])) - PLAIN_SIDE_DATA))
        yield from (name for name in side_data if name != HDR or not self._survey)
        if (roles := track.disposition & ~Disposition.default) and not self._survey:
            yield f"the track's role ({', '.join(str(role.name) for role in roles)})"
        yield from self._of_tags(tags_of(container), tags_of(track), *outline.programs)
        if _STILLS.fullmatch(self._kind):
            yield f"{track.codec_context.name.upper()} headers"
            return
        if not _OPEN_FORMATS.fullmatch(self._kind):
            yield f"whatever else the {self._kind.upper()} container holds"
        if not _OPEN_CODECS.fullmatch(codec := track.codec_context.name):
            yield _CODEC_EXTRAS.get(codec, f"whatever else the {codec} codec holds")

    def _of_other_tracks(self, outline: Outline) -> Iterator[str]:
        streams, survey = self._container.streams, self._survey
        timecodes = {other.index for other in streams if "timecode" in other.metadata and other.type == "data"}
        for index, kind in outline.track_types.items():
            name = "timecode" if index in timecodes else _TRACK_NAMES.get(kind, "a data track")
            if not survey and index != self._track.index:
                yield name
            elif survey and index not in survey.kept:
                yield f"{name} in track {index}"
            elif survey and index in survey.numbers:
                kinds = sorted({*outline.side_data[index]} - PLAIN_SIDE_DATA - _DERIVED)
                yield from (f"side data of track {index} ({kind.lower()})" for kind in kinds)
        yield from survey.left_out if survey else ()

    def of_packet(self, packet: VideoPacket) -> Iterator[str]:
        self._packets += not packet.is_discard
        self._hidden += packet.is_discard
        for data in packet.iter_sidedata():
            is_alpha = data.data_type == "matroska_block_additional" and tags_of(self._track).get("alpha_mode") == "1"
            if data.data_type not in PLAIN_SIDE_DATA and not is_alpha:
                yield _side_data_name(data.data_type)

    def of_picture(self, picture: av.VideoFrame) -> Iterator[str]:
        if picture.format.has_palette:
            yield "palette indices"
        for data in picture.side_data[:]:
            if not self._is_plain(data, picture):
                yield from self._of_side_data(data)
        yield from self._of_tags({name: value for name, value in tags_of(picture).items() if name != "timecode"})

    def at_the_end(self, file: IO[bytes]) -> Iterator[str]:
        """What only the whole file tells. Tracks and tags may have appeared on the way."""
        yield from self.of_file()
        if self._hidden or (self._kind == "mov" and self._track.frames > self._packets):
            yield "frames that an edit list hides"
        if self._kind in ("mov", "avi") and file.seekable():
            for name, _ in outer_chunks(file, self._kind):
                if name not in _PLAIN_BOXES:
                    yield f"a box of other data ({name})" if name else "data after the end"

    def _of_side_data(self, data: SideData) -> Iterator[str]:
        kind = data.type.name.lower()
        if not (self._survey and kind in (MASTERING, LIGHT_LEVELS)):
            yield _side_data_name(kind)
            return
        (mastering, levels), kept = read_hdr({kind: bytes(data)}), self._survey.description
        if mastering not in ((), kept.mastering) or levels not in ((), kept.light_levels):
            yield f"changes of {HDR}"

    def _of_tags(self, *holders: dict[str, str]) -> Iterator[str]:
        names = {name for tags in holders for name in telling(tags)}
        if "timecode" in names and not (self._survey and self._survey.description.timecode):
            yield "timecode"
        if new := names - self._tags - {"timecode"}:
            self._tags |= new
            yield f"metadata ({', '.join(sorted(new))})"

    def _is_plain(self, data: SideData, picture: av.VideoFrame) -> bool:
        match data.type.name:
            case "SEI_UNREGISTERED":
                return bool(_ENCODER_BANNER.match(bytes(data)))
            case "PANSCAN":  # an id, a size in sixteenths of a pixel, and offsets
                size = struct.unpack_from("=2i", bytes(data), 4)
                return size in ((0, 0), (16 * picture.width, 16 * picture.height)) and not any(bytes(data)[12:])
            case "GOP_TIMECODE":  # MPEG-2 must have one, and from zero it only counts the frames
                if self._has_timecode is None:
                    self._has_timecode = bool(re.search("[1-9]", picture.metadata.get("timecode", "1")))
                return not self._has_timecode
        return data.type.name in PLAIN_SIDE_DATA


def _side_data_name(kind: str) -> str:
    names = (name for pattern, name in _SIDE_DATA_NAMES.items() if re.search(pattern, kind, re.IGNORECASE))
    return next(names, f"side data ({kind.lower()})")
