"""DPX (SMPTE ST 268), the format of film scans. Offsets are those of the standard's header."""

import struct
from dataclasses import replace
from fractions import Fraction
from typing import Any

from lfpcodec.video.format import MAX_RATIO_TERM, UNSPECIFIED, parse_rate
from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.images.raster import Raster
from lfpcodec.video.images.still import Damaged, ImageError, Still, geometry_of, need

_GENERIC_HEADER, _FULL_HEADER = 1664, 2048
_ORDERS: dict[int, tuple[int, ...]] = dict.fromkeys((1, 2, 3, 4, 6, 8), (0,))
_ORDERS |= {50: (2, 0, 1), 51: (2, 0, 1, 3), 52: (3, 1, 0, 2), 100: (0, 1), 102: (1, 0, 2), 103: (1, 0, 2, 3)}
"""The planes of each descriptor's channels. From 100 they are YUV."""
_UYVY = 100
_TRANSFERS = {2: 8, 5: 1, 6: 1, 7: 6, 8: 6, 9: 6, 10: 5}
_PRIMARIES = {5: 1, 6: 1, 7: 5, 8: 6, 9: 6, 10: 5}
"""From DPX's codes to those of H.273. These primaries have the same numbers as their matrices."""
_ORIENTATIONS = {1: 2, 2: 4, 3: 3}
_RUN_ON = (b"Scanity", b"Lasergraphics Inc.")
"""Scanners that don't begin each row with a new word."""


def measure(data: bytes, ended: bool) -> int:
    end = _raster(data).end
    need(data, end)
    return end


def read(data: bytes) -> Still:
    raster, descriptor = _raster(data), data[800]
    still = ffmpeg.decode("dpx", data) if descriptor == _UYVY else Still.of(raster.read(data), raster.geometry, raster)
    video, primaries = still.video, _PRIMARIES.get(data[802], UNSPECIFIED)
    levels, spare = (_field(data, 784), _field(data, 792)), raster.packing.bits - 8
    if levels == (16 << spare, 235 << spare):
        video = replace(video, color_range="limited")
    elif descriptor >= _UYVY and levels != (0, raster.geometry.peak):
        video = replace(video, color_range="unknown")
    across, down = _field(data, 1628), _field(data, 1632)
    still.video = replace(
        video,
        frame_rate=_frame_rate(data),
        aspect_ratio=Fraction(across, down) if across and down and max(across, down) <= MAX_RATIO_TERM else None,
        color_transfer=_TRANSFERS.get(data[801], UNSPECIFIED),
        color_primaries=primaries,
        color_matrix=primaries if descriptor >= _UYVY else video.color_matrix,
    )
    still.orient(_ORIENTATIONS.get(_field(data, 768, "H"), 1))
    still.extras.append("DPX headers")
    return still


def _field(data: bytes, offset: int, code: str = "I") -> Any:
    return struct.unpack_from((">" if data.startswith(b"SDPX") else "<") + code, data, offset)[0]


def _frame_rate(data: bytes) -> Fraction | None:
    """That of the film header, or else of the television header."""
    rates = [_field(data, offset, "f") for offset in (1724, 1940)] if _field(data, 4) >= _FULL_HEADER else []
    return next((parse_rate(round(rate, 3)) for rate in rates if 0.01 < rate < 1e6), None)


def _raster(data: bytes) -> Raster:
    need(data, _GENERIC_HEADER)
    start, descriptor, bits = _field(data, 4), data[800], data[803]
    if start < _GENERIC_HEADER:
        raise Damaged("its picture overlaps its header")
    if 1 < _field(data, 770, "H") <= 8 or _field(data, 806, "H") == 1 or _field(data, 780) == 1:
        raise ImageError("is a DPX of several elements, signed samples or run-length coding, which can't be read")
    if descriptor not in _ORDERS or bits not in (8, 10, 12, 16) or (descriptor == _UYVY and bits != 8):
        kind = "floating-point samples" if bits in (32, 64) else f"{bits} bits and descriptor {descriptor}"
        raise ImageError(f"is a DPX of {kind}, which can't be read exactly")
    order = _ORDERS[descriptor]
    geometry = geometry_of(_field(data, 772), _field(data, 776), bits, len(order))
    geometry = replace(geometry, rgb=geometry.rgb and descriptor < _UYVY)
    packing = _packing(bits, _field(data, 804, "H"), len(order), data.startswith(b"SDPX"))
    raster = Raster(geometry, order, packing, (start,), geometry.height, geometry.width, None)
    stated = _field(data, 812)
    padded = replace(raster, padding=-raster.row_bytes % 4 + (stated if stated < 1 << 16 else 0))
    aligned = replace(raster, padding=-raster.row_bytes % 4)
    if bits == 10 and any(data.startswith(_RUN_ON, at) for at in (160, 1556)):
        return raster
    # Writers disagree about padding, so the stated size of the file decides.
    return next((layout for layout in (padded, aligned, raster) if layout.end <= _field(data, 16)), padded)


def _packing(bits: int, method: int, channels: int, big_endian: bool) -> Packing:
    if bits in (8, 16):
        return Packing.plain(bits, big_endian)
    if method not in (0, 1, 2):
        raise ImageError(f"is a DPX of packing method {method}, which can't be read")
    if method == 0:
        return Packing(bits, 4, (), big_endian)
    if bits == 12:
        return Packing(12, 2, (4 if method == 1 else 0,), big_endian)
    shifts = (22, 12, 2) if method == 1 else (20, 10, 0)
    return Packing(10, 4, shifts[::-1] if channels == 1 else shifts, big_endian)
