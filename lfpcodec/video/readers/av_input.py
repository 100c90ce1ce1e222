"""Opens a file with PyAV."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, Any, NoReturn

import av
from av.container import InputContainer
from av.format import Flags

from lfpcodec.errors import InputError
from lfpcodec.files import name_of
from lfpcodec.video.av_log import Message, listening
from lfpcodec.video.geometry import MAX_SIDE

PIXEL_LIMIT = {"max_pixels": str((MAX_SIDE + 128) ** 2)}
_ALL_TAGS = {"export_all": "1", "export_xmp": "1"}


def open_container(file: IO[bytes]) -> tuple[InputContainer, list[Message]]:
    """Opens the file alone: a playlist may not reach other files or the network. Also gives what FFmpeg logged."""

    def refuse_reference(*details: object) -> NoReturn:
        raise InputError(f"{name_of(file)} refers to other files, so give lfpcodec those instead")

    options = {"protocol_whitelist": "none", **PIXEL_LIMIT, **_ALL_TAGS}
    try:
        with listening() as log:
            container = av.open(file, "r", options=options, io_open=refuse_reference)
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"{name_of(file)} is no video that can be read: it is of another kind, truncated, damaged, "
            f"or over {MAX_SIDE} pixels a side (raw video needs --size)"
        ) from error
    return container, log


def kind_of(container: InputContainer) -> str:
    """FFmpeg's first name for the format, such as `mov` for MP4 too."""
    return container.format.name.partition(",")[0]


def clock_may_jump(container: InputContainer) -> bool:
    return bool(container.format.flags & Flags.ts_discont.value)


def fraction(ratio: Any) -> Fraction | None:
    """A ratio from PyAV, or None if it is unset."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio and ratio.denominator else None


def tags_of(holder: Any) -> dict[str, str]:
    """The metadata of a container, a stream or a frame, with its names in lower case."""
    return {name.lower(): value for name, value in holder.metadata.items()}


@dataclass(frozen=True)
class Outline:
    """What FFmpeg's own description of a file tells, and PyAV's attributes don't."""

    track_types: dict[int, str]
    """By index. This includes tracks that first appear in the middle of the file."""
    side_data: dict[int, list[str]]
    programs: list[dict[str, str]]
    """The tags of each."""
    groups: list[str]

    @classmethod
    def of(cls, container: InputContainer) -> "Outline":
        with listening():
            text = container.dumps_format()
        outline = cls({}, {}, [], re.findall(r"^ +Stream group #\S+ ([^:\n]+)", text, re.MULTILINE))
        for part in re.split(r"^ +(?=Stream #|Stream group #|Program \d)", text, flags=re.MULTILINE):
            if track := re.match(r"Stream #0:(\d+).*?: (\w+)", part):
                outline.track_types[int(track[1])] = track[2].lower()
                outline.side_data[int(track[1])] = [name for name, _ in _entries(part, "Side data")]
            elif part.startswith("Program"):
                outline.programs.append(dict(_entries(part, "Metadata")))
        return outline


def _entries(text: str, heading: str) -> list[tuple[str, str]]:
    """The names and values that are indented by one step under a heading."""
    section = re.search(rf"^( +){heading}:\n((?:\1 .*\n?)*)", text, re.MULTILINE)
    lines = re.findall(rf"^{section[1]}  (\S.*)", section[2], re.MULTILINE) if section else []
    return [(name.strip(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
