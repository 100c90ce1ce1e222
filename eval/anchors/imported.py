"""Other codecs' points, from CSV files as spreadsheets and scripts save them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lfpcodec.errors import InputError
from lfpcodec.eval.anchors.codecs import ANCHORS
from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.metrics.psnr import MAX_PSNR, plane_weights
from lfpcodec.eval.metrics.quality import PLANES
from lfpcodec.eval.names import visible
from lfpcodec.eval.results import Point, Series
from lfpcodec.files import os_errors_as

RATES = ("bytes", "kbit_per_second", "bits_per_pixel")
QUALITIES = ("psnr", "psnr_y", "psnr_u", "psnr_v", "ssim")
_ALIASES = {"sequence": "clip", "qp": "setting", "crf": "setting", "bpp": "bits_per_pixel", "psnr_yuv": "psnr"}
_ALIASES |= dict.fromkeys(("kbps", "kbit_s"), "kbit_per_second") | {f"{p}_psnr": f"psnr_{p}" for p in PLANES}
_ROWS = {"low_delay": "low-delay", "predictor_only": "low-delay", "b_frames": "b-frames", "random_access": "b-frames"}
_ROWS |= {"lossless": "lossless", "lossy": "lossy"}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+(?!\d)")


def import_points(path: Path, clips: Sequence[Clip]) -> tuple[list[Point], list[str]]:
    """Returns the points that belong to these clips, and a note on any that are left out."""
    points, strangers, notes = [], set(), []
    for line, record in _records(path):
        try:
            name = record["clip"].casefold()
            matches = [clip for clip in clips if name == clip.name.casefold()]
            matches = matches or [
                clip for clip in clips if name in (clip.path.name.casefold(), clip.path.stem.casefold())
            ]
            if len(matches) > 1:
                raise ValueError(f"{record['clip']} could be {' or '.join(clip.name for clip in matches)}")
            if not matches:
                strangers.add(record["clip"])
            elif (frames := _number(record, "frames")) not in (None, matches[0].frames):
                notes.append(f"{path.name} has {frames:g} frames of {matches[0].name}, not {matches[0].frames}.")
            else:
                series = _series(record, path)
                figures = _figures(record, matches[0], series)
                points.append(Point(matches[0], series, _number(record, "setting"), Measurement(figures)))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if strangers:
        notes.append(f"{path.name} has other clips: {', '.join(sorted(strangers))}.")
    return points, [visible(f"{note} Those points are left out.") for note in dict.fromkeys(notes)]


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with os_errors_as(InputError, f"read {path}"):
        data = path.read_bytes()
    try:
        columns, lines = _table(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise InputError(f"{path} isn't Unicode text, so save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}") from None
    if not lines:
        raise InputError(
            f"{path} must be a CSV file with rows under the columns clip, codec, and one of {', '.join(RATES)}"
        )
    records = {
        line: {name: re.sub(r"^'(?=[-=+@])", "", cell.strip()) for name, cell in zip(columns, cells, strict=False)}
        for line, cells in lines.items()
    }
    # Only a rate can reach a thousand, so only there may the comma in 1,500 be something else.
    texts = ((name, record.get(name, "")) for record in records.values() for name in (*RATES, *QUALITIES))
    comma = any("," in text and (name in QUALITIES or not _THOUSANDS.match(text)) for name, text in texts)
    for line, record in records.items():
        if any(cell.strip() for cell in lines[line][len(columns) :]):
            raise InputError(f"{path}, line {line} has more cells than there are columns")
        if not (record.get("clip") and record.get("codec")):
            raise InputError(f"{path}, line {line} lacks its clip or codec")
        yield line, record | {"decimal mark": "," if comma else "."}


def _table(text: str) -> tuple[list[str], dict[int, list[str]]]:
    """The columns of the first row that has those needed, and the cells of the later rows by their line numbers."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for header in reader:
            columns = [_ALIASES.get(word, word) for word in map(_word, header)]
            if {"clip", "codec"} <= {*columns} and {*RATES} & {*columns}:
                numbered = ((reader.line_num, cells) for cells in reader)
                return columns, {line: cells for line, cells in numbered if any(cell.strip() for cell in cells)}
    return [], {}


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"\(db\)", "", text.lower())).strip("_")


def _number(record: dict[str, str], column: str) -> float | None:
    """Only a count of bytes may have thousands separators, since elsewhere they look like decimal marks."""
    text, mark = record.get(column, ""), record["decimal mark"]
    if not text:
        return None
    if _THOUSANDS.fullmatch(text) and column == "bytes":
        return float(re.sub("[.,]", "", text))
    try:
        number = float(text.translate(str.maketrans(",.", ".,")) if mark == "," else text)
    except ValueError:
        number = math.nan
    if column.startswith("psnr") and number > MAX_PSNR:
        return MAX_PSNR
    if not math.isfinite(number) or (column != "setting" and number <= 0):
        raise ValueError(
            f"{column} must be a positive number like 1234{mark}5, with no thousands separators, not {text!r}"
        )
    return number


def _series(record: dict[str, str], path: Path) -> Series:
    name, stated = visible(record["codec"]), _word(record.get("mode", ""))
    if stated and stated not in _ROWS:
        raise ValueError(f"mode must be low-delay, b-frames or lossless, not {record['mode']!r}")
    row = _ROWS[stated] if stated else ANCHORS[name].structure if name in ANCHORS else "lossy"
    return Series(name, row, None, visible(f"imported from {path.name}"))


def _figures(record: dict[str, str], clip: Clip, series: Series) -> dict[str, float]:
    in_bytes = zip(RATES, (1, 1000 * clip.seconds / 8, clip.pixels / 8), strict=True)
    size = next((rate * factor for column, factor in in_bytes if (rate := _number(record, column))), None)
    if size is None:
        raise ValueError(f"it needs one of {', '.join(RATES)}")
    figures = {column: value for column in QUALITIES if (value := _number(record, column))}
    weights = {f"psnr_{name}": w for name, w in zip(PLANES, plane_weights(clip.video.geometry), strict=False) if w}
    if len(weights) == 1 and (luma := figures.get("psnr_y") or figures.get("psnr")):
        figures |= {"psnr": luma, "psnr_y": luma}
    elif weights.keys() <= figures.keys():
        figures["psnr"] = sum(figures[column] * weight for column, weight in weights.items()) / sum(weights.values())
    if series.row != "lossless" and not {"psnr", "psnr_y"} & figures.keys():
        raise ValueError("it needs psnr_y or psnr, unless its mode is lossless")
    return {"bytes": size} | figures
