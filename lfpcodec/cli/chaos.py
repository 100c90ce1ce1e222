"""`lfpcodec chaos measure`, `study` and `predict`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from lfpcodec.cli import options
from lfpcodec.cli.console import count, progress, say, stopping_cleanly
from lfpcodec.errors import SettingsError
from lfpcodec.eval.chaos.settings import CODERS, MEASURED_IMAGES, M, StudySettings, Training

app = Typer(
    help="Predict how well a network learns from entropy-coded images.", no_args_is_help=True, rich_markup_mode=None
)

Data = Annotated[
    Path, Argument(metavar="DATA", help="An .npz file, MNIST's idx files, or a folder of images by class.")
]
Coders = Annotated[
    list[str] | None,
    Option("--coders", "--coder", metavar="LIST", help="none, huffman-N, arithmetic-N, or a function as FILE.py:NAME."),
]


def _coders(given: list[str] | None) -> tuple[str, ...]:
    return options.listed(given, CODERS) or ("none",)


@app.command()
def measure(
    data: Annotated[Path, Argument(metavar="DATA", help="An .npz file, idx files, a folder of images, or a video.")],
    coders: Coders = None,
    m: Annotated[list[str] | None, Option("--m", metavar="LIST", help=f"Pattern lengths; by default, {M}.")] = None,
    images: Annotated[int, Option(metavar="N", help="Use the last N images, or the first N frames.")] = MEASURED_IMAGES,
    size: options.Size = None,
    pix_fmt: options.RawPixFmt = None,
    as_json: options.Json = False,
) -> None:
    """Print the chaos of each coder."""
    ms, names = options.whole_numbers("--m", m, (M,)) or (M,), _coders(coders)
    if images < 1:
        raise SettingsError(f"images must be at least 1, not {images}")
    from lfpcodec.eval.chaos.coders import make_coder
    from lfpcodec.eval.chaos.data import load_images
    from lfpcodec.eval.chaos.measure import Meter
    from lfpcodec.eval.clips import InputOptions
    from lfpcodec.eval.report.document import Table
    from lfpcodec.eval.report.text import as_text

    with stopping_cleanly(), progress("Measuring", len(names)) as advance:
        loaded = load_images(data, InputOptions(options.parse_size(size), pix_fmt, frames=images))
        samples, found = loaded.last(images).samples, {}
        meter = Meter(samples, ms, loaded.depth)
        for name in names:
            found[name] = meter.measure(make_coder(name, samples, loaded.depth))
            advance()
    if as_json:
        figures = {name: {m: asdict(chaos) for m, chaos in by_m.items()} for name, by_m in found.items()}
        print(json.dumps({"images": len(samples), "coders": figures}, indent=2))
        return
    blank = max(chaos.blank for chaos in found[names[0]].values())
    caption = f"Chaos of {count(len(samples), 'image')}, with standard errors"
    if blank:
        caption += f"; {blank:,} blank left out"
    table = Table(caption, ["Coder", "Size", *(f"m = {m}" for m in ms)])
    for name, by_m in found.items():
        table.rows.append([name, f"{by_m[ms[0]].size:.3f}", *(f"{c.mean:.3f} +- {c.error:.3f}" for c in by_m.values())])
    print(as_text(table))


@app.command()
def study(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report, and for work to resume from.")],
    coders: Coders = None,
    m: Annotated[int, Option("--m", metavar="N", help="The pattern length.")] = M,
    width: Annotated[int, Option(metavar="N", help="Channels in the first layer. VGG-11 has 64.")] = Training.width,
    images: Annotated[int | None, Option(metavar="N", help="Train on only N images.")] = None,
    test_images: Annotated[
        int | None, Option(metavar="N", help="Test on N; by default, the data's own, or a seventh.")
    ] = None,
    epochs: Annotated[int, Option(metavar="N", help="Passes over the training images.")] = Training.epochs,
    batch: Annotated[int, Option(metavar="N", help="Images in each update.")] = Training.batch,
    rate: Annotated[float, Option(help="Adam's learning rate.")] = Training.rate,
    seed: Annotated[int, Option(metavar="N", help="Seeds the first weights and the order of images.")] = Training.seed,
    jobs: Annotated[int | None, Option(metavar="N", help="Networks to train at once; by default, one a core.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads for each job.")] = None,
    pdf: options.Pdf = False,
    force: Annotated[bool, Option("--force", help="Replace a report that has other results.")] = False,
) -> None:
    """Train UVGG11 for each coder, and report accuracy against chaos. The same command resumes it."""
    settings = StudySettings(_coders(coders), m, images, test_images, Training(width, epochs, batch, rate, seed))
    from lfpcodec.eval.chaos.report import study_tables
    from lfpcodec.eval.chaos.study import run_study
    from lfpcodec.eval.report.text import as_text
    from lfpcodec.eval.runs.schedule import Resources

    with stopping_cleanly():
        resources = Resources(jobs, None, threads, say)
        found = run_study(data, out, settings, resources, pdf=pdf, overwrite=force, command=options.command_line())
    print("\n\n".join(map(as_text, study_tables(found))))
    say(f"Wrote {out / 'report.html'}")


@app.command()
def predict(
    data: Data,
    study: Annotated[Path, Option(metavar="DIR", help="A finished study of the same data.")],
    coders: Coders = None,
    as_json: options.Json = False,
) -> None:
    """Estimate each coder's accuracy from its chaos alone."""
    from lfpcodec.eval.chaos.study import estimate_accuracies, load_study
    from lfpcodec.eval.report.document import Table, cell
    from lfpcodec.eval.report.text import as_text

    known = load_study(study)
    with stopping_cleanly():
        found = estimate_accuracies(data, known, _coders(coders))
    if not found.same_data:
        say(f"These aren't the images that were studied ({known.name}), and the fit's error holds only for those.")
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    caption = f"Accuracy from chaos at m = {known.m}; the fit's mean leave-one-out error is {found.fit.error:.3f}"
    table = Table(caption, ["Coder", "Chaos", "Estimate", "Trained", ""])
    for name, estimate in found.coders.items():
        remark = table.footnote("its chaos is outside the range that was studied") if estimate.extrapolated else ""
        figures = (cell(figure, ".3f") for figure in (estimate.chaos, estimate.accuracy, estimate.trained))
        table.rows.append([name, *figures, remark])
    print(as_text(table))
