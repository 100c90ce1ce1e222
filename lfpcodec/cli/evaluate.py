"""`lfpcodec eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, say, stopping_cleanly
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.eval.settings import PREDICTORS, QPS, ROWS, EvalSettings

if TYPE_CHECKING:
    from lfpcodec.eval.runs.schedule import Progress


def evaluate(
    sources: Annotated[list[str], Argument(metavar="CLIP...", help="Videos, folders of them, or - for a pipe.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report.")] = Path("report"),
    predictors: Annotated[
        list[str] | None,
        Option(
            "--predictors",
            "--predictor",
            metavar="LIST",
            help=f"Names or model files; by default, {','.join(PREDICTORS)}.",
        ),
    ] = None,
    rows: Annotated[
        list[str] | None,
        Option(metavar="LIST", help=f"Some of {', '.join(ROWS)}. One such as crnn:cost is for that predictor alone."),
    ] = None,
    anchors: Annotated[
        list[str] | None,
        Option(
            metavar="LIST", help="Some of x264-ld, x265-ld, x265, svt-av1, ffv1, x264-lossless, x265-lossless; or none."
        ),
    ] = None,
    imports: Annotated[list[Path] | None, Option("--import", metavar="CSV", help="Other codecs' points.")] = None,
    logs: Annotated[
        list[Path] | None, Option("--log", metavar="PATH", help="A training log, or a folder of them.")
    ] = None,
    qp: Annotated[list[str] | None, Option(metavar="LIST", help=f"By default, {','.join(map(str, QPS))}.")] = None,
    bitrate: Annotated[list[str] | None, Option(metavar="LIST", help="Rates in kbit/s, in place of QPs.")] = None,
    lossless: Annotated[bool, Option("--lossless", help="Add lossless sizes.")] = False,
    max_error: Annotated[int | None, Option(metavar="N", help="Add near-lossless sizes.")] = None,
    preset: options.PresetChoice = EncoderSettings.preset,
    low_delay: Annotated[bool, Option("--low-delay", help="Leave out the rows with B-frames.")] = False,
    keyint: options.Keyint = EncoderSettings.keyint,
    predictor_only: Annotated[bool, Option("--predictor-only", help="Leave out the full codec's rows.")] = False,
    embed: Annotated[bool, Option(help="Count a model that doesn't ship with lfpcodec in each stream.")] = False,
    allow_non_portable: Annotated[bool, Option("--allow-non-portable", hidden=True)] = False,  # as in encode
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Points to code at once; by default, one a core, up to 8.")
    ] = None,
    cluster: options.Cluster = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads for each job.")] = None,
    device: options.DeviceChoice = "cpu",
    cache: Annotated[Path | None, Option(metavar="DIR", help="By default, ~/.cache/lfpcodec/points.")] = None,
    pdf: options.Pdf = False,
    force: Annotated[bool, Option("--force", help="Replace a report that has other results.")] = False,
) -> None:
    """Report on prediction, rate and quality, beside other codecs.

    Exits with 3 if some clips or points failed.
    """
    options.check_qp_or_bitrate(qp, bitrate)
    encoder = EncoderSettings(
        lossless=lossless,
        max_error=max_error,
        preset=preset,
        low_delay=low_delay,
        keyint=keyint,
        predictor_only=predictor_only,
        embed=embed,
    )
    settings = EvalSettings(
        predictors=options.listed(predictors, PREDICTORS),
        rows=options.listed(rows, None),
        qps=options.whole_numbers("--qp", qp, QPS),
        bitrates=tuple(options.parse_bitrate(text) or 0 for text in options.listed(bitrate, ())),
        anchors=options.listed(anchors, None),
        encoder=encoder,
        imports=tuple(imports or ()),
        logs=tuple(logs or ()),
    )
    from lfpcodec.eval import evaluation
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.report.summary import summary_tables
    from lfpcodec.eval.report.text import as_text
    from lfpcodec.eval.runs.schedule import Resources
    from lfpcodec.kernels.jit import compiling_notice
    from lfpcodec.parallel import COMPILING

    with stopping_cleanly(), compiling_notice(lambda: say(COMPILING)):
        results = evaluation.evaluate(
            [options.input_named(source) for source in dict.fromkeys(sources)],
            out,
            settings,
            inputs=InputOptions(options.parse_size(size), pix_fmt, fps, frames),
            resources=Resources(jobs, cluster, threads, say, device),
            cache=cache,
            pdf=pdf,
            overwrite=force,
            command=options.command_line(),
            on_progress=_show,
        )
    print("\n\n".join(map(as_text, summary_tables(results))))
    for note in results.notes:
        say(note)
    for problem in results.problems:
        where = ", ".join(filter(None, (problem.clip, problem.series)))
        say(f"{'Failed' if problem.failure else 'Skipped'}: {where}: {problem.reason}")
    say(f"Wrote {out / 'report.html'}")
    if any(problem.failure for problem in results.problems):
        raise Exit(INCOMPLETE)


def _show(step: "Progress") -> None:
    task, outcome = step.task, step.outcome
    name = f"{task.clip.name}, {task.series.label}" + ("" if task.setting is None else f" at {task.setting:g}")
    if isinstance(outcome, str):
        result = f"failed: {outcome}"
    else:
        forms = {"bytes": "{:,} bytes", "psnr": "{:.2f} dB", "prediction_psnr": "predicted at {:.2f} dB"}
        result = ", ".join(form.format(outcome.figures[key]) for key, form in forms.items() if key in outcome.figures)
    seconds = round(step.seconds_left)
    left = f" (about {seconds // 60}:{seconds % 60:02} left)" if seconds else ""
    say(f"[{step.done}/{step.total}] {name}: {result or 'done'}{left}")
