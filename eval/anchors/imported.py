"""Other codecs' points, from CSV files as spreadsheets and scripts save them."""

import csv
import io
import json
import math
import re
import unicodedata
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
_SPACED = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
"""Thousands separators that can't be decimal marks."""
_BOTH_MARKS = re.compile(r"([1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)")
_UNITS = {"bytes": "bytes?|b", "kbit_per_second": "kbps|kbit/s|kb/s", "bits_per_pixel": "bpp"}
_UNITS |= dict.fromkeys(QUALITIES[:-1], "db")
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARIES = {"total", "totals", "sum", "average", "mean", "overall"}


def import_points(path: Path, clips: Sequence[Clip]) -> tuple[list[Point], list[str]]:
    """Returns the points that belong to these clips, and a note on any that are left out."""
    points, strangers, notes = [], set(), []
    for line, record in _records(path):
        try:
            name = _key(record["clip"])
            matches = [clip for clip in clips if name == _key(clip.name)]
            matches = matches or [clip for clip in clips if name in (_key(clip.path.name), _key(clip.path.stem))]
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
        line: {name: re.sub(r"^'(?=[-=+@])", "", _plain(cell)) for name, cell in zip(columns, cells, strict=False)}
        for line, cells in lines.items()
    }
    # Only a rate can reach a thousand, so only there may the comma in 1,500 be something else.
    texts = ((name, record.get(name, "")) for record in records.values() for name in (*RATES, *QUALITIES))
    comma = any("," in text and (name in QUALITIES or not _THOUSANDS.match(text)) for name, text in texts)
    for line, record in records.items():
        if _is_remark(record):
            continue
        if any(_plain(cell) for cell in lines[line][len(columns) :]):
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
                return columns, {line: cells for line, cells in numbered if any(map(_plain, cells))}
    return [], {}


def _is_remark(record: dict[str, str]) -> bool:
    """Whether a row is a line of units, a footnote or a total, and so no point."""
    if record.get("clip") and record.get("codec"):
        return False
    has_figures = any(re.search(r"\d", record.get(name, "")) for name in (*RATES, *QUALITIES))
    return not has_figures or any(_word(cell) in _SUMMARIES for cell in record.values())


def _plain(text: str) -> str:
    """A cell as it looks: with ordinary single spaces, and without terminal colours or invisible characters."""
    text = unicodedata.normalize("NFC", text)
    return " ".join(re.sub(r"\x1b\[[0-9;]*m|[\0\xad\u200b\u200e\u200f\u2060\ufeff]", "", text).split())


def _key(text: str) -> str:
    """Equal for texts that differ only in case or in how Unicode spells them."""
    return unicodedata.normalize("NFKC", _plain(text)).casefold()


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"\(db\)", "", _key(text))).strip("_")


def _number(record: dict[str, str], column: str) -> float | None:
    """A lone point or comma separates thousands only in a count of bytes, since elsewhere it may be a decimal mark."""
    text, mark = _SPACED.sub("", _key(record.get(column, ""))), record["decimal mark"]
    if text in _MISSING:
        return None
    text = re.sub(rf"(?<=\d) ?({_UNITS.get(column, '')})$", "", text)
    if both := _BOTH_MARKS.fullmatch(text):
        text = f"{both[1].replace(both[2], '')}{mark}{both[3]}"
    elif _THOUSANDS.fullmatch(text) and column == "bytes":
        return float(re.sub("[.,]", "", text))
    try:
        number = float(text.translate(str.maketrans(",.", ".,")) if mark == "," else text)
    except ValueError:
        number = math.nan
    if column.startswith("psnr") and number > MAX_PSNR:
        return MAX_PSNR
    if not math.isfinite(number) or (column != "setting" and number <= 0):
        raise ValueError(
            f"{column} must be a positive number like 1234{mark}5, with no thousands separators, not {record[column]!r}"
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
