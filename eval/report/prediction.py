"""The sections on predictors: their PSNR, their cost and their training."""

from collections.abc import Sequence
from itertools import cycle

from lfpcodec.eval.report.document import Block, Plot, Table, cell, cost_table, mean_cell
from lfpcodec.eval.report.plots import COLOURS, Line, line_plots
from lfpcodec.eval.report.styles import style_of
from lfpcodec.eval.report.summary import featured, shown_figures
from lfpcodec.eval.results import Results, Series
from lfpcodec.predictors.prediction import WARM_UP_FRAMES
from lfpcodec.video.pixel_formats import describe


def quality(results: Results) -> list[Block]:
    groups = {
        ("source", "from source frames"): results.ours("prediction"),
        ("loop", f"in the coding loop at {featured(results)}"): results.ours("low-delay", "predictor-only", "b-frames"),
    }
    if not any(groups.values()):
        return []
    if all(clip.frames == 1 for clip in results.clips):
        return ["Clips of one frame leave nothing to predict."]
    blocks: list[Block] = [
        f"The luma PSNR of the predictor's picture against the source frame. Means begin at frame {WARM_UP_FRAMES}, "
        "counting from 0, or at frame 1 in a clip too short for that. In the loop a predictor sees decoded frames, "
        "and key frames have no prediction. With B-frames it sees both sides, but from farther away."
    ]
    for (name, where), rows in groups.items():
        if rows:
            figures = [shown_figures(results, series, "prediction_psnr") for series in rows]
            blocks.append(clip_table(results, f"Prediction PSNR {where}, dB", rows, figures, ".2f"))
            caption = f"Each frame's prediction {where}"
            drawn = [series for series in rows if series.row != "b-frames"] or rows
            blocks += frame_plots(results, f"prediction-{name}", caption, drawn, "prediction_psnr", "Luma PSNR, dB")
    return blocks


def clip_table(
    results: Results,
    caption: str,
    columns: Sequence[Series],
    figures: Sequence[Sequence[float | None]],
    form: str,
    unit: str = "",
) -> Table:
    """A row for each clip, and their mean. `figures` holds each column's."""
    table = Table(caption, ["Clip", *(series.name for series in columns)], has_total=len(results.clips) > 1)
    for clip, *values in zip(results.clips, *figures, strict=True):
        table.rows.append([clip.name, *(cell(value, form, unit) for value in values)])
    if table.has_total:
        table.rows.append(["Mean", *(mean_cell(column, form, unit) for column in figures)])
    return table


def frame_plots(
    results: Results, name: str, caption: str, rows: Sequence[Series], column: str, label: str, log: str = ""
) -> list[Plot]:
    """One of the frames' columns against frame number, at the featured setting."""
    panels = {
        clip.name: [
            Line(series.name, range(clip.frames), point.measurement.frames[column], style_of(results, series))
            for series in rows
            if (point := results.shown(clip, series))
        ]
        for clip in results.clips
    }
    return line_plots(name, caption, panels, "Frame", label, log=log, whole=True)


def cost(results: Results) -> list[Block]:
    points = [point for series in results.ours("cost") for point in results.curve(results.clips[0], series)]
    if not points:
        return []
    clip, threads = points[0].clip, points[0].figures["threads"]
    caption = f"Predictors on {clip.name} ({describe(clip.video.geometry)}), threads: {threads:g}"
    return [
        "Each predictor ran alone in a new process, on source frames. Parameters count all its networks. "
        "Multiply-adds are those of the networks that ran, on all planes, for each luma pixel, and leave out classical "
        "steps such as motion search. Speed is the median after start-up. Memory is the whole process's.",
        cost_table(caption, {point.series.name: point.figures for point in points}),
    ]


def training(results: Results) -> list[Block]:
    if not results.logs:
        return []
    table = Table("Training runs", ["Log", "Updates", "Frames processed", "Minutes", "Last loss", "Memory, MB"])
    lines = []
    for log, colour in zip(results.logs, cycle(COLOURS)):
        figures = f"{log.steps:,}", f"{log.frames[-1]:,}", f"{log.seconds / 60:.1f}", f"{log.losses[-1]:.4g}"
        table.rows.append([log.name, *figures, cell(log.peak_memory and log.peak_memory / 1e6, ",.1f")])
        losses = [loss if loss > 0 else None for loss in log.losses]
        lines.append(Line(log.name, log.frames, losses, {"color": colour}))
    plots = line_plots("training", "Loss against frames processed", {"": lines}, "Frames", "Loss", log="y", whole=True)
    introduction = (
        "Losses compare only between runs that share a loss function and a kind of data. Memory is the most that an "
        "update kept for backpropagation."
    )
    return [introduction, table, *plots]
