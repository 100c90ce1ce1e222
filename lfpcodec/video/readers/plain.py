"""What muxers write unasked, about themselves or the file's layout. It says nothing, so a stream needn't keep it."""

import re
from collections.abc import Mapping

_HANDLERS = "Video|Picture|Data|Sound|Audio|Subtitle|TimeCode|Time Code |Metadata"
_PLAIN_TAGS = {
    "major_brand|minor_version|compatible_brands|encoder|software|vendor_id|alpha_mode": ".*",
    r"(duration|bps|number_of_frames|number_of_bytes|_statistics_\w+)(-eng)?": ".*",
    "language": "und",
    "handler_name": rf".?((Core Media |Apple |Alias |GPAC ISO |L-SMASH )?({_HANDLERS}) ?(Media )?(Handler?)?)",
    "creation_time": "1970-01-01T00:00:00.*",
    "service_name": r"Service\d+",
    "service_provider": "FFmpeg",
}
"""Patterns of names and values."""
PLAIN_SIDE_DATA = {"Display Matrix", "CPB properties", "DISPLAYMATRIX"}
PLAIN_SIDE_DATA |= {"mpegts_stream_id", "new_extradata", "palette", "display_matrix", "cpb_properties"}
"""Of tracks, pictures and packets, each of which FFmpeg spells in its own way."""


def telling(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that aren't plain."""
    return {name: value for name, value in tags.items() if not _is_plain(name.lower(), value)}


def _is_plain(name: str, value: str) -> bool:
    return any(re.fullmatch(names, name) and re.fullmatch(values, value) for names, values in _PLAIN_TAGS.items())
