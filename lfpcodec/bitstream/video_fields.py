"""The part of the header that describes the video."""

import zlib
from dataclasses import replace
from enum import IntFlag
from itertools import product
from os.path import commonprefix
from typing import Any

from lfpcodec.errors import StreamError
from lfpcodec.fields import FieldReader, blob, ratio, signed, text, varint
from lfpcodec.video.format import MAX_DOCUMENT_BYTES, MAX_DOCUMENTS, UNSPECIFIED, Documents, VideoFormat
from lfpcodec.video.geometry import MAX_SIDE, Geometry
from lfpcodec.video.pixel_formats import holds
from lfpcodec.video.y4m_header import MAX_LINE, spell_header, verbatim_header

_SHIFTS = list(product(range(3), range(3)))
# Streams hold places in the next two lists. Append new entries, since a longer factor would renumber the old.
_SUBSAMPLINGS = [((0, 0), *rest) for count in range(4) for rest in product(_SHIFTS, repeat=count)]
_SAMPLINGS: list[tuple[Any, ...]] = list(
    product(
        ("progressive", "top-first", "bottom-first", "mixed", "unknown"),
        ("center", "left", "top-left"),
        ("unknown", "limited", "full"),
    )
)


class _Has(IntFlag):
    RGB = 1
    TIME_BASE = 2
    COLOR = 4
    DISPLAY_MATRIX = 8
    Y4M_HEADER = 16
    RAW_FORMAT = 32
    DEPTH = 64
    DOCUMENTS = 128  # from format 2 on


def write_video(video: VideoFormat) -> bytes:
    geometry = video.geometry
    color = (video.color_primaries, video.color_transfer, video.color_matrix)
    optional = {
        _Has.TIME_BASE: video.time_base and ratio(video.time_base),
        _Has.COLOR: color != (UNSPECIFIED,) * 3 and bytes(color),
        _Has.DISPLAY_MATRIX: video.display_matrix and signed(*video.display_matrix),
        _Has.RAW_FORMAT: video.raw_format and holds(video.raw_format, geometry) and blob(video.raw_format.encode()),
        _Has.Y4M_HEADER: _y4m_difference(video),
        _Has.DOCUMENTS: video.documents and _write_documents(video.documents),
    }
    present = {flag: data for flag, data in optional.items() if isinstance(data, bytes)}
    deep = geometry.bit_depth != 8
    flags = sum(present) | _Has.RGB * geometry.rgb | _Has.DEPTH * deep
    return b"".join(
        [
            varint(flags, geometry.width, geometry.height, *[geometry.bit_depth] * deep),
            varint(_SUBSAMPLINGS.index(geometry.subsampling)),
            varint(_SAMPLINGS.index((video.scan, video.chroma_siting, video.color_range))),
            ratio(video.frame_rate),
            ratio(video.aspect_ratio),
            *present.values(),
        ]
    )


def read_video(fields: FieldReader, version: int) -> VideoFormat:
    flags = _Has(fields.varint(sum(_Has) if version > 1 else _Has.DOCUMENTS - 1, "the video's flags field"))
    width, height = fields.varint(MAX_SIDE, "the width"), fields.varint(MAX_SIDE, "the height")
    depth = fields.varint() if _Has.DEPTH in flags else 8
    subsampling = _SUBSAMPLINGS[fields.varint(len(_SUBSAMPLINGS) - 1, "the subsampling")]
    scan, siting, color_range = _SAMPLINGS[fields.varint(len(_SAMPLINGS) - 1, "the scan")]
    frame_rate, aspect_ratio = fields.ratio(), fields.ratio()
    time_base = fields.ratio() if _Has.TIME_BASE in flags else None
    primaries, transfer, matrix = fields.take(3) if _Has.COLOR in flags else (UNSPECIFIED,) * 3
    video = VideoFormat(
        Geometry(width, height, depth, subsampling, _Has.RGB in flags),
        frame_rate,
        time_base,
        aspect_ratio,
        scan,
        siting,
        color_range,
        primaries,
        transfer,
        matrix,
        display_matrix=tuple(fields.signed() for _ in range(9)) if _Has.DISPLAY_MATRIX in flags else None,
        raw_format=fields.text("the raw format") if _Has.RAW_FORMAT in flags else None,
    )
    if video.problem:
        raise StreamError(video.problem)
    if video.raw_format is not None and not holds(video.raw_format, video.geometry):
        raise StreamError("the raw format doesn't fit the frames")
    if _Has.Y4M_HEADER in flags:
        shared = (spell_header(video) or b"")[: fields.varint()]
        video = replace(video, y4m_header=shared + fields.blob(MAX_LINE - len(shared), "the Y4M header"))
    return replace(video, documents=_read_documents(fields)) if _Has.DOCUMENTS in flags else video


def _write_documents(documents: Documents) -> bytes:
    listed = b"".join(text(name, "a document's name") + blob(data) for name, data in documents)
    return varint(len(documents)) + blob(zlib.compress(listed, 9))


def _read_documents(fields: FieldReader) -> Documents:
    count, limit = fields.varint(MAX_DOCUMENTS, "the number of documents"), MAX_DOCUMENT_BYTES + (MAX_DOCUMENTS << 9)
    try:
        listed = FieldReader(zlib.decompressobj().decompress(fields.blob(2 * limit, "the documents"), limit))
    except zlib.error:
        raise StreamError("its documents can't be unpacked") from None
    return tuple((listed.text("a document's name"), listed.blob(limit, "a document")) for _ in range(count))


def _y4m_difference(video: VideoFormat) -> bytes | None:
    """How much of the usual header the source's begins with, and the rest of it."""
    header = verbatim_header(video)
    if header is None:
        return None
    shared = len(commonprefix([header, spell_header(video) or b""]))  # noqa: RUF071
    return varint(shared) + blob(header[shared:])
