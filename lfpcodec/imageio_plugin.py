"""An imageio v3 plugin for `.lfp` files. imageio doesn't look for plugins, so import this module to register it."""

import io
import warnings
from collections.abc import Iterator, Sized
from contextlib import ExitStack
from fractions import Fraction
from types import EllipsisType
from typing import IO, Any, cast

import numpy as np
from imageio.config import FileExtension, PluginConfig, extension_list, known_extensions, known_plugins
from imageio.core.request import URI_BYTES, URI_FILENAME, InitializationError, IOMode, Request
from imageio.core.v3_plugin_api import ImageProperties, PluginV3
from numpy.typing import NDArray

import lfpcodec
from lfpcodec.bitstream.index import MAX_FRAMES
from lfpcodec.errors import whole_number
from lfpcodec.video.array_layout import plain_layout
from lfpcodec.video.format import parse_rate
from lfpcodec.video.orientation import image_shape
from lfpcodec.video.readers.inputs import STREAM_MAGIC

NAME, EXTENSION = "lfpcodec", ".lfp"

Selection = int | EllipsisType | None


class LfpPlugin(PluginV3):
    """Frames are images as `Frame.to_ndarray` gives them: grey, or RGB with any alpha last."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._resources = ExitStack()
        self._writer: lfpcodec.StreamWriter | None = None
        if request.mode.io_mode == IOMode.write:
            if request.extension not in (EXTENSION, None):
                raise InitializationError(f"lfpcodec writes {EXTENSION} files")
            return
        self._file: IO[bytes] = request.get_file()
        self._origin, self._begun = self._file.tell() if self._file.seekable() else 0, False
        if request.extension != EXTENSION and request.firstbytes[: len(STREAM_MAGIC)] != STREAM_MAGIC:
            raise InitializationError("this isn't an lfpcodec stream")

    def read(self, *, index: Selection = ..., **options: Any) -> NDArray[Any]:
        """One frame, or by default all as [frames, ...]. `options` go to `StreamReader`."""
        if index is ... or index is None:
            return np.stack(list(self.iter(**options)))
        start = whole_number("index", index, -MAX_FRAMES)
        if start < 0 or self._file.seekable():
            frames = self._info().frames
            if not -frames <= start < frames:
                raise IndexError(f"there is no frame {start}: the stream has frames 0 to {frames - 1}")
            start %= frames
        (image,) = self.iter(start=start, frames=1, **options)
        return image

    def iter(self, **options: Any) -> Iterator[NDArray[Any]]:
        with lfpcodec.StreamReader(self._rewound(), **options) as reader:
            yield from (frame.to_ndarray() for frame in reader)
            for message in reader.repairs:
                warnings.warn(message, stacklevel=2)

    def write(
        self,
        ndimage: Any,
        *,
        is_batch: bool | None = None,
        fps: Fraction | float | str | None = None,
        threads: int | None = None,
        **settings: Any,
    ) -> bytes | None:
        """Adds an image or a batch of them. The first call's `settings` go to `EncoderSettings`.

        A list is a batch, and so is an array with four axes, or three whose last is longer than 4.
        """
        if is_batch is None:
            is_batch = not isinstance(ndimage, np.ndarray) or ndimage.ndim == 4 or ndimage.shape[2:] > (4,)
        whole = self._writer is None and isinstance(ndimage, Sized)
        try:
            for image in ndimage if is_batch else [ndimage]:
                self._writer = self._writer or self._start(np.asarray(image), fps, threads, settings)
                self._writer.write(np.asarray(image))
            if self._writer is None:
                raise lfpcodec.InputError("the video has no frames")
        except BaseException as error:
            if whole and self._writer:  # the caller still has every frame, and any earlier file is worth more
                self._writer._recording.live = False
            self.__exit__(type(error), error, error.__traceback__)
            raise
        if self.request._uri_type != URI_BYTES:
            return None
        self._resources.close()
        return cast(io.BytesIO, self.request.get_file()).getvalue()

    def properties(self, index: Selection = ...) -> ImageProperties:
        stream = self._info()
        shape = image_shape(stream.header.video)
        dtype = np.dtype((stream.array or plain_layout(stream.header.video.geometry)).dtype)
        if index is not ... and index is not None:
            return ImageProperties(shape, dtype)
        return ImageProperties((stream.frames, *shape), dtype, n_images=stream.frames, is_batch=True)

    def metadata(self, index: Selection = ..., exclude_applied: bool = True) -> dict[str, Any]:
        stream = self._info()
        video = stream.header.video
        return {"fps": float(video.nominal_rate), "duration": stream.seconds, "video": video}

    def close(self) -> None:
        try:
            self._resources.close()
        finally:
            self.request.finish()

    def __exit__(self, *failure: Any) -> None:
        """A failed block keeps the frames that it wrote."""
        try:
            self._resources.__exit__(*failure)
        finally:
            self.close()

    def _start(
        self, image: NDArray[Any], fps: Fraction | float | str | None, threads: int | None, settings: dict[str, Any]
    ) -> "lfpcodec.StreamWriter":
        from lfpcodec.video.readers.memory import format_of

        request = self.request
        destination = request.filename if request._uri_type == URI_FILENAME else request.get_file()
        video, chosen = format_of(image, parse_rate(fps)), lfpcodec.EncoderSettings(**settings)
        stream = lfpcodec.create_stream(destination, video, chosen, threads=threads, overwrite=True)
        for note in chosen.notes(video):  # imageio has no report to put them in
            warnings.warn(note, stacklevel=4)
        return self._resources.enter_context(stream)

    def _rewound(self) -> IO[bytes]:
        if self._file.seekable():
            self._file.seek(self._origin)
        elif self._begun:
            raise lfpcodec.SettingsError("the stream is a pipe, and can be read only once; save it to a file first")
        self._begun = True
        return self._file

    def _info(self) -> "lfpcodec.StreamInfo":
        return lfpcodec.info(self._rewound())


known_plugins[NAME] = PluginConfig(name=NAME, class_name=LfpPlugin.__name__, module_name=__name__)
known_extensions[EXTENSION] = [FileExtension(extension=EXTENSION, priority=[NAME], name="lfpcodec video")]
extension_list.extend(known_extensions[EXTENSION])
