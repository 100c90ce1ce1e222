"""One pixel format for images that have several, with no sample lost."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lfpcodec.video.geometry import Geometry
from lfpcodec.video.images.still import Still
from lfpcodec.video.packing import sample_type
from lfpcodec.video.pixel_formats import FULL
from lfpcodec.video.samples import Samples


def widest(geometries: Iterable[Geometry]) -> Geometry:
    """The narrowest format that holds all the others, if any does. Its size is the first one's."""
    first, *_ = geometries = list(geometries)
    coloured = [geometry for geometry in geometries if len(geometry.subsampling) > 2]
    rgb = bool(coloured) and coloured[0].rgb
    planes = [FULL]
    if coloured:
        down, across = zip(*(other.subsampling[1] for other in coloured if other.rgb == rgb), strict=True)
        planes += [(min(down), min(across))] * 2
    if any(_has_alpha(geometry) for geometry in geometries):
        planes.append(FULL)
    depth = max(geometry.bit_depth for geometry in geometries)
    return replace(first, bit_depth=depth, subsampling=tuple(planes), rgb=rgb)


def fits(still: Still, geometry: Geometry) -> bool:
    own = still.video.geometry
    same_colours = len(own.subsampling) < 3 or own.rgb == geometry.rgb
    depth_fits = own.bit_depth == geometry.bit_depth or still.maximum or gain(still, geometry) > 1
    return (
        bool(same_colours and depth_fits)
        and widest([geometry, own]) == geometry
        and own.shapes[0] == geometry.shapes[0]
    )


def gain(still: Still, geometry: Geometry) -> int:
    """What its samples are multiplied by. Those with a stated maximum are counts, so they stay as they are."""
    return 257 if (still.video.geometry.bit_depth, geometry.bit_depth) == (8, 16) and not still.maximum else 1


def widen(still: Still, geometry: Geometry) -> Samples:
    """The planes of an image in a format that it `fits`."""
    own, kind = still.video.geometry, sample_type(geometry.bit_depth)
    if own == geometry:
        return still.planes
    planes = [plane.astype(kind) * kind(gain(still, geometry)) for plane in still.planes]
    alpha = planes.pop() if _has_alpha(own) else np.full_like(planes[0], geometry.peak)
    for index in (1, 2) if len(geometry.subsampling) > 2 else ():
        rows, columns = shape = geometry.shapes[index]
        if len(own.subsampling) < 3:
            planes.append(planes[0].copy() if geometry.rgb else np.full(shape, 1 << geometry.bit_depth - 1, kind))
        else:
            down, across = np.subtract(own.subsampling[index], geometry.subsampling[index])
            planes[index] = planes[index][np.ix_(np.arange(rows) >> down, np.arange(columns) >> across)]
    return (*planes, alpha) if _has_alpha(geometry) else tuple(planes)


def narrow(planes: Samples, geometry: Geometry) -> Samples:
    """Undoes `widen`, for planes of full size. The low byte of a sample times 257 is that sample."""
    count = len(geometry.subsampling)
    chosen = (planes[0], planes[-1]) if count == 2 else planes[:count]
    return tuple(plane.astype(sample_type(geometry.bit_depth), copy=False) for plane in chosen)


def _has_alpha(geometry: Geometry) -> bool:
    return len(geometry.subsampling) in (2, 4)
