"""An evaluation's report, and its results as JSON and CSV."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from typing import Any, get_args

from lfpcodec.eval.report import details, prediction, rates
from lfpcodec.eval.report.document import Document
from lfpcodec.eval.report.folder import ReportFolder
from lfpcodec.eval.report.summary import summary
from lfpcodec.eval.report.text import as_csv
from lfpcodec.eval.results import METRICS, Point, Results, Structure
from lfpcodec.video.pixel_formats import format_name

_IDENTITY = ("clip", "codec", "mode", "setting")
_PSNRS = ("psnr_y", "psnr_u", "psnr_v", "psnr")
_POINT_COLUMNS = (
    *(*_IDENTITY, "frames", "bytes", "kbit_per_second", "bits_per_pixel", *_PSNRS),
    *(*(f"pooled_{name}" for name in _PSNRS), "ssim", "prediction_psnr", "encode_seconds", "decode_seconds"),
)
_FRAME_COLUMNS = (*_IDENTITY, "frame", "type", "qp", "bits", *_PSNRS, "ssim", "prediction_psnr")


def write_evaluation(results: Results, folder: ReportFolder, pdf: bool) -> None:
    sections = {
        "Summary": summary(results),
        "Prediction": prediction.quality(results),
        "Low delay": rates.lossy(results, "low-delay"),
        "B-frames": rates.lossy(results, "b-frames"),
        "Lossless": rates.lossless(results),
        "Cost": prediction.cost(results),
        "Training": prediction.training(results),
        "Where the bits go": details.bits(results),
        "Pictures": details.pictures(results),
        "Every point": details.points(results),
        "Method": details.method(results),
    }
    document = Document("lfpcodec evaluation", {title: blocks for title, blocks in sections.items() if blocks})
    points = [point for clip in results.clips for series in results.series for point in results.curve(clip, series)]
    streams = [_record(point) for point in points if "bytes" in point.figures]
    tables = {
        "results.csv": as_csv(streams, _POINT_COLUMNS),
        "frames.csv": as_csv([record for point in points for record in _frame_records(point)], _FRAME_COLUMNS),
    }
    folder.write(document, _facts(results, points), tables, pdf)


def _identity(point: Point) -> dict[str, Any]:
    return dict(zip(_IDENTITY, (point.clip.name, point.series.name, point.series.row, point.setting), strict=True))


def _record(point: Point) -> dict[str, Any]:
    return _identity(point) | {"frames": point.clip.frames} | point.figures


def _frame_records(point: Point) -> Iterator[dict[str, Any]]:
    columns = point.measurement.frames
    for index, values in enumerate(zip(*columns.values(), strict=True)):
        yield _identity(point) | {"frame": index} | dict(zip(columns, values, strict=True))


def _facts(results: Results, points: list[Point]) -> dict[str, Any]:
    clips = [
        {
            "name": clip.name,
            "path": str(clip.path),
            "sha256": clip.digest,
            "frames": clip.frames,
            "seconds": clip.seconds,
        }
        | {"width": geometry.width, "height": geometry.height, "pix_fmt": format_name(geometry)}
        for clip in results.clips
        for geometry in [clip.video.geometry]
    ]
    return {
        "provenance": results.provenance,
        "clips": clips,
        "codecs": {series.name: series.description for series in results.series if series.description},
        "problems": [asdict(problem) for problem in results.problems],
        "notes": results.notes,
        "bd_rates": list(_bd_rates(results)),
        "points": [_record(p) | {"bits": p.measurement.bits, "per_frame": p.measurement.frames} for p in points],
        "training": [asdict(log) for log in results.logs],
    }


def _bd_rates(results: Results) -> Iterator[dict[str, Any]]:
    for structure in get_args(Structure):
        rows, anchors = results.comparisons(structure)
        for series, anchor, metric, clip in product(rows, anchors, METRICS, results.clips):
            if series != anchor:
                value = results.bd_rate(clip, series, anchor, metric)
                names = {"clip": clip.name, "codec": series.name, "anchor": anchor.name, "metric": metric}
                yield names | {"reason" if isinstance(value, str) else "percent": value}
