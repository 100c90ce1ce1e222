"""The table that opens a report, and that `lfpcodec eval` prints."""

from typing import get_args

from lfpcodec.eval.report.document import MISSING, Block, Table, mean_cell
from lfpcodec.eval.results import Results, Series, Structure


def featured(results: Results) -> str:
    return f"QP {results.featured:g}" if results.unit == "QP" else f"{results.featured:g} {results.unit}"


def shown_figures(results: Results, series: Series, name: str) -> list[float | None]:
    """One figure for each clip, at the featured setting."""
    points = (results.shown(clip, series) for clip in results.clips)
    return [point.figures.get(name) if point else None for point in points]


def summary_tables(results: Results) -> list[Table]:
    scope = f"mean of {len(results.clips)} clips" if len(results.clips) > 1 else results.clips[0].name
    tables = [_predictors(results, scope), *(_lossy(results, structure, scope) for structure in get_args(Structure))]
    return [table for table in (*tables, _lossless(results, scope)) if table.rows]


def _predictors(results: Results, scope: str) -> Table:
    table = Table(f"Prediction from source frames ({scope})", ["Predictor", "Luma PSNR, dB"])
    for series in results.ours("prediction"):
        table.rows.append([series.name, mean_cell(shown_figures(results, series, "prediction_psnr"), ".2f")])
    return table


def _lossy(results: Results, structure: Structure, scope: str) -> Table:
    rows, anchors = results.comparisons(structure)
    title = "Low delay" if structure == "low-delay" else "B-frames"
    caption = f"{title}: rate and PSNR at {featured(results)}" + ", and BD-rate" * bool(anchors)
    table = Table(f"{caption} ({scope})", ["Row", "kbit/s", "PSNR, dB", *(f"vs {anchor.name}" for anchor in anchors)])
    for series in rows:
        rate, psnr = (shown_figures(results, series, name) for name in ("kbit_per_second", "psnr"))
        cells = [MISSING if series == anchor else _mean_bd_rate(results, series, anchor, table) for anchor in anchors]
        table.rows.append([series.name, mean_cell(rate, ",.1f"), mean_cell(psnr, ".2f"), *cells])
    return table


def _mean_bd_rate(results: Results, series: Series, anchor: Series, table: Table) -> str:
    values = [results.bd_rate(clip, series, anchor, "psnr") for clip in results.clips]
    if all(isinstance(value, str) for value in values):
        return table.footnote(str(values[0]) if len(set(values)) == 1 else "no clip has a BD-rate; the report says why")
    return mean_cell((None if isinstance(value, str) else value for value in values), "+.1f", "%")


def size_changes(results: Results, series: Series, anchor: Series) -> list[float | None]:
    """For each clip, by how many per cent a lossless stream is larger than the anchor's."""
    curves = ((results.curve(clip, series), results.curve(clip, anchor)) for clip in results.clips)
    return [100 * (a[0].figures["bytes"] / b[0].figures["bytes"] - 1) if a and b else None for a, b in curves]


def lossless_anchors(results: Results) -> list[Series]:
    return [series for series in results.series if series.row == "lossless" and not series.predictor]


def _lossless(results: Results, scope: str) -> Table:
    anchors = lossless_anchors(results)
    table = Table(f"Lossless size ({scope})", ["Row", "Bits a pixel", *(f"vs {anchor.name}" for anchor in anchors)])
    for series in results.ours("lossless"):
        changes = [mean_cell(size_changes(results, series, anchor), "+.1f", "%") for anchor in anchors]
        table.rows.append([series.name, mean_cell(shown_figures(results, series, "bits_per_pixel"), ".3f"), *changes])
    return table


def summary(results: Results) -> list[Block]:
    blocks: list[Block] = [*summary_tables(results)]
    if results.ours("low-delay", "predictor-only", "b-frames"):
        blocks.append(
            "BD-rate is the change in bits at equal PSNR, so a negative figure means fewer bits than the codec that "
            "the column names. PSNR weights Y, U and V 6:1:1. A mean that lacks some clips says how many it has."
        )
    if results.problems:
        rows = [[problem.clip, problem.series or "all", problem.reason] for problem in results.problems]
        blocks.append(Table("What could not be measured", ["Clip", "Row", "Reason"], rows, labels=3))
    return [*blocks, *results.notes]
