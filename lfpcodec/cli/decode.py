"""`lfpcodec decode`."""

import time
from typing import Annotated

from typer import Argument, Exit, Option

import lfpcodec
from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, progress, say, stopping_cleanly, summary
from lfpcodec.errors import SettingsError


def decode(
    source: Annotated[str, Argument(metavar="IN", help="A stream, or - for a pipe.")],
    destination: Annotated[
        str,
        Argument(
            metavar="OUT", help="A video such as .y4m, .mkv or .mp4, a .npy or .tif, frame%04d.png, folder/, or -."
        ),
    ],
    start: options.Start = 0,
    frames: options.Frames = None,
    salvage: Annotated[bool, Option("--salvage", help="Write what is intact of a damaged stream.")] = False,
    model: options.Models = None,
    format: Annotated[str | None, Option(metavar="EXTENSION", help="Write this format, whatever the name.")] = None,
    pix_fmt: Annotated[str | None, Option(metavar="NAME", help="Convert to this pixel format.")] = None,
    codec: Annotated[str | None, Option(metavar="NAME", help="An FFmpeg encoder, instead of a lossless one.")] = None,
    codec_option: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="An option for --codec.")] = None,
    playable: Annotated[bool, Option("--playable", help="Write lossy H.264 that phones and browsers open.")] = False,
    video_only: options.VideoOnly = False,
    pcm: Annotated[bool, Option("--pcm", help="Write sound uncompressed, which more containers hold.")] = False,
    max_pixels: options.MaxPixels = MAX_PIXELS,
    threads: options.Threads = None,
    device: options.DeviceChoice = "cpu",
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Decode a stream to a video, losslessly unless told otherwise."""
    started = time.perf_counter()
    output = options.output_named(destination)
    how = lfpcodec.OutputOptions(
        format, pix_fmt, codec, dict(map(_key_and_value, codec_option or ())), playable, video_only, pcm
    )
    with (
        stopping_cleanly(),
        lfpcodec.open_workers(jobs, cluster, say) as workers,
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
        progress("Decoding", reader.frame_count) as advance,
    ):
        report = lfpcodec.decode(reader, output, how, overwrite=force, on_frame=lambda _: advance())
    for message in (*report.notes, *report.repairs):
        say(message)
    if report.repairs and not reader.damage:
        say("Every frame is right, but replace the damaged file: restore a copy, or encode these frames again.")
    if report.left_out:
        advice = _advice(reader, report.left_out, how)
        say(f"The output has no place for: {', '.join(report.left_out)}.{advice}")
    seconds = None if start or frames or reader.damage else report.seconds  # an excerpt reads more than it shows
    speed = report.frames / (time.perf_counter() - started)
    say(summary(report.frames, reader.bytes_read, seconds, speed, carried=reader.carried_bytes))
    if reader.damage:
        for message in reader.damage:
            say(message)
        say(f"Lost frames: {', '.join(_run(*run) for run in reader.lost) or 'none'}")
        raise Exit(INCOMPLETE)


def _advice(reader: "lfpcodec.StreamReader", left_out: tuple[str, ...], how: "lfpcodec.OutputOptions") -> str:
    """The outputs that keep all of it, or else those that keep each part."""
    from lfpcodec.video.writers.outputs import outputs_keeping
    from lfpcodec.video.writers.restoring import outputs_restoring

    carried = outputs_restoring(reader.video, reader.channels)
    able = {name: carried[name] for name in left_out if name in carried}
    if not (how.codec or how.playable or how.pix_fmt):
        able |= {name: outputs_keeping(reader.video, [name]) for name in left_out if name not in able}
    choices = [able.get(name, []) for name in left_out]
    if for_all := [output for output in choices[0] if all(output in others for others in choices)]:
        return f" Try {' or '.join(for_all)}."
    parts = [f"{outputs[0]} for {name}" for name, outputs in able.items() if outputs]
    return f" Try {', '.join(parts)}." if parts else ""


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--codec-option must be like crf=18, not {text}")
    return key, value


def _run(first: int, last: int | None) -> str:
    return f"any from {first} on" if last is None else str(first) if first == last else f"{first}-{last}"
