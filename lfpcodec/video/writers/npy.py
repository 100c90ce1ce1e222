"""Writes a video as one of numpy's .npy files."""

from collections.abc import Set
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from lfpcodec.video.array_layout import ARRAY, ArrayLayout, layout_of
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.writers.arrays import APPLIED, ArrayWriter


class NpyWriter(ArrayWriter):
    @classmethod
    def keeps(cls, video: VideoFormat, extension: str) -> Set[str]:
        return APPLIED | {ARRAY} if layout_of(video) else APPLIED

    def _begin(self, layout: ArrayLayout, picture: tuple[int, ...], is_whole: bool) -> None:
        header = {"descr": layout.dtype, "fortran_order": layout.fortran, "shape": layout.shape}
        npy.write_array_header_1_0(self._file, header)

    def _put(self, elements: NDArray[Any]) -> None:
        self._file.write(elements.tobytes())
