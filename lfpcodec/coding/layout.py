"""The pictures that lossy coding works on: padded to whole blocks, and with RGB turned into YCoCg."""

from dataclasses import replace

import numpy as np

from lfpcodec.coding.edges import grown
from lfpcodec.coding.inter.estimation import CELL
from lfpcodec.coding.picture import GREY, PEAK, Picture, Plane, to_picture, to_samples
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.samples import Samples


def coded_geometry(geometry: Geometry) -> Geometry:
    """The smallest size that is whole motion cells, and whole 4x4 blocks in every plane."""
    down, across = (max(CELL, 4 << max(axis)) for axis in zip(*geometry.subsampling, strict=True))
    width, height = geometry.width + -geometry.width % across, geometry.height + -geometry.height % down
    return replace(geometry, width=width, height=height, rgb=False)


def to_coded(planes: Samples, geometry: Geometry) -> Picture:
    """A frame as lossy coding sees it."""
    picture = to_picture(planes, geometry.bit_depth)
    if geometry.rgb:
        green, blue, red = picture[:3]
        magenta = (red + blue) >> 1
        picture = ((green + magenta) >> 1, ((green - magenta) >> 1) + GREY, ((red - blue) >> 1) + GREY, *picture[3:])
    return tuple(map(grown, picture, coded_geometry(geometry).shapes))


def from_coded(picture: Picture, geometry: Geometry) -> Samples:
    """The inverse of `to_coded`."""
    picture = tuple(plane[:rows, :columns] for plane, (rows, columns) in zip(picture, geometry.shapes, strict=True))
    if geometry.rgb:
        luma, green, orange = picture[0], picture[1] - GREY, picture[2] - GREY
        colours = (luma + green, luma - green - orange, luma - green + orange)
        picture = (*(np.clip(colour, 0, PEAK) for colour in colours), *picture[3:])
    return to_samples(picture, geometry.bit_depth)


def resample(plane: Plane, shape: tuple[int, ...]) -> Plane:
    """A plane at another plane's size, by averaging or repeating samples."""
    while plane.shape[0] > shape[0]:
        plane = (plane[::2] + plane[1::2]) >> 1
    while plane.shape[1] > shape[1]:
        plane = (plane[:, ::2] + plane[:, 1::2]) >> 1
    if plane.shape == shape:
        return plane
    return plane.repeat(shape[0] // plane.shape[0], axis=0).repeat(shape[1] // plane.shape[1], axis=1)
