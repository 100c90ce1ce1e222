"""`lfpcodec play`."""

import shutil
import subprocess
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import lfpcodec
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.cli import options
from lfpcodec.cli.console import noting_compilation, say, stopping_cleanly
from lfpcodec.errors import OutputError

if TYPE_CHECKING:
    from lfpcodec.video.format import VideoFormat

PLAYERS = {
    "ffplay": ("-autoexit", "-loglevel", "error", "-window_title", "lfpcodec", "-i", "-"),
    "mpv": ("--really-quiet", "--force-media-title=lfpcodec", "-"),
}
"""Each one's arguments to play its standard input, in order of preference."""


def play(
    source: Annotated[str, Argument(metavar="STREAM", help="A stream, or - for a pipe.")],
    start: options.Start = 0,
    frames: options.Frames = None,
    salvage: Annotated[bool, Option("--salvage", help="Play what is intact of a damaged stream.")] = False,
    model: options.Models = None,
    video_only: options.VideoOnly = False,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    threads: options.Threads = None,
    device: options.DeviceChoice = "cpu",
    jobs: options.Jobs = 1,
) -> None:
    """Play a stream, with its sound, through ffplay or mpv."""
    name, command = _find_player()
    with (
        stopping_cleanly(),
        noting_compilation(),
        lfpcodec.open_workers(jobs, None, say) as workers,
        lfpcodec.StreamReader(
            options.input_named(source),
            start=start,
            frames=frames,
            salvage=salvage,
            models=model or (),
            threads=threads,
            device=device,
            workers=workers,
            max_pixels=max_pixels,
        ) as reader,
    ):
        player = subprocess.Popen(command, stdin=subprocess.PIPE)
        pipe = cast(IO[bytes], player.stdin)
        try:
            with suppress(BrokenPipeError):  # the viewer has closed the window
                lfpcodec.decode(reader, pipe, _for_players(reader.video, video_only))
        finally:
            with suppress(BrokenPipeError):
                pipe.close()
            status = player.wait()
    for message in (*reader.repairs, *reader.damage):
        say(message)
    if status:
        raise OutputError(f"{name} ended with status {status}; decode --playable writes a file for any other player")


def _find_player() -> tuple[str, list[str]]:
    for name, arguments in PLAYERS.items():
        if path := shutil.which(name):
            return name, [path, *arguments]
    raise OutputError(
        "playing needs ffplay or mpv: install FFmpeg or mpv, as with `apt install ffmpeg` or `brew install mpv`, "
        "or write a file for any player with `lfpcodec decode --playable`"
    )


def _for_players(video: "VideoFormat", video_only: bool) -> "lfpcodec.OutputOptions":
    """The exact frames, unless they must be turned, tone-mapped or converted, which not every player does."""
    from lfpcodec.video.writers.outputs import outputs_keeping
    from lfpcodec.video.writers.playable import HDR_TRANSFERS

    if video.display_matrix or video.color_transfer in HDR_TRANSFERS or ".mkv" not in outputs_keeping(video):
        quickly = {"preset": "ultrafast", "crf": "10", "g": "12"}
        return lfpcodec.OutputOptions("mp4", codec_options=quickly, playable=True, video_only=video_only)
    return lfpcodec.OutputOptions("mkv", video_only=video_only, pcm=True)
