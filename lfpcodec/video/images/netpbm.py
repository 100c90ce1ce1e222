"""PBM, PGM, PPM and PAM. FFmpeg and Pillow both scale their samples to 8 or 16 bits, so they are read here."""

import re
from typing import NamedTuple

import numpy as np

from lfpcodec.video.geometry import Geometry
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.images.raster import Raster
from lfpcodec.video.images.still import PLANE_ORDER, Damaged, Still, Truncated, geometry_of, need
from lfpcodec.video.packing import sample_type
from lfpcodec.video.samples import Samples

_MAX_HEADER = 1 << 20
_COMMENT = rb"#[^\r\n]*+"
_FIELD = rb"(?:\s|%s)++([0-9]{1,9})" % _COMMENT
_HEADER = re.compile(rb"P(?:[14]%s|[2356]%s)(?:%s)?\s" % (_FIELD * 2, _FIELD * 3, _COMMENT))
_PAM_HEADER = re.compile(rb"P7\s.*?\nENDHDR\r?\n", re.DOTALL)
_PAM_KNOWN = rb"(?m)^(P7|ENDHDR|(WIDTH|HEIGHT|DEPTH|MAXVAL)\s+[0-9]+|TUPLTYPE (GRAYSCALE|RGB|BLACKANDWHITE)(_ALPHA)?)"
_NEXT = re.compile(_COMMENT + rb"|(P[1-7]\s)")


class _Header(NamedTuple):
    kind: int
    geometry: Geometry
    maximum: int
    size: int

    @property
    def raster(self) -> Raster:
        geometry = self.geometry
        packing = Packing.plain(1 if self.kind == 4 else 8 if self.maximum < 256 else 16)
        order = PLANE_ORDER[len(geometry.subsampling)]
        return Raster(geometry, order, packing, (self.size,), geometry.height, geometry.width)


def measure(data: bytes, ended: bool) -> int:
    header = _header(data)
    if header.kind > 3:
        need(data, header.raster.end)
        return header.raster.end
    following = next((match for match in _NEXT.finditer(data, header.size) if match[1]), None)
    if not (following or ended):
        raise Truncated
    return following.start() if following else len(data)


def read(data: bytes) -> Still:
    header = _header(data)
    geometry, maximum, text = header.geometry, header.maximum, header.kind <= 3
    planes = _from_text(data[header.size :], header) if text else header.raster.read(data)
    if (largest := max(int(plane.max()) for plane in planes)) > geometry.peak:
        raise Damaged(f"a sample is {largest}, but its header allows {maximum}")
    still = Still.of(planes, geometry, None if text else header.raster)
    if header.kind in (1, 4):
        still.planes = (1 - planes[0],)
        still.stretch(1)
    else:
        still.maximum = maximum
        if maximum != geometry.peak:
            still.extras.append("a maximum sample value")
            still.notes.append(f"Samples are unchanged, in {geometry.bit_depth} bits, though white is not the largest.")
    if b"#" in (data if text else data[: header.size]):
        still.extras.append("comments")
    if header.kind == 7 and re.sub(_PAM_KNOWN + b"|" + _COMMENT, b"", data[: header.size]).strip():
        still.extras.append("PAM headers")
    return still


def _header(data: bytes) -> _Header:
    kind = int(data[1:2])
    match = (_PAM_HEADER if kind == 7 else _HEADER).match(data, 0, _MAX_HEADER)
    if not match:
        raise Truncated if len(data) < _MAX_HEADER else Damaged("its header is invalid")
    if kind == 7:
        fields = dict(re.findall(rb"(?m)^([A-Z]+)\s+([0-9]{1,9})\b", match[0]))
        width, height, channels, maximum = (int(fields.get(key, 0)) for key in b"WIDTH HEIGHT DEPTH MAXVAL".split())
    else:
        width, height, maximum = [*(int(field) for field in match.groups() if field), 1][:3]
        channels = 3 if kind in (3, 6) else 1
    return _Header(kind, geometry_of(width, height, maximum.bit_length(), channels), maximum, match.end())


def _from_text(text: bytes, header: _Header) -> Samples:
    geometry, text = header.geometry, re.sub(_COMMENT, b"", text)
    words = re.findall(rb"\S", text) if header.kind == 1 else text.split()
    channels = len(geometry.subsampling)
    if len(words) != geometry.width * geometry.height * channels or re.search(rb"[^0-9\s]|[0-9]{10}", text):
        raise Damaged("its samples are not the numbers that its header promises")
    samples = np.array([int(word) for word in words]).reshape(geometry.height, geometry.width, channels)
    if samples.max() > header.maximum:
        raise Damaged(f"a sample is {samples.max()}, but its header allows {header.maximum}")
    return tuple(samples[..., at].astype(sample_type(geometry.bit_depth)) for at in np.argsort(PLANE_ORDER[channels]))
