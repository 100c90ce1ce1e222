"""`lfpcodec bench`."""

import json
from dataclasses import asdict, replace
from typing import Annotated

from typer import Argument, Option

from lfpcodec.cli import options
from lfpcodec.cli.console import say, stopping_cleanly
from lfpcodec.encoder.settings import DEFAULT_QP
from lfpcodec.eval.settings import BENCH_MODES, BenchSettings
from lfpcodec.text import printable


def bench(
    source: Annotated[str | None, Argument(metavar="[CLIP]", help="A video; by default, a synthetic CIF one.")] = None,
    modes: Annotated[
        list[str] | None, Option(metavar="LIST", help=f"Some of {', '.join(BENCH_MODES)}; or none.")
    ] = None,
    anchors: Annotated[list[str] | None, Option(metavar="LIST", help="As in eval; by default, x265.")] = None,
    predictors: Annotated[
        list[str] | None, Option(metavar="LIST", help="Those to time alone; by default, all.")
    ] = None,
    predictor: Annotated[str | None, Option(metavar="NAME", help="The one that the modes use.")] = None,
    qp: Annotated[int, Option(metavar="0..51", help="The quantiser of the lossy modes.")] = DEFAULT_QP,
    frames: Annotated[int, Option(metavar="N", help="Stop after N frames.")] = 60,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    fps: options.Fps = None,
    threads: options.Threads = None,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown tables.")] = False,
    as_json: options.Json = False,
) -> None:
    """Time each mode and its stages, each predictor, and x265."""
    usual = BenchSettings()
    settings = BenchSettings(
        options.listed(modes, usual.modes),
        options.listed(anchors, usual.anchors),
        options.listed(predictors, None),
        replace(usual.encoder, predictor=predictor, qp=qp),
    )
    from lfpcodec.eval.benchmarks import bench as timing
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.report.bench import bench_tables
    from lfpcodec.eval.report.text import as_text, markdown_table

    inputs = InputOptions(options.parse_size(size), pix_fmt, fps, frames)
    with stopping_cleanly():
        found = timing.bench(None if source is None else options.input_named(source), settings, inputs, threads, say)
    for name, reason in found.skipped.items():
        say(f"Skipped {name}: {reason}")
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        print(
            printable(found.conditions), *map(markdown_table if markdown else as_text, bench_tables(found)), sep="\n\n"
        )
