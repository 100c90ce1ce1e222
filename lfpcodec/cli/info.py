"""`lfpcodec info`."""

import json
import math
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import lfpcodec
from lfpcodec.cli import options
from lfpcodec.text import printable
from lfpcodec.video.array_layout import DTYPES
from lfpcodec.video.pixel_formats import format_name
from lfpcodec.video.records import held
from lfpcodec.video.tracks.description import Description, Track

if TYPE_CHECKING:
    from lfpcodec.bitstream.info import StreamInfo

_KEY_FRAMES_SHOWN = 12


def info(
    source: Annotated[str, Argument(metavar="FILE", help="A stream, or - for a pipe.")],
    as_json: options.Json = False,
) -> None:
    """Print a stream's header and size."""
    facts = _facts(lfpcodec.info(options.input_named(source)))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    if parameters := facts.pop("predictor_parameters"):
        facts["predictor"] = f"{facts['predictor']} ({parameters:,} parameters)"
    if facts["metadata"] is not None:
        facts["metadata"] = json.dumps(facts["metadata"], ensure_ascii=False)
    for name, value in facts.items():
        for part in value if name == "tracks" and isinstance(value, list) else [value]:
            if part not in (None, [], {}):
                print(printable(f"{name.replace('_', ' ').replace('tracks', 'track'):17}{_as_text(part)}"))


def _facts(stream: "StreamInfo") -> dict[str, object]:
    header, video, parameters = stream.header, stream.header.video, stream.header.parameters
    geometry, matrix, array = video.geometry, video.display_matrix, stream.array
    others, video_bytes = Description.among(header.channels), stream.size - stream.carried
    return {
        "format_version": header.version,
        "width": geometry.width,
        "height": geometry.height,
        "pix_fmt": format_name(geometry),
        "bit_depth": geometry.bit_depth,
        "shape": array and list(array.shape),
        "dtype": array and DTYPES[array.dtype],
        "axes": array and array.axes,
        "frames": stream.frames,
        "key_frames": list(stream.key_frames),
        "frame_rate": _ratio(video.frame_rate),
        "time_base": _ratio(video.time_base),
        "seconds": round(stream.seconds, 3),
        "aspect_ratio": _ratio(video.aspect_ratio),
        "rotation": round(math.degrees(math.atan2(-matrix[1], matrix[0]))) if matrix else None,
        "scan": video.scan,
        "chroma_siting": video.chroma_siting,
        "color_range": video.color_range,
        "color_primaries": video.color_primaries,
        "color_transfer": video.color_transfer,
        "color_matrix": video.color_matrix,
        "y4m_header": video.y4m_header.decode(errors="backslashreplace") if video.y4m_header else None,
        "raw_format": video.raw_format,
        "mode": {None: "lossy", 0: "lossless"}.get(parameters.max_error, "near-lossless"),
        "max_error": parameters.max_error,
        "preset": parameters.preset,
        "predictor": header.predictor,
        "predictor_parameters": stream.predictor_parameters,
        "predictor_only": parameters.predictor_only,
        "predictor_model": header.predictor_model,
        "embedded_bytes": header.embedded_size,
        "shared_models": list(header.shared_models),
        "portable": header.portable,
        "parity": stream.parity,
        "also_holds": held(header.channels),
        "tracks": [_track(track) for track in others.tracks],
        "timecode": others.timecode,
        "chapters": [f"{float(item.start):.3f} {item.tags.get('title', '')}".strip() for item in others.chapters],
        "attachments": [item.tags.get("filename", "cover") for item in others.attachments],
        "tags": {**others.video_tags, **others.tags},
        "bytes": stream.size,
        "video_bytes": video_bytes,
        "kbit_per_second": round(video_bytes * 8 / 1000 / stream.seconds, 2),
        "bits_per_pixel": round(video_bytes * 8 / (stream.frames * geometry.width * geometry.height), 5),
        "metadata": stream.metadata,
    }


def _track(track: Track) -> dict[str, object]:
    sound = {"sample_rate": track.sample_rate, "channels": track.channels} if track.kind == "audio" else {}
    return {"kind": track.kind, "codec": track.codec, **sound, **({"tags": dict(track.tags)} if track.tags else {})}


def _ratio(value: Fraction | None) -> str | None:
    return f"{value.numerator}/{value.denominator}" if value else None


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')}: {_as_text(part)}" for name, part in value.items())
    if isinstance(value, list):
        more = f" and {len(value) - _KEY_FRAMES_SHOWN:,} more" if len(value) > _KEY_FRAMES_SHOWN else ""
        return ", ".join(map(str, value[:_KEY_FRAMES_SHOWN])) + more
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
