"""`lfpcodec encode`."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import lfpcodec
from lfpcodec.cli import options
from lfpcodec.cli.console import progress, say, stopping_cleanly, summary
from lfpcodec.encoder.settings import QP_WITH_BITRATE, EncoderSettings
from lfpcodec.errors import SettingsError
from lfpcodec.video.geometry import Geometry

if TYPE_CHECKING:
    from lfpcodec.eval.psnr import PsnrMeter


def encode(
    context: Context,
    source: Annotated[str, Argument(metavar="IN", help="A video, a folder or pattern of images, or - for a pipe.")],
    destination: Annotated[str, Argument(metavar="OUT", help="The stream to write, or - for a pipe.")],
    predictor: Annotated[str, Option(metavar="NAME", help="A predictor, or a model file.")] = EncoderSettings.predictor,
    qp: options.Qp = EncoderSettings.qp,
    bitrate: options.Bitrate = None,
    lossless: options.Lossless = False,
    max_error: options.MaxError = None,
    preset: options.PresetChoice = EncoderSettings.preset,
    low_delay: options.LowDelay = False,
    keyint: options.Keyint = EncoderSettings.keyint,
    predictor_only: options.PredictorOnly = False,
    embed: Annotated[bool, Option(help="Put a model that doesn't ship with lfpcodec into the stream.")] = True,
    allow_non_portable: options.AllowNonPortable = False,
    recon: Annotated[str | None, Option(metavar="FILE", help="Also write the frames that a decoder will give.")] = None,
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Code a video as a stream."""
    started = time.perf_counter()
    if bitrate is not None and getattr(context.get_parameter_source("qp"), "name", None) == "COMMANDLINE":
        raise SettingsError(QP_WITH_BITRATE)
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
        embed=embed,
        allow_non_portable=allow_non_portable,
    )
    output, shown = options.output_named(destination), None if recon is None else options.output_named(recon)
    with (
        stopping_cleanly(),
        lfpcodec.open_video(
            options.input_named(source), size=options.parse_size(size), pix_fmt=pix_fmt, fps=fps
        ) as reader,
        progress("Encoding", min(filter(None, (reader.frame_count, frames)), default=None)) as advance,
    ):
        from lfpcodec.eval.psnr import PsnrMeter

        meter = PsnrMeter(reader.geometry)

        def measure(packet: "lfpcodec.EncodedPacket") -> None:
            meter.add(packet.coded.source, packet.frame.planes)
            advance()

        report = lfpcodec.encode(
            reader, output, settings, frames=frames, recon=shown, threads=threads, overwrite=force, on_packet=measure
        )
    if report.left_out:
        say(f"The stream holds video only. Left out: {', '.join(report.left_out)}.")
    quality = "lossless" if settings.parameters.max_error == 0 else _quality(meter, reader.geometry)
    say(summary(report.frames, report.size, report.seconds, time.perf_counter() - started, quality))


def _quality(meter: "PsnrMeter", geometry: Geometry) -> str:
    names = "GBRA" if geometry.rgb else "YUVA" if len(geometry.shapes) > 2 else "YA"
    planes = " ".join(f"{name} {value:.2f}" for name, value in zip(names, meter.planes, strict=False))
    return f"PSNR {meter.weighted:.2f} dB ({planes})"
