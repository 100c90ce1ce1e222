"""A study's report: the paper's Table 1, and accuracy against chaos."""

import math
from dataclasses import asdict
from itertools import cycle

from lfpcodec.eval.chaos.findings import Study
from lfpcodec.eval.chaos.fit import fit_line, rank_correlation
from lfpcodec.eval.report.document import Block, Document, Plot, Table, cell, facts_table
from lfpcodec.eval.report.folder import ReportFolder
from lfpcodec.eval.report.text import as_csv

TABLE_1 = {"None": "none", "Huffman": "huffman-8", "Arithmetic": "arithmetic-8"}
PAPER = {"MNIST, in the paper": (0.98911, 0.83234, 0.63130), "Grey CIFAR-10, in the paper": (0.56573, 0.36062, 0.29762)}
"""Table 1 of Piau, Maugey and Roumy (2023), from the full network and data sets."""


def study_tables(study: Study) -> list[Table]:
    first = Table("Accuracy on coded data, with symbols of 8 bits", ["Data", *TABLE_1])
    ours = [study.coders.get(name, {}).get("accuracy") for name in TABLE_1.values()]
    for name, accuracies in ((study.name, ours), *PAPER.items()):
        first.rows.append([name, *(cell(accuracy, ".3f") for accuracy in accuracies)])

    columns = ["Coder", f"Chaos, m = {study.m}", "Accuracy", "Standard error", "Size", "Padded bits", "Best epoch"]
    coders = Table("Each coder", columns)
    for (name, coder), chaos in zip(study.coders.items(), study.chaos(), strict=True):
        error = math.sqrt(coder["accuracy"] * (1 - coder["accuracy"]) / study.test_images)
        figures = (f"{figure:.3f}" for figure in (chaos, coder["accuracy"], error, coder["size"]))
        coders.rows.append([name, *figures, f"{coder['length']:,}", str(coder["epoch"])])

    lengths = Table("How much m matters", ["m", "Rank correlation", "Leave-one-out error"])
    for m in _ms(study):
        fit, correlation = (
            fit_line(study.chaos(m), study.accuracies),
            rank_correlation(study.chaos(m), study.accuracies),
        )
        lengths.rows.append([str(m), cell(correlation, "+.2f"), cell(fit.error if fit else None, ".3f")])
    return [first, coders, lengths]


def _ms(study: Study) -> list[int]:
    return [int(m) for m in next(iter(study.coders.values()))["chaos"]]


def _plots(study: Study) -> list[Plot]:
    from lfpcodec.eval.report.plots import COLOURS, MARKERS, Line, line_plots

    def lines(m: int) -> list[Line]:
        families: dict[str, list[tuple[float, float, str]]] = {}
        for name, chaos, accuracy in zip(study.coders, study.chaos(m), study.accuracies, strict=True):
            family, _, bits = (name, "", "") if ":" in name else name.partition("-")
            families.setdefault(family, []).append((chaos, accuracy, bits))
        drawn = []
        for (family, points), colour, marker in zip(families.items(), cycle(COLOURS), cycle(MARKERS)):
            x, y, notes = zip(*points, strict=True)
            drawn.append(
                Line(family, x, y, {"color": colour, "marker": marker, "markersize": 5, "linestyle": ""}, notes)
            )
        if fit := fit_line(study.chaos(m), study.accuracies):
            ends = min(study.chaos(m)), max(study.chaos(m))
            style = {"color": "#8c8c8c", "linestyle": "--", "zorder": 1}
            drawn.append(Line("least-squares line", ends, [fit.intercept + fit.slope * end for end in ends], style))
        return drawn

    caption = "Accuracy against chaos; numbers are the symbols' sizes in bits"
    main, by_m = {f"{study.name}, m = {study.m}": lines(study.m)}, {f"m = {m}": lines(m) for m in _ms(study)}
    return [
        *line_plots("accuracy-chaos", caption, main, "Chaos", "Test accuracy"),
        *line_plots("accuracy-chaos-by-m", "The same for each m", by_m, "Chaos", "Test accuracy"),
    ]


def write_study(study: Study, folder: ReportFolder, pdf: bool) -> None:
    (first, coders, lengths), (main, *by_m) = study_tables(study), _plots(study)
    setup = (
        "UVGG11 of width {width} (64 is the full size), trained for {epochs} epochs with Adam at {rate:g}, in batches "
        "of {batch}, from seed {seed}. ".format_map(study.training)
        + f"Of {study.images:,} training images in {study.classes} classes, a tenth chose the best epoch. Accuracy is "
        f"on {study.test_images:,} other images, and its standard error is for their sampling alone. Size is coded "
        "bits for each plain bit."
    )
    learning = Table("Validation accuracy after each epoch", ["Epoch", *study.coders], folded=True)
    for epoch, scores in enumerate(zip(*(coder["validation"] for coder in study.coders.values()), strict=True), 1):
        learning.rows.append([str(epoch), *(f"{score:.3f}" for score in scores)])
    sections: dict[str, list[Block]] = {
        "Accuracy": [setup, first, coders, main],
        "The pattern length": [lengths, *by_m],
        "Method": [learning, facts_table("This run", "Item", study.provenance)],
    }
    records = [
        {"coder": name, **coder, **{f"chaos_m{m}": chaos for m, chaos in coder["chaos"].items()}}
        for name, coder in study.coders.items()
    ]
    columns = ["coder", "accuracy", *(f"chaos_m{m}" for m in _ms(study)), "size", "length", "parameters", "epoch"]
    document = Document(f"Chaos and accuracy on {study.name}", sections)
    folder.write(document, {"study": asdict(study)}, {"study.csv": as_csv(records, columns)}, pdf)
