"""How each series is drawn. A predictor keeps its colour throughout, and other codecs are grey."""

from typing import Any

from lfpcodec.eval.report.plots import COLOURS, MARKERS
from lfpcodec.eval.results import Results, Series

_GREYS = ("#8c8c8c", "#111111")


def style_of(results: Results, series: Series, *, marked: bool = False) -> dict[str, Any]:
    """`marked` is for rate-distortion curves, which have few points and never mix frame orders."""
    if series.predictor is None:
        number = [each for each in results.series if not each.predictor and each.row != "lossless"].index(series)
        marker = MARKERS[1 + number % (len(MARKERS) - 1)]
        return {
            "color": _GREYS[number % 2],
            "linestyle": "--",
            "marker": marker,
            "markerfacecolor": "white",
            "markersize": 4.5,
        }
    number = list(dict.fromkeys(each.predictor for each in results.series)).index(series.predictor)
    style = {"color": COLOURS[number % len(COLOURS)], "linestyle": ":" if series.row == "predictor-only" else "-"}
    if marked:
        return style | {"marker": "o"}
    return style | {"marker": "x", "linestyle": ""} if series.row == "b-frames" else style  # a line would zigzag
