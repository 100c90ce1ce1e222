"""`lfpcodec encode`."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import lfpcodec
from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, count, explain, finishing_first, progress, say, stopping_cleanly, summary
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import OutputError, WorkerError
from lfpcodec.files import PathOrFile, path_of
from lfpcodec.video.geometry import Geometry

if TYPE_CHECKING:
    from lfpcodec.eval.metrics.psnr import PsnrMeter


def encode(
    source: Annotated[str, Argument(metavar="IN", help="A video, an array, a folder or pattern of images, or -.")],
    destination: Annotated[str, Argument(metavar="OUT", help="The stream to write, or - for a pipe.")],
    predictor: options.PredictorChoice = None,
    qp: options.Qp = None,
    bitrate: options.Bitrate = None,
    lossless: options.Lossless = False,
    max_error: options.MaxError = None,
    preset: options.PresetChoice = EncoderSettings.preset,
    low_delay: options.LowDelay = False,
    keyint: options.Keyint = EncoderSettings.keyint,
    predictor_only: options.PredictorOnly = False,
    tools: Annotated[
        str | None, Option(metavar="DIR", help="Use the models that train-tools wrote there. It needs --no-embed.")
    ] = None,
    embed: Annotated[bool, Option(help="Put a model that doesn't ship with lfpcodec into the stream.")] = True,
    parity: options.Parity = None,
    video_only: options.VideoOnly = False,
    allow_non_portable: options.AllowNonPortable = False,
    recon: Annotated[str | None, Option(metavar="FILE", help="Also write the frames that a decoder will give.")] = None,
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    metadata: Annotated[
        str | None, Option(metavar="JSON", help="Your own data to store: a JSON object, or a file of JSON.")
    ] = None,
    threads: options.Threads = None,
    device: options.DeviceChoice = "cpu",
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    resume: Annotated[bool, Option("--resume", help="Go on from where an interrupted run got to.")] = False,
    salvage: Annotated[bool, Option("--salvage", help="Keep the whole frames of a damaged source.")] = False,
    force: options.Force = False,
) -> None:
    """Code a video as a stream."""
    started = time.perf_counter()
    options.check_qp_or_bitrate(qp, bitrate)
    stored = options.parse_metadata(metadata)
    settings = EncoderSettings(
        predictor=predictor,
        qp=qp,
        bitrate=options.parse_bitrate(bitrate),
        lossless=lossless,
        max_error=max_error,
        preset=preset,
        low_delay=low_delay,
        keyint=keyint,
        predictor_only=predictor_only,
        tools=tools,
        embed=embed,
        parity=parity,
        video_only=video_only,
        allow_non_portable=allow_non_portable,
    )
    output, shown = options.output_named(destination), None if recon is None else options.output_named(recon)
    with ExitStack() as stack:
        stack.enter_context(_offering_to_resume(output, resume))
        from lfpcodec.encoder.files import advising_salvage, cannot_be_read_again
        from lfpcodec.eval.metrics.psnr import PsnrMeter

        with advising_salvage():
            video = options.input_named(source)
            reader = lfpcodec.open_video(
                video, size=options.parse_size(size), pix_fmt=pix_fmt, fps=fps, salvage=salvage
            )
        stack.enter_context(reader)
        workers = stack.enter_context(lfpcodec.open_workers(jobs, cluster, say))
        early_notes = () if reader.inexact else settings.notes(reader.video)
        for note in early_notes:
            say(note)
        advance = stack.enter_context(
            progress("Encoding", min(filter(None, (reader.frame_count, frames)), default=None))
        )
        if cannot_be_read_again(reader):
            stack.enter_context(finishing_first())
        meter, first = PsnrMeter(reader.geometry), True

        def measure(packet: "lfpcodec.EncodedPacket") -> None:
            nonlocal first
            meter.add(packet.coded.source, packet.frame.planes)
            advance(packet.frame.index + 1 if first else 1)  # a resumed run starts part of the way
            first = False

        report = lfpcodec.encode(
            reader,
            output,
            settings,
            metadata=stored,
            frames=frames,
            recon=shown,
            threads=threads,
            device=device,
            workers=workers,
            resume=resume,
            overwrite=force,
            on_packet=measure,
        )
    for note in report.notes:
        if note not in early_notes:
            say(note)
    if report.kept:
        say(f"Also kept, in {report.carried:,} of the bytes: {', '.join(report.kept)}.")
    if report.left_out:
        say(f"Left out: {', '.join(report.left_out)}.")
    if report.embedded:
        say(f"The predictor's model takes {report.embedded:,} of the stream's bytes. --no-embed leaves it out.")
    if report.parity:
        say(f"Parity, which repairs any lost 4 KB sector, takes {report.parity:,} of the bytes.")
    new = report.frames - report.resumed
    if report.resumed:
        say(f"Resumed at frame {report.resumed}. PSNR and speed are of the {count(new, 'frame')} from there on.")
    elif resume:
        say("There was nothing to resume, so all of it was coded.")
    lossless = settings.for_video(report.video).parameters.max_error == 0
    quality = ["lossless"] if lossless else [_quality(meter, reader.geometry)] if new else []
    speed = new / (time.perf_counter() - started)
    say(summary(report.frames, report.size, report.seconds, speed, *quality, carried=report.carried))
    if report.damage:
        for message in report.damage:
            say(message)
        say(f"The source is damaged, so the stream holds only its {count(report.frames, 'whole frame')}.")
        raise Exit(INCOMPLETE)


@contextmanager
def _offering_to_resume(output: PathOrFile, resuming: bool) -> Iterator[None]:
    from lfpcodec.encoder.resume import Interrupted

    def advice() -> str:
        frames = Interrupted(path).frames if (path := path_of(output)) else 0
        return f"given the same input, --resume goes on from frame {frames}" if frames else ""

    if not resuming and (text := advice()):
        say(f"Starting afresh, though an earlier run was interrupted: {text}.")
    with stopping_cleanly(advice):
        try:
            yield
        except (OutputError, WorkerError) as error:
            if text := advice():
                error.add_note(text)
            raise
        except (KeyboardInterrupt, SystemExit) as error:
            say("; ".join(filter(None, (explain(error, "Interrupted"), advice()))))
            raise Exit(int(getattr(error, "code", 128 + signal.SIGINT))) from None


def _quality(meter: "PsnrMeter", geometry: Geometry) -> str:
    names = "GBRA" if geometry.rgb else "YUVA" if len(geometry.shapes) > 2 else "YA"
    planes = " ".join(f"{name} {value:.2f}" for name, value in zip(names, meter.planes, strict=False))
    return f"PSNR {meter.weighted:.2f} dB ({planes})"
