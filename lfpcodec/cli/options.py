"""Arguments and options that several commands share."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from lfpcodec.coding.parameters import DEEPEST_PLAIN, Preset
from lfpcodec.encoder.settings import DEFAULT_KEYINT, DEFAULT_QP, QP_WITH_BITRATE
from lfpcodec.errors import InputError, OutputError, SettingsError
from lfpcodec.files import PathOrFile, open_input, read_up_to
from lfpcodec.inference.device import Device
from lfpcodec.video.format import MAX_DOCUMENT_BYTES
from lfpcodec.video.metadata import strict_json

PredictorChoice = Annotated[
    str | None,
    Option(
        metavar="NAME", help="A predictor, or a model file. By default flow, or previous in lossless coding below slow."
    ),
]
Qp = Annotated[
    int | None,
    Option(
        metavar="0..51",
        help=f"The quantiser, on HEVC's scale: lower is better. By default {DEFAULT_QP}, "
        f"or lossless above {DEEPEST_PLAIN} bits.",
    ),
]
Bitrate = Annotated[str | None, Option(metavar="RATE", help="Aim for a mean rate in kbit/s, such as 500, 500k or 2M.")]
Lossless = Annotated[bool, Option("--lossless", help="Keep every sample.")]
MaxError = Annotated[int | None, Option(metavar="N", help="Near-lossless coding: no sample is off by more than N.")]
PresetChoice = Annotated[Preset, Option(help="Slower presets make smaller streams.")]
LowDelay = Annotated[bool, Option("--low-delay", help="Code frames in display order, with no look-ahead.")]
Keyint = Annotated[
    int | None,
    Option(
        metavar="N",
        help=f"The most frames from one key frame to the next. By default {DEFAULT_KEYINT}, or fewer for arrays.",
    ),
]
PredictorOnly = Annotated[bool, Option("--predictor-only", help="Predict from the predictor's picture alone.")]
AllowNonPortable = Annotated[
    bool, Option("--allow-non-portable", help="Accept a float predictor, whose streams may decode only here.")
]
Start = Annotated[int, Option(metavar="N", help="Begin at frame N, counting from 0.")]
Frames = Annotated[int | None, Option(metavar="N", help="Stop after N frames.")]
MaxPixels = Annotated[int, Option(metavar="N", help="Refuse a stream whose frames have more pixels than this.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use; by default, one a core, up to 8.")]
DeviceChoice = Annotated[Device, Option(help="Where to run the networks. It never changes a result.")]
Jobs = Annotated[int, Option(metavar="N", help="Spread the work over N processes.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers.")]
Parity = Annotated[
    bool | None,
    Option(
        "--parity/--no-parity",
        help="Add bytes that repair any lost 4 KB sector. By default, in lossless files where it costs under 1%.",
    ),
]
VideoOnly = Annotated[bool, Option("--video-only", help="Leave out sound, subtitles, tags and all else.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="PATH", help="A model that the stream doesn't embed, or a folder of them."),
]
Size = Annotated[str | None, Option(metavar="WxH", help="The frame size of raw input.")]
RawPixFmt = Annotated[str | None, Option(metavar="NAME", help="The pixel format of raw input; by default, yuv420p.")]
Fps = Annotated[str | None, Option(metavar="RATE", help="The rate of raw input or images, such as 30000/1001.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Pdf = Annotated[bool, Option("--pdf", help="Write each figure as PDF as well as SVG.")]

Default = TypeVar("Default")


def input_named(name: str) -> PathOrFile:
    """A path, or standard input for `-`."""
    if name != "-":
        return name
    if sys.stdin.isatty():
        raise InputError("standard input is a terminal, so pipe a video in or name a file")
    return sys.stdin.buffer


def output_named(name: str) -> PathOrFile:
    """A path, or standard output for `-`."""
    if name != "-":
        return name
    if sys.stdout.isatty():
        raise OutputError("standard output is a terminal, so pipe it to a program or name a file")
    return sys.stdout.buffer


def parse_bitrate(text: str | None) -> float | None:
    """kbit/s from text such as `500`, `500k` or `2M`."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,18}\.?[0-9]*|\.[0-9]+) ?(?:([km])(?:b|bps|b/s|bit/s)?)?", text.strip().lower())
    if match is None:
        raise SettingsError(f"--bitrate must be in kbit/s, like 500, 500k or 2M, not {text}")
    return float(match[1]) * (1000 if match[2] == "m" else 1)


def parse_metadata(text: str | None) -> object:
    """The JSON that the text is, if it begins as an object or a list does, or else that the file named holds."""
    if text is None:
        return None
    if text.lstrip().startswith(("{", "[")) and not os.path.isfile(text):  # noqa: PTH113
        data = os.fsencode(text)
    else:
        with open_input(text) as file:
            data = bytes(read_up_to(file, MAX_DOCUMENT_BYTES + 1))
    if len(data) > MAX_DOCUMENT_BYTES:
        raise SettingsError(f"--metadata is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        return strict_json(data)
    except ValueError as error:
        raise SettingsError(f"--metadata must be JSON: {error}") from None


def parse_size(text: str | None) -> tuple[int, int] | None:
    """(width, height) from text such as `352x288`."""
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,18})[xX:\N{MULTIPLICATION SIGN}]([0-9]{1,18})", text.strip())
    if match is None:
        raise SettingsError(f"--size must be like 352x288, not {text}")
    return int(match[1]), int(match[2])


def check_qp_or_bitrate(qp: object, bitrate: object) -> None:
    """The settings let the default QP pass, since `for_video` fills it in."""
    if qp is not None and bitrate is not None:
        raise SettingsError(QP_WITH_BITRATE)


def listed(given: list[str] | None, default: Default) -> tuple[str, ...] | Default:
    """The values of an option that may be repeated, or hold several between commas. `none` alone is empty."""
    if given is None:
        return default
    parts = (part.strip() for text in given for part in ([text] if os.path.isfile(text) else text.split(",")))  # noqa: PTH113
    return () if given == ["none"] else tuple(dict.fromkeys(filter(None, parts)))


def whole_numbers(name: str, given: list[str] | None, default: tuple[int, ...]) -> tuple[int, ...]:
    texts = listed(given, None)
    try:
        return default if texts is None else tuple(dict.fromkeys(map(int, texts)))
    except ValueError:
        example = ",".join(map(str, default))
        raise SettingsError(f"{name} takes whole numbers like {example}, not {','.join(given or ())}") from None


def command_line() -> str:
    return shlex.join(["lfpcodec", *sys.argv[1:]])
