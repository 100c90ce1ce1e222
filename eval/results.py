"""All that an evaluation found."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.metrics.bd_rate import IncomparableError, bd_rate
from lfpcodec.eval.training_logs import TrainingLog

Structure = Literal["low-delay", "b-frames"]
METRICS = ("psnr", "psnr_y")


@dataclass(frozen=True)
class Series:
    """One row of the report: a configuration of lfpcodec, a predictor alone, or another codec."""

    name: str
    row: str
    """One of `settings.ROWS`, or `lossy` for an imported codec that doesn't say whether it is low delay."""
    predictor: str | None = None
    """None for other codecs."""
    description: str = field(default="", compare=False)
    """Its exact settings."""

    @property
    def label(self) -> str:
        """Its name where rows of every kind are listed together."""
        return f"{self.name}, {self.row}" if self.row in ("prediction", "cost") else self.name

    def has(self, structure: Structure) -> bool:
        """Whether it is to be compared with lossy codecs of that frame order."""
        return self.row in (structure, "lossy") or (self.row, structure) == ("predictor-only", "low-delay")


@dataclass(frozen=True)
class Point:
    """`setting` is the QP, CRF or bitrate, and `key` names the point in the cache unless it was imported."""

    clip: Clip
    series: Series
    setting: float | None
    measurement: Measurement
    key: str | None = None

    @property
    def figures(self) -> dict[str, float]:
        """The measurement's, and the rate in each unit."""
        figures = self.measurement.figures
        if "bytes" not in figures:
            return figures
        bits = 8 * figures["bytes"]
        rates = {"kbit_per_second": bits / 1000 / self.clip.seconds, "bits_per_pixel": bits / self.clip.pixels}
        return figures | rates


@dataclass(frozen=True)
class Problem:
    """Why a clip, or one series on it, has no figures. It is no failure that an anchor can't take a clip's format."""

    clip: str
    series: str | None
    reason: str
    failure: bool = True


@dataclass
class Results:
    clips: list[Clip]
    series: list[Series]
    featured: float
    """The QP or bitrate that is shown in detail."""
    unit: str
    """What lfpcodec's settings are: QP or kbit/s."""
    points: list[Point] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    logs: list[TrainingLog] = field(default_factory=list)
    provenance: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _curves(self) -> dict[tuple[str, Series], list[Point]]:
        curves: dict[tuple[str, Series], list[Point]] = {}
        for point in sorted(self.points, key=lambda point: (point.setting or 0, -point.figures.get("bytes", 0))):
            curves.setdefault((point.clip.name, point.series), []).append(point)
        return curves

    def curve(self, clip: Clip, series: Series) -> list[Point]:
        """A series' points on a clip, by setting. Add no points after the first call."""
        return self._curves.get((clip.name, series), [])

    def shown(self, clip: Clip, series: Series) -> Point | None:
        """The point of lfpcodec's at the featured setting, or the only one of a row that has no settings."""
        return next((point for point in self.curve(clip, series) if point.setting in (self.featured, None)), None)

    def ours(self, *rows: str) -> list[Series]:
        return [series for series in self.series if series.predictor and series.row in rows]

    def comparisons(self, structure: Structure) -> tuple[list[Series], list[Series]]:
        """lfpcodec's rows of a frame order, and their anchors: other codecs, and each kind of row's first."""
        rows = [series for series in self.series if series.predictor and series.has(structure)]
        others = [series for series in self.series if not series.predictor and series.has(structure)]
        kinds = (self.ours(row) for row in dict.fromkeys(series.row for series in rows))
        return rows, others + [kind[0] for kind in kinds if len(kind) > 1]

    def bd_rate(self, clip: Clip, series: Series, anchor: Series, metric: str) -> float | str:
        """A percentage, or the reason why there is none."""
        curves = []
        for each in (anchor, series):
            points = [point.figures for point in self.curve(clip, each)]
            if not points:
                reasons = (p.reason for p in self.problems if (p.clip, p.series) == (clip.name, each.name))
                return next(reasons, f"{each.name} has no points for this clip")
            if any(metric not in figures for figures in points):
                return f"the imported points of {each.name} lack the column {metric}"
            curves.append([(figures["bytes"], figures[metric]) for figures in points])
        try:
            return bd_rate(*curves)
        except IncomparableError as error:
            return str(error)
