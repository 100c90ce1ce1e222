"""Creates an output video with the writer that its extension asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING

from lfpcodec.errors import OutputError, SettingsError
from lfpcodec.files import PathOrFile, create_output, name_of, path_of, writing
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.pixel_formats import describe
from lfpcodec.video.readers.inputs import RAW_SUFFIXES
from lfpcodec.video.sequences import create_numbered, is_pattern
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.y4m_header import spell_header, verbatim_header

if TYPE_CHECKING:
    from lfpcodec.video.frame import Frame
    from lfpcodec.video.writers.container import Codec

RAW = tuple(suffix[1:] for suffix in RAW_SUFFIXES)
EXTENSIONS = ("y4m", *RAW, "png", "mkv", "mov", "mp4", "avi", "nut", "webm")


@dataclass(frozen=True)
class OutputOptions:
    """How to write a video. With the defaults, the extension picks the format and no sample changes."""

    format: str | None = None
    """An extension to use in place of the name's. Pipes get Y4M without it."""
    pix_fmt: str | None = None
    """A pixel format to convert to."""
    codec: str | None = None
    """An FFmpeg encoder for a container, in place of the lossless one."""
    codec_options: Mapping[str, str] = field(default_factory=dict)


@contextmanager
def create_video(
    destination: PathOrFile,
    video: VideoFormat,
    options: OutputOptions | None = None,
    *,
    overwrite: bool = False,
    inputs: Iterable[PathOrFile] = (),
) -> Iterator[VideoWriter]:
    """Gives a writer of frames. The file takes its name only if the block succeeds, and never replaces `inputs`."""
    options = options or OutputOptions()
    extension, path = _extension(destination, options), path_of(destination)
    if options.pix_fmt:
        from lfpcodec.video.av_planes import converted_format

        video = converted_format(video, options.pix_fmt)
    if not options.codec and not _can_hold(extension, video):
        able = ", ".join(f".{other}" for other in ("mkv", "mov", "y4m", "png", "yuv") if _can_hold(other, video))
        raise OutputError(
            f".{extension} can't hold {describe(video.geometry)} without loss, but these can: {able}. "
            f"To convert it, add --pix-fmt {'rgb24' if extension == 'png' else 'yuv420p'}"
        )
    with ExitStack() as stack:
        if path and extension == "png" and is_pattern(path):
            writer = _png_writer(stack.enter_context(create_numbered(path, overwrite, inputs)), video)
        else:
            file = stack.enter_context(create_output(destination, overwrite, inputs))
            writer = _file_writer(file, video, extension, options, stack)
        yield _Output(writer, destination, options.pix_fmt)


class _Output(VideoWriter):
    """Converts frames if asked, and names the file when a write fails."""

    def __init__(self, writer: VideoWriter, destination: PathOrFile, pix_fmt: str | None) -> None:
        super().__init__(writer.video)
        self.left_out = writer.left_out
        self._writer, self._destination, self._pix_fmt = writer, destination, pix_fmt

    def write(self, frame: Frame) -> None:
        if self._pix_fmt:
            frame = frame.converted(self._pix_fmt)
        with writing(self._destination):
            self._writer.write(frame)


def _extension(destination: PathOrFile, options: OutputOptions) -> str:
    name, path = name_of(destination), path_of(destination)
    extension = (options.format or Path(name).suffix).lower().lstrip(".")
    if extension not in EXTENSIONS:
        with writing(destination):
            is_pipe = path is None or (path.exists() and not path.is_file())
        if options.format or not is_pipe:
            raise OutputError(
                f"can't tell how to write {name}: its extension or --format must be {', '.join(EXTENSIONS)}"
            )
        extension = "y4m"
    if (options.codec or options.codec_options) and (extension in ("y4m", "png", *RAW) or not options.codec):
        raise SettingsError("--codec is for containers such as .mp4, and --codec-option needs --codec")
    return extension


def _can_hold(extension: str, video: VideoFormat) -> bool:
    if extension in RAW:
        return True
    if extension == "y4m":
        return bool(verbatim_header(video) or spell_header(video))
    from lfpcodec.video.writers.container import find_pix_fmt, lossless_codec

    return bool(find_pix_fmt("png", video.geometry) if extension == "png" else lossless_codec(extension, video))


def _file_writer(
    file: IO[bytes], video: VideoFormat, extension: str, options: OutputOptions, stack: ExitStack
) -> VideoWriter:
    if extension == "y4m":
        from lfpcodec.video.writers.y4m import Y4mWriter

        return Y4mWriter(file, video)
    if extension in RAW:
        from lfpcodec.video.writers.raw import RawWriter

        return RawWriter(file, video)
    if extension == "png":
        return _png_writer(_single_image(file), video)
    from lfpcodec.video.writers.container import create_container

    return stack.enter_context(create_container(file, video, extension, _codec(extension, video, options)))


def _codec(extension: str, video: VideoFormat, options: OutputOptions) -> Codec:
    from lfpcodec.video.writers.container import Codec, find_pix_fmt, lossless_codec

    if not options.codec and (codec := lossless_codec(extension, video)):
        return codec
    if options.codec and (pix_fmt := find_pix_fmt(options.codec, video.geometry)):
        return Codec(options.codec, pix_fmt, options.codec_options)
    raise OutputError(
        f"PyAV has no encoder {options.codec!r} for {describe(video.geometry)}; check its name or add --pix-fmt"
    )


def _png_writer(store: Callable[[int, bytes], None], video: VideoFormat) -> VideoWriter:
    from lfpcodec.video.writers.container import find_pix_fmt
    from lfpcodec.video.writers.images import PngWriter

    return PngWriter(store, video, find_pix_fmt("png", video.geometry) or "")


def _single_image(file: IO[bytes]) -> Callable[[int, bytes], None]:
    stored: list[int] = []

    def store(index: int, data: bytes) -> None:
        if stored:
            raise OutputError("a PNG file holds one frame, so give a pattern such as frame%04d.png, or --frames 1")
        stored.append(index)
        file.write(data)

    return store
