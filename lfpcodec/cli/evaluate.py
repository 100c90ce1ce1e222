"""`lfpcodec eval` and `lfpcodec compare`."""

import json
import os
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Exit, Option

from lfpcodec.cli import options
from lfpcodec.cli.console import INCOMPLETE, count, progress, say, stopping_cleanly
from lfpcodec.encoder.settings import QP_WITH_BITRATE, EncoderSettings
from lfpcodec.errors import SettingsError
from lfpcodec.eval.settings import PREDICTORS, QPS, ROWS, EvalSettings

if TYPE_CHECKING:
    from lfpcodec.eval.schedule import Progress

Default = TypeVar("Default")

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Pdf = Annotated[bool, Option("--pdf", help="Write each figure as PDF as well as SVG.")]


def listed(given: list[str] | None, default: Default) -> tuple[str, ...] | Default:
    """The values of an option that may be repeated, or hold several between commas. `none` alone is empty."""
    if given is None:
        return default
    parts = (part.strip() for text in given for part in ([text] if os.path.isfile(text) else text.split(",")))  # noqa: PTH113
    return () if given == ["none"] else tuple(dict.fromkeys(filter(None, parts)))


def whole_numbers(name: str, given: list[str] | None, default: tuple[int, ...]) -> tuple[int, ...]:
    texts = listed(given, None)
    try:
        return default if texts is None else tuple(dict.fromkeys(map(int, texts)))
    except ValueError:
        example = ",".join(map(str, default))
        raise SettingsError(f"{name} takes whole numbers like {example}, not {','.join(given or ())}") from None


def command_line() -> str:
    return shlex.join(["lfpcodec", *sys.argv[1:]])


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
    allow_non_portable: Annotated[bool, Option("--allow-non-portable", hidden=True)] = False,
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
    pdf: Pdf = False,
    force: Annotated[bool, Option("--force", help="Replace a report that has other results.")] = False,
) -> None:
    """Measure prediction, rate and quality beside other codecs, and write a report.

    Exits with 3 if some clips or points failed.
    """
    if qp and bitrate:
        raise SettingsError(QP_WITH_BITRATE)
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
        predictors=listed(predictors, PREDICTORS),
        rows=listed(rows, None),
        qps=whole_numbers("--qp", qp, QPS),
        bitrates=tuple(options.parse_bitrate(text) or 0 for text in listed(bitrate, ())),
        anchors=listed(anchors, None),
        encoder=encoder,
        imports=tuple(imports or ()),
        logs=tuple(logs or ()),
    )
    from lfpcodec.coding.jit import compiling_notice
    from lfpcodec.eval import evaluation
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.report.summary import summary_tables
    from lfpcodec.eval.report.text import as_text
    from lfpcodec.eval.schedule import Resources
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
            command=command_line(),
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


def compare(
    first: Annotated[str, Argument(metavar="A", help="A video or a stream, or - for a video in a pipe.")],
    second: Annotated[str, Argument(metavar="B", help="Another of the same size and pixel format.")],
    frames: options.Frames = None,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    model: options.Models = None,
    per_frame: Annotated[bool, Option("--per-frame", help="Also print each frame's figures.")] = False,
    as_json: Json = False,
) -> None:
    """Print the PSNR and SSIM of two videos."""
    if first == second == "-":
        raise SettingsError("only one of the videos can be standard input")
    from lfpcodec.eval import quality
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.report.text import as_text

    inputs = InputOptions(options.parse_size(size), pix_fmt, frames=frames)
    with stopping_cleanly(), ExitStack() as stack:
        one, other = (
            stack.enter_context(inputs.open_any(options.input_named(name), model or ())) for name in (first, second)
        )
        advance = stack.enter_context(progress("Comparing", frames or one.frame_count))
        found = quality.compare(one, other, frames, advance)
    total = len(found.frames["psnr"])
    if as_json:
        print(json.dumps({"frames": total, **found.clip, **({"per_frame": found.frames} if per_frame else {})}))
        return
    from lfpcodec.eval.report.document import Table, cell

    planes = dict(zip(("psnr_y", "psnr_u", "psnr_v"), "GBR" if one.geometry.rgb else "YUV", strict=True))
    titles = {key: f"PSNR {plane}" for key, plane in planes.items() if key in found.clip}
    titles |= {"psnr": "Mean" if one.geometry.rgb else "6:1:1"} if len(titles) > 1 else {}
    titles |= {"ssim": f"SSIM {planes['psnr_y']}"} if "ssim" in found.clip else {}
    lines = {str(index): {key: found.frames[key][index] for key in titles} for index in range(total * per_frame)}
    lines |= {
        "Mean": found.clip,
        "Pooled": {key.removeprefix("pooled_"): v for key, v in found.clip.items() if "pooled" in key},
    }
    cells = [
        [name, *(cell(figures.get(key), ".6f" if key == "ssim" else ".3f") for key in titles)]
        for name, figures in lines.items()
    ]
    print(as_text(Table(count(total, "frame"), ["Frame" if per_frame else "", *titles.values()], cells)))
