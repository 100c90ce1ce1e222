"""The `predict` and `predictors` commands."""

import time
from itertools import islice
from typing import Annotated

from typer import Argument, Option

from lfpcodec.cli import options
from lfpcodec.cli.console import count, progress, say, stopping_cleanly
from lfpcodec.encoder.settings import DEFAULT_PREDICTOR
from lfpcodec.errors import InputError, LfpError
from lfpcodec.text import printable
from lfpcodec.video.readers.base import check_frame_limit


def predict(
    source: Annotated[str, Argument(metavar="IN", help="A video, or - for a pipe.")],
    destination: Annotated[str, Argument(metavar="OUT", help="A video to write, or - for a pipe.")],
    predictor: Annotated[str, Option(metavar="NAME", help="A predictor, or a model file.")] = DEFAULT_PREDICTOR,
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    threads: options.Threads = None,
    force: options.Force = False,
) -> None:
    """Predict each frame from those before it, and print the PSNR."""
    from lfpcodec.eval.metrics.psnr import PsnrMeter
    from lfpcodec.parallel import thread_count
    from lfpcodec.predictors.prediction import WARM_UP_FRAMES, predict_frames
    from lfpcodec.predictors.registry import load_predictor, model_files
    from lfpcodec.video.readers.inputs import open_video
    from lfpcodec.video.writers.outputs import create_video

    check_frame_limit(frames)
    threads = thread_count(threads)
    chosen, output, written = load_predictor(predictor), options.output_named(destination), 0
    with (
        stopping_cleanly(),
        open_video(options.input_named(source), size=options.parse_size(size), pix_fmt=pix_fmt, fps=fps) as reader,
        create_video(output, reader.video, overwrite=force, inputs=[*reader.files, *model_files(predictor)]) as writer,
        progress("Predicting", frames or reader.frame_count) as advance,
    ):
        meter, started = PsnrMeter(reader.geometry), time.perf_counter()
        for frame, prediction in predict_frames(chosen, islice(reader, frames), threads):
            writer.write(prediction)
            meter.add(frame.planes, prediction.planes)
            written += 1
            advance()
        if not written:
            raise InputError(f"{reader.name} holds no frames")
    if writer.left_out:
        say(f"The output has no place for: {', '.join(writer.left_out)}.")
    plane = "green" if reader.geometry.rgb else "luma"
    firsts = [first for first in (1, WARM_UP_FRAMES) if first < written]
    scores = [f"{plane} PSNR {meter.frames[first:, 0].mean():.2f} dB from frame {first}" for first in firsts]
    say(", ".join([count(written, "frame"), *scores, f"{written / (time.perf_counter() - started):.1f} frames/s"]))


def predictors() -> None:
    """List the installed predictors."""
    from lfpcodec.predictors.registry import describe_model, load_predictor, predictor_names

    names = predictor_names()
    for name in names:
        try:
            predictor = load_predictor(name)
        except LfpError as error:
            facts = [f"unusable: {error}"]
        else:
            facts = [predictor.summary, describe_model(predictor.model) if predictor.model else ""]
            facts.append("" if predictor.portable else "not portable")
        print(printable(f"{name:{max(map(len, names))}}  {'; '.join(filter(None, facts))}"))
