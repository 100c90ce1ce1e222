"""Chooses the writer that an output's extension asks for."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name

from lfpcodec.errors import OutputError, SettingsError
from lfpcodec.files import PathOrFile, name_of, path_of, writing
from lfpcodec.video.array_layout import ARRAY
from lfpcodec.video.format import VideoFormat
from lfpcodec.video.images import stored
from lfpcodec.video.pixel_formats import CHROMA, describe
from lfpcodec.video.readers.inputs import RAW_SUFFIXES
from lfpcodec.video.records import Channels
from lfpcodec.video.sequences import is_pattern
from lfpcodec.video.writers.base import VideoWriter
from lfpcodec.video.writers.options import Output, OutputOptions

__all__ = ["EXTENSIONS", "OutputOptions", "create_video", "outputs_keeping"]

CONTAINERS = ("mkv", "mov", "mp4", "avi", "nut", "webm")
WRITERS = {
    "y4m": "y4m:Y4mWriter",
    **{suffix[1:]: "raw:RawWriter" for suffix in RAW_SUFFIXES},
    "png": "images:PngWriter",
    "npy": "npy:NpyWriter",
    **dict.fromkeys(("tif", "tiff"), "tiff_stack:TiffStackWriter"),
    **dict.fromkeys(CONTAINERS, "container:ContainerWriter"),
}
"""Each extension's module and class. They load on demand, so that Y4M and raw video start without PyAV."""
EXTENSIONS = tuple(WRITERS)

_NO_FILES = "only a stream that --lossless made from images holds files to restore"
_PLAYABLE = dict.fromkeys(("mp4", "mov"), "playable:PlayableWriter")
_ADVISED = {"mkv": ".mkv", "mov": ".mov", "y4m": ".y4m", "png": "frame%04d.png", "yuv": ".yuv"}
_ADVISED_FOR_ARRAYS = {"npy": ".npy", "tif": ".tif"}


@contextmanager
def create_video(
    destination: PathOrFile,
    video: VideoFormat,
    options: OutputOptions | None = None,
    *,
    overwrite: bool = False,
    inputs: Iterable[PathOrFile] = (),
    whole: bool = False,
    channels: Channels = (),
) -> Iterator[VideoWriter]:
    """Gives a writer of frames. The file takes its name only if the block succeeds, and never replaces `inputs`.

    `whole` promises all of the source's frames, so that a length in its Y4M header is passed on as it stands.
    `channels` are those of the records that the writer will be given.
    """
    chosen = options or OutputOptions()
    if restoring := _restoring(destination, chosen, channels):
        kind, extension = restoring
    else:
        extension = _extension(destination, options, channels)
        kind = _load((_PLAYABLE if chosen.playable else WRITERS)[extension])
    if chosen.pix_fmt:
        video = _converted(video, chosen.pix_fmt)
    if not (chosen.codec or chosen.playable) and kind.keeps(video, extension) is None:
        problem = f".{extension} can't hold {describe(video.geometry)} without loss"
        advice = f". To convert it, add --pix-fmt {_nearest_pix_fmt(video, extension)}" if options else ""
        raise OutputError(f"{problem}, but these can: {', '.join(outputs_keeping(video))}{advice}")
    output = Output(
        destination, extension, chosen, overwrite, list(inputs), whole, () if chosen.video_only else channels
    )
    with ExitStack() as resources:
        with writing(destination):
            writer = kind(video, output, resources)
        yield writer
        with writing(destination):
            writer.finish()


def outputs_keeping(video: VideoFormat, properties: Collection[str] = ()) -> list[str]:
    """Outputs to advise, such as `.mkv`, which hold the samples and these names from a writer's `left_out`."""
    if stored.IMAGES in properties or stored.OTHERS in properties:
        return ["a folder, such as files/"]
    advised = _ADVISED_FOR_ARRAYS | _ADVISED if ARRAY in dict(video.documents) else _ADVISED
    kept = {name: _load(WRITERS[extension]).keeps(video, extension) for extension, name in advised.items()}
    return [name for name, keeps in kept.items() if keeps is not None and keeps >= {*properties}]


def _load(name: str) -> type[VideoWriter]:
    kind: type[VideoWriter] = resolve_name(f"{__package__}.{name}")
    return kind


def _restoring(
    destination: PathOrFile, options: OutputOptions, channels: Channels
) -> tuple[type[VideoWriter], str] | None:
    """The writer and the extension, if the stream holds its source's files, and the output asks for them."""
    channel, path = stored.find_channel(channels), path_of(destination)
    if channel is None or options.pix_fmt or options.codec or options.playable:
        return None
    extension = (options.format or Path(name_of(destination)).suffix).lower().lstrip(".")
    if path and not options.format and (_is_folder(destination) or not (extension or os.path.lexists(path))):
        return _load("image_files:FolderWriter"), ""
    is_stack = extension in ("tif", "tiff") and not (path and is_pattern(path)) and not stored.is_lone(channel)
    if stored.has_extension(channel, extension) and not is_stack and not (options.video_only and extension == "png"):
        return _load("image_files:RenamingWriter"), extension
    return None


def _is_folder(destination: PathOrFile) -> bool:
    if not isinstance(destination, str | os.PathLike):
        return False
    return os.fspath(destination).endswith(("/", os.sep)) or os.path.isdir(destination)  # noqa: PTH112


def _extension(destination: PathOrFile, given: OutputOptions | None, channels: Channels) -> str:
    name, path, options = name_of(destination), path_of(destination), given or OutputOptions()
    extension = (options.format or Path(name).suffix).lower().lstrip(".")
    if extension not in EXTENSIONS and not options.format and _is_folder(destination):
        cause = "--pix-fmt, --codec and --playable restore no files" if stored.find_channel(channels) else _NO_FILES
        raise OutputError(f"{name} is a folder, but {cause}; give the name of a video in it")
    if extension not in EXTENSIONS:
        with writing(destination):
            is_pipe = path is None or (path.exists() and not path.is_file())
        if is_pipe and not options.format:
            extension = "mp4" if options.playable else "y4m"
        elif not options.playable:
            what = "--format" if options.format else "its extension or --format" if given else "its extension"
            raise OutputError(f"can't tell how to write {name}: {what} must be {', '.join(EXTENSIONS)}")
    if options.playable and extension not in _PLAYABLE:
        raise SettingsError(f"--playable writes .mp4 or .mov, so choose one as {name}'s extension or --format")
    if options.codec and extension not in CONTAINERS:
        raise SettingsError("--codec is for containers, so choose an extension or --format such as mkv")
    return extension


def _converted(video: VideoFormat, pix_fmt: str) -> VideoFormat:
    from lfpcodec.video.conversion import converted_format

    return converted_format(video, pix_fmt)


def _nearest_pix_fmt(video: VideoFormat, extension: str) -> str:
    """Of the pixel formats that the output holds, one that loses little. All hold yuv444p or rgb24."""
    geometry, kind = video.geometry, _load(WRITERS[extension])
    count, is_deep = len(geometry.subsampling), geometry.bit_depth > 8
    chroma = "420" if count < 3 or CHROMA["420"] in geometry.subsampling else "444"
    names = [("gray16le", "ya16le", f"yuv{chroma}p16le", "rgba64le")[count - 1], "rgb48le"] if is_deep else []
    names += ["rgba"] * (count % 2 == 0) + [f"yuv{chroma}p10le"] * is_deep + [f"yuv{chroma}p", "yuv444p", "rgb24"]
    return next(name for name in names if kind.keeps(_converted(video, name), extension) is not None)
