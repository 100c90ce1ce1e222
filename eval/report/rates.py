"""The sections that compare codecs: rate-distortion curves, BD-rates and lossless sizes."""

from collections.abc import Sequence

from lfpcodec.eval.clips import Clip
from lfpcodec.eval.report.document import Block, Table
from lfpcodec.eval.report.plots import Line, line_plots
from lfpcodec.eval.report.prediction import clip_table
from lfpcodec.eval.report.styles import style_of
from lfpcodec.eval.report.summary import lossless_anchors, size_changes
from lfpcodec.eval.results import Results, Series, Structure

USUAL_POINTS = 4

_INTRODUCTIONS = {
    "low-delay": "Frames are coded in display order, and the anchors use no B-frames.",
    "b-frames": "The default configuration, beside codecs that reorder frames and look ahead too.",
}


def lossy(results: Results, structure: Structure) -> list[Block]:
    rows, anchors = results.comparisons(structure)
    if not rows:
        return []
    everything = list(dict.fromkeys([*rows, *anchors]))
    text = [_INTRODUCTIONS[structure]]
    if any(series.row == "predictor-only" for series in rows):
        text.append("A predictor-only row codes the residual of the predictor's picture, with no motion vectors.")
    if unstated := [series.name for series in anchors if series.row == "lossy"]:
        text.append(f"These imported codecs don't state their mode, and may not be alike: {', '.join(unstated)}.")
    if any(1 < len(results.curve(clip, series)) < USUAL_POINTS for clip in results.clips for series in everything):
        text.append(f"Some curves have fewer than the usual {USUAL_POINTS} points, so their BD-rates are rough.")
    blocks: list[Block] = [" ".join(text)]
    colour = any(len(clip.video.geometry.subsampling) > 2 for clip in results.clips)
    metrics = (
        {"psnr": ("6:1:1 PSNR", ""), "psnr_y": ("luma PSNR", "-luma")} if colour else {"psnr_y": ("luma PSNR", "")}
    )
    for metric, (label, suffix) in metrics.items():
        panels = {clip.name: [_curve(results, clip, series, metric) for series in everything] for clip in results.clips}
        axis = f"{label[0].upper()}{label[1:]}, dB"
        blocks += line_plots(f"rate-{structure}{suffix}", f"Rate against {label}", panels, "kbit/s", axis, log="x")
        for anchor in anchors:
            others = [series for series in rows if series != anchor]
            blocks.append(_bd_table(results, others, anchor, metric, f"BD-rate against {anchor.name}, by {label}"))
    return blocks


def _curve(results: Results, clip: Clip, series: Series, metric: str) -> Line:
    points = sorted((point.figures for point in results.curve(clip, series)), key=lambda figures: figures["bytes"])
    rates, scores = [figures["kbit_per_second"] for figures in points], [figures.get(metric) for figures in points]
    return Line(series.name, rates, scores, style_of(results, series, marked=True))


def _bd_table(results: Results, rows: Sequence[Series], anchor: Series, metric: str, caption: str) -> Table:
    columns = [[results.bd_rate(clip, series, anchor, metric) for clip in results.clips] for series in rows]
    numbers = [[None if isinstance(value, str) else value for value in column] for column in columns]
    table = clip_table(results, caption, rows, numbers, "+.1f", "%")
    for cells, *values in zip(table.rows, *columns, strict=False):
        for number, value in enumerate(values, 1):
            if isinstance(value, str):
                cells[number] = table.footnote(value)
    return table


def lossless(results: Results) -> list[Block]:
    ours, anchors = results.ours("lossless"), lossless_anchors(results)
    if not ours + anchors:
        return []
    curves = [[results.curve(clip, series) for clip in results.clips] for series in ours + anchors]
    rates = [[curve[0].figures["bits_per_pixel"] if curve else None for curve in column] for column in curves]
    blocks: list[Block] = [
        "A lossless codec has one point and no curve, so it is compared by size and has no BD-rate.",
        clip_table(results, "Bits a pixel", ours + anchors, rates, ".3f"),
    ]
    for series in ours if anchors else ():
        changes = [size_changes(results, series, anchor) for anchor in anchors]
        blocks.append(clip_table(results, f"Size of {series.name} against each anchor", anchors, changes, "+.1f", "%"))
    return blocks
