"""`lfpcodec verify`."""

import sys
from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Exit, Option

import lfpcodec
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, count, progress, say, stopping_cleanly
from lfpcodec.errors import SettingsError
from lfpcodec.files import PathOrFile
from lfpcodec.text import printable
from lfpcodec.video.readers.base import VideoReader


def verify(
    stream: Annotated[str, Argument(metavar="STREAM", help="A stream, or - for a pipe.")],
    source: Annotated[str | None, Argument(metavar="[SOURCE]", help="The video that it was made from.")] = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    framemd5: Annotated[
        str | None, Option(metavar="FILE", help="Write the hashes that FFmpeg's framemd5 gives for the source.")
    ] = None,
    force: options.Force = False,
    model: options.Models = None,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    threads: options.Threads = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Check a stream's checksums, or compare it with its source.

    Exits with 0 if all is well, 1 on damage or a difference, and 3 if the source holds anything that isn't known to
    be kept, such as sound.
    """
    if stream == source == "-":
        raise SettingsError("only one of the stream and the source can be standard input")
    hashes = None if framemd5 is None else options.output_named(framemd5)
    with stopping_cleanly(), ExitStack() as stack:
        workers = stack.enter_context(lfpcodec.open_workers(jobs, cluster, say))
        reader = stack.enter_context(
            lfpcodec.StreamReader(
                options.input_named(stream), models=model or (), threads=threads, workers=workers, max_pixels=max_pixels
            )
        )
        original: PathOrFile | VideoReader | None = None
        if source is not None:
            original = file = options.input_named(source)
            if size or pix_fmt:
                original = stack.enter_context(
                    lfpcodec.open_video(file, size=options.parse_size(size), pix_fmt=pix_fmt, salvage=True)
                )
        advance = stack.enter_context(progress("Verifying", reader.frame_count))
        result = lfpcodec.verify(reader, original, on_frame=lambda _: advance(), framemd5=hashes, overwrite=force)
    if result.max_error is None:
        finding = "every checksum is right"
    elif result.max_error:
        finding = f"no sample is off the source's by more than {result.max_error}"
    else:
        finding = "every sample equals the source's"
    lines = [f"{count(result.frames, 'frame')}: {finding}.", *result.notes]
    if result.missing:
        lines.append(f"Keep the source, because the stream lacks: {', '.join(result.missing)}.")
    print(*map(printable, lines), sep="\n", file=sys.stderr if framemd5 == "-" else sys.stdout)
    if result.missing:
        raise Exit(INCOMPLETE)
