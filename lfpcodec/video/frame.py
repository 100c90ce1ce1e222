"""A frame of video, and its exchange with numpy arrays and PyAV frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError
from lfpcodec.video.array_layout import ArrayLayout, array_format, layout_of
from lfpcodec.video.array_samples import check_dtype, to_elements, to_samples
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.geometry import Geometry
from lfpcodec.video.levels import Levels, plane_levels, rescale
from lfpcodec.video.orientation import Orientation
from lfpcodec.video.packing import sample_type
from lfpcodec.video.pixel_formats import CHROMA, FULL, describe
from lfpcodec.video.samples import Samples

if TYPE_CHECKING:
    import av

FrameLike: TypeAlias = "Frame | av.VideoFrame | NDArray[Any] | Sequence[NDArray[Any]]"


@dataclass(frozen=True, eq=False)
class Frame:
    """A frame's planes, in the order Y, U, V, A or G, B, R, A, with its place in its video."""

    planes: Samples
    video: VideoFormat
    index: int = 0
    pts: int | None = None
    """When it is shown, in units of `video.time_base`."""
    duration: int | None = None
    y4m_parameters: bytes = b""
    """What follows `FRAME` on its line in a Y4M file."""

    @property
    def time(self) -> float:
        """When it is shown, in seconds."""
        if self.pts is None or self.video.time_base is None:
            return float(self.index / self.video.nominal_rate)
        return float(self.pts * self.video.time_base)

    def to_av(self, pix_fmt: str | None = None) -> av.VideoFrame:
        """The same samples, timestamp and colour tags as a PyAV frame, in the usual layout or another that fits."""
        from lfpcodec.video.av_planes import make_picture

        picture = make_picture(self.planes, self.video, pix_fmt)
        if self.pts is None or self.video.time_base is None:
            picture.pts, picture.duration, picture.time_base = self.index, 1, 1 / self.video.nominal_rate
        else:
            picture.pts, picture.duration, picture.time_base = self.pts, self.duration or 0, self.video.time_base
        return picture

    def converted(self, video: VideoFormat) -> Frame:
        """The same picture in another pixel format, range or matrix, which may lose precision."""
        from lfpcodec.video.conversion import convert

        return replace(self, planes=convert(self.planes, self.video, video), video=video)

    def to_ndarray(self) -> NDArray[Any]:
        """The image as shown: [rows, columns] for grey, and otherwise [rows, columns, channels] as RGB, alpha last.

        It is rotated and mirrored as the video says. RGB samples are unchanged, and so are grey ones unless their
        range is tagged as limited. YUV is converted by its colour tags, to 8 bits or, if deeper, to 16.
        An array's frames have the array's type.
        """
        geometry, planes = self.video.geometry, self.planes
        if len(planes) > 2 and not geometry.rgb:
            rgb = Geometry(geometry.width, geometry.height, 8 * planes[0].itemsize, (FULL,) * len(planes), rgb=True)
            return self.converted(replace(self.video, geometry=rgb)).to_ndarray()
        if geometry.rgb:
            planes = (planes[2], planes[0], planes[1], *planes[3:])
        else:
            planes = (rescale(planes[0], plane_levels(self.video)[0], Levels.full(geometry.bit_depth)), *planes[1:])
        shown = [Orientation.of(self.video).apply(plane) for plane in planes]
        image = np.ascontiguousarray(np.stack(shown, axis=-1)) if len(shown) > 1 else shown[0].copy()
        return to_elements(image, layout.dtype) if (layout := layout_of(self.video)) else image


class Timeline:
    """Counts frames, given in any order, and measures how long they last."""

    def __init__(self) -> None:
        self.frames = 0
        self._start, self._end = math.inf, -math.inf

    def add(self, frame: Frame) -> None:
        video = frame.video
        duration = frame.duration * video.time_base if frame.duration and video.time_base else 1 / video.nominal_rate
        self.frames += 1
        self._start, self._end = min(self._start, frame.time), max(self._end, frame.time + float(duration))

    @property
    def seconds(self) -> float:
        return max(self._end - self._start, 0.0)


def as_frame(given: FrameLike, video: VideoFormat | None = None) -> Frame:
    """Takes a `Frame`, a PyAV frame, an image as `Frame.to_ndarray` gives it, or a sequence of planes.

    The result is checked against `video`, and shares no memory with `given`. Without `video`, the format is
    taken from the frame: uint8 arrays have 8 bits, uint16 arrays have 16, and separate planes are YUV. Images of
    another type are frames of an array, which keeps that type.
    """
    if isinstance(given, Frame):
        frame = given
    elif isinstance(given, np.ndarray):
        frame = _from_image(given, video)
    elif isinstance(given, Sequence):
        frame = _from_planes(tuple(np.asarray(plane) for plane in given), False, video)
    elif hasattr(given, "planes"):
        from lfpcodec.video.av_planes import read_picture

        frame = Frame(*read_picture(given), pts=given.pts, duration=given.duration or None)
    else:
        raise InputError(f"a frame must be a numpy array, a list of planes or a PyAV frame, not {type(given).__name__}")
    video = video or frame.video
    if video.problem:
        raise InputError(video.problem)
    if frame.video.geometry != video.geometry:
        raise InputError(f"a frame is {describe(frame.video.geometry)}, in a video of {describe(video.geometry)}")
    _check_samples(frame.planes, video.geometry)
    planes = tuple(np.array(plane, sample_type(video.geometry.bit_depth), order="C") for plane in frame.planes)
    if isinstance(given, np.ndarray):  # an image's range is full
        planes = (rescale(planes[0], Levels.full(video.geometry.bit_depth), plane_levels(video)[0]), *planes[1:])
    if frame.pts is None or not (video.time_base and frame.video.time_base):
        return replace(frame, planes=planes, video=video, pts=None, duration=None)
    scale = frame.video.time_base / video.time_base
    duration = None if frame.duration is None else round(frame.duration * scale)
    return replace(frame, planes=planes, video=video, pts=round(frame.pts * scale), duration=duration)


def _from_image(image: NDArray[Any], video: VideoFormat | None) -> Frame:
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or not 1 <= image.shape[2] <= 4:
        raise InputError(f"an image must be [rows, columns] or [rows, columns, 1 to 4 channels], not {image.shape}")
    if video is None and check_dtype(image.dtype, "a frame") not in ("|u1", "<u2"):
        shape = (0, *image.shape[: 3 if image.shape[2] > 1 else 2])
        video = array_format(ArrayLayout(shape, image.dtype.str), image.shape[2] > 1)
    if video and (layout := layout_of(video)):
        if image.dtype.str[1:] != layout.dtype[1:]:
            raise InputError(f"a frame is {image.dtype.name}, in an array of {np.dtype(layout.dtype).name}")
        image = to_samples(image)
    image = Orientation.of(video).inverse.apply(image) if video else image
    rgb = image.shape[2] >= 3
    order = (1, 2, 0, 3) if rgb else (0, 1)
    return _from_planes(tuple(image[..., channel] for channel in order[: image.shape[2]]), rgb, video)


def _from_planes(planes: Samples, rgb: bool, video: VideoFormat | None) -> Frame:
    if not planes or any(plane.ndim != 2 for plane in planes):
        raise InputError("a frame's planes must each be [rows, columns]")
    if video and tuple(plane.shape for plane in planes) == video.geometry.shapes and (video.geometry.rgb or not rgb):
        return Frame(planes, video)
    height, width = planes[0].shape
    depth = video.geometry.bit_depth if video else 8 * planes[0].itemsize
    if not video and planes[0].dtype.str[1:] not in ("u1", "u2"):
        raise InputError(f"samples must be uint8 or uint16, not {planes[0].dtype}")
    for chroma in CHROMA.values():
        geometry = Geometry(width, height, depth, (FULL, chroma, chroma, FULL)[: len(planes)], rgb)
        if geometry.shapes == tuple(plane.shape for plane in planes):
            return Frame(planes, VideoFormat(geometry))
    raise InputError(f"planes of shapes {[plane.shape for plane in planes]} fit no chroma format")


def _check_samples(planes: Samples, geometry: Geometry) -> None:
    if tuple(plane.shape for plane in planes) != geometry.shapes:
        raise InputError(f"planes of shapes {[plane.shape for plane in planes]} don't fit {describe(geometry)}")
    for plane in planes:
        if plane.dtype.kind not in "ui":
            raise InputError(f"samples must be integers, not {plane.dtype}")
        if plane.itemsize == 1 and geometry.bit_depth > 8:
            raise InputError(f"{plane.dtype} can't hold the video's {geometry.bit_depth} bits")
        for sample in (plane.min(), plane.max()):
            if not 0 <= int(sample) <= geometry.peak:
                raise InputError(
                    f"a sample is {sample}, but {geometry.bit_depth} bits hold 0 to {geometry.peak}: "
                    "is the depth or the byte order stated wrongly?"
                )
