"""The sections that show what is behind the summaries: bits, pictures, every point, and the method."""

from lfpcodec.eval.clips import Clip
from lfpcodec.eval.metrics.bd_rate import MIN_SHARED_DB, MIN_SHARED_PART
from lfpcodec.eval.metrics.psnr import MAX_PSNR
from lfpcodec.eval.report.document import Block, Gallery, Table, cell, facts_table
from lfpcodec.eval.report.plots import share_plot
from lfpcodec.eval.report.prediction import frame_plots
from lfpcodec.eval.report.summary import featured
from lfpcodec.eval.results import Point, Results
from lfpcodec.eval.runs.points import RESIDUAL_GAIN
from lfpcodec.video.pixel_formats import describe

_LOSSY = ("low-delay", "predictor-only", "b-frames")
_PURPOSES = ("motion", "residual", "headers", "container")
_FIGURES = {
    "Bytes": ("bytes", ",.0f"),
    "kbit/s": ("kbit_per_second", ",.1f"),
    "Bits a pixel": ("bits_per_pixel", ".4f"),
    "PSNR Y": ("psnr_y", ".2f"),
    "PSNR U": ("psnr_u", ".2f"),
    "PSNR V": ("psnr_v", ".2f"),
    "PSNR 6:1:1": ("psnr", ".2f"),
    "Pooled 6:1:1": ("pooled_psnr", ".2f"),
    "SSIM Y": ("ssim", ".4f"),
    "Prediction PSNR": ("prediction_psnr", ".2f"),
}


def bits(results: Results) -> list[Block]:
    rows = results.ours(*_LOSSY)
    by_setting: dict[tuple[str, float | None], list[Point]] = {}
    for series in rows:
        for point in (point for clip in results.clips for point in results.curve(clip, series)):
            by_setting.setdefault((series.name, point.setting), []).append(point)
    if not by_setting:
        return []
    spent = (purpose for points in by_setting.values() for point in points for purpose in point.measurement.bits)
    purposes = list(dict.fromkeys([*_PURPOSES, *spent]))
    table = Table(
        "Share of the bits at each setting", ["Row", results.unit, *map(str.capitalize, purposes)], folded=True
    )
    bars = {}
    for (name, setting), points in by_setting.items():
        shares = {purpose: sum(_share(point, purpose) for point in points) / len(points) for purpose in purposes}
        table.rows.append([name, cell(setting, "g"), *(f"{share:.1f}%" for share in shares.values())])
        if setting == results.featured:
            bars[name] = shares
    where = featured(results)
    return [
        "Shares are means over the clips. Headers hold each frame's parameters and filter weights. The container is "
        "the stream's header and index, and each packet's length and checksums.",
        *([share_plot("bits", f"Share of the bits at {where}", bars, "Per cent of the stream")] if bars else []),
        table,
        *frame_plots(results, "frame-bits", f"Each frame's bits at {where}", rows, "bits", "Bits", log="y"),
        *frame_plots(results, "frame-psnr", f"Each decoded frame at {where}", rows, "psnr_y", "Luma PSNR, dB"),
        *(table for clip in results.clips if (table := _frames(results, clip)).rows),
    ]


def _share(point: Point, purpose: str) -> float:
    return 100 * point.measurement.bits.get(purpose, 0) / (8 * point.figures["bytes"])


def _frames(results: Results, clip: Clip) -> Table:
    points = [point for series in results.ours(*_LOSSY) if (point := results.shown(clip, series))]
    caption = f"{clip.name}: each frame's type, QP and bits at {featured(results)}"
    table = Table(caption, ["Frame", *(point.series.name for point in points)], labels=1 + len(points), folded=True)
    columns = [
        zip(*(point.measurement.frames[name] for name in ("type", "qp", "bits")), strict=True) for point in points
    ]
    for index, frames in enumerate(zip(*columns, strict=True)):
        table.rows.append([str(index), *(f"{kind}, QP {qp}: {size:,}" for kind, qp, size in frames)])
    return table


def pictures(results: Results) -> list[Block]:
    galleries: list[Block] = []
    for clip in results.clips:
        chosen: dict[str | None, Point] = {}
        for series in results.ours(*_LOSSY):
            if (point := results.shown(clip, series)) and point.measurement.pictures:
                chosen.setdefault(series.predictor, point)
        rows = {f"{p.series.name}, frame {p.measurement.pictured}": p.measurement.pictures for p in chosen.values()}
        if rows:
            galleries.append(Gallery(clip.name, rows, folded=bool(galleries)))
    introduction = (
        f"The luma of one frame at {featured(results)}, for each predictor. The residual is the source less the "
        f"predictor's picture, times {RESIDUAL_GAIN}, with grey for zero. Large frames are cropped to their centres."
    )
    return [introduction, *galleries] if galleries else []


def points(results: Results) -> list[Block]:
    tables: list[Block] = []
    for clip in results.clips:
        streams = [
            point for series in results.series for point in results.curve(clip, series) if "bytes" in point.figures
        ]
        shown = {title: pair for title, pair in _FIGURES.items() if any(pair[0] in point.figures for point in streams)}
        table = Table(clip.name, ["Row", "Setting", *shown], folded=True)
        for point in streams:
            figures = (cell(point.figures.get(name), form) for name, form in shown.values())
            table.rows.append([point.series.name, cell(point.setting, "g"), *figures])
        tables += [table] if streams else []
    return ["These are in results.csv too, and every frame is in frames.csv.", *tables] if tables else []


def method(results: Results) -> list[Block]:
    clips = Table("Clips", ["Clip", "Format", "Hash of contents", "Frames", "Frames a second"], labels=3)
    for clip in results.clips:
        rate = f"{clip.frames / clip.seconds:.5g}" + (
            "" if clip.video.frame_rate or clip.video.time_base else " (assumed)"
        )
        clips.rows.append([clip.name, describe(clip.video.geometry), clip.digest[:12], f"{clip.frames:,}", rate])
    settings = [[series.name, series.description] for series in results.series if series.description]
    return [
        "Every measured point is a real stream, decoded again. lfpcodec's size is its whole file. An anchor's is its "
        "bare bitstream, without x264's text banner. A clip's PSNR is the mean of its frames' PSNRs, and the pooled "
        f"figure comes from their mean squared error. Identical planes score {MAX_PSNR:g} dB. RGB video has G, B and R "
        "in place of Y, U and V, with equal weights. SSIM is that of FFmpeg's ssim filter, on luma.",
        "BD-rate interpolates the logarithm of the rate with piecewise cubic Hermite polynomials, over the PSNRs that "
        f"both curves reach. They must share {MIN_SHARED_DB:g} dB, or {MIN_SHARED_PART:.0%} of their joint range. A "
        "mean is that of the clips' BD-rates.",
        clips,
        *([Table("Settings", ["Row", "Command"], settings, labels=2)] if settings else []),
        facts_table("This run", "Item", results.provenance),
    ]
