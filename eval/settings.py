"""What an evaluation or a benchmark measures."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lfpcodec.encoder.settings import DEFAULT_PREDICTOR, DEFAULT_QP, EncoderSettings
from lfpcodec.errors import SettingsError

QPS = (22, 27, 32, 37)
PREDICTORS = ("previous", "crnn", "flow")
ROWS = ("prediction", "cost", "low-delay", "predictor-only", "b-frames", "lossless")


def check_choices(noun: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            raise SettingsError(f"there is no {noun} called {name!r}; choose from {', '.join(choices)}")


@dataclass(frozen=True)
class EvalSettings:
    """The fields are the options of `lfpcodec eval`."""

    predictors: tuple[str, ...] = PREDICTORS
    rows: tuple[str, ...] | None = None
    """Names from `ROWS`, each for all the predictors or, as in `crnn:low-delay`, for one. None follows `encoder`."""
    qps: tuple[int, ...] = QPS
    bitrates: tuple[float, ...] = ()
    """If there are any, lfpcodec aims for these instead of using `qps`."""
    anchors: tuple[str, ...] | None = None
    """None means those that suit the rows."""
    encoder: EncoderSettings = field(default_factory=lambda: EncoderSettings(embed=False))
    """What all rows share. Its lossless, max_error, low_delay and predictor_only also choose the default rows."""
    imports: tuple[Path, ...] = ()
    logs: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not self.qps:
            raise SettingsError("give at least one QP")
        if self.encoder.tools is not None:
            raise SettingsError("a report can use only the shipped tools")
        self.rate_settings()
        check_choices("row", [row.rpartition(":")[2] for row in self.rows or ()], ROWS)
        if not self.chosen_rows():
            raise SettingsError("give at least one predictor and one row")

    def rate_settings(self) -> dict[float, EncoderSettings]:
        """The settings of each lossy point, by its QP or bitrate."""
        lossy = replace(self.encoder, lossless=False, max_error=None)
        if self.bitrates:
            return {rate: replace(lossy, bitrate=rate) for rate in sorted(self.bitrates)}
        return {qp: replace(lossy, qp=qp) for qp in sorted(self.qps)}

    def chosen_rows(self) -> list[tuple[str, str]]:
        """(predictor, row) pairs. B-frames are the default configuration, so they include the default predictor."""
        pairs = []
        for row in self._default_rows() if self.rows is None else self.rows:
            named, _, kind = row.rpartition(":")
            default = [DEFAULT_PREDICTOR] if kind == "b-frames" else []
            pairs += [(predictor, kind) for predictor in ([named] if named else [*self.predictors, *default])]
        return sorted(dict.fromkeys(pairs), key=lambda pair: ROWS.index(pair[1]))

    def _default_rows(self) -> list[str]:
        encoder = self.encoder
        unwanted = {
            "low-delay": encoder.predictor_only,
            "b-frames": encoder.predictor_only or encoder.low_delay,
            "lossless": encoder.parameters.max_error is None,
        }
        return [row for row in ROWS if not unwanted.get(row)]


BENCH_MODES: dict[str, dict[str, Any]] = {
    "fast": {"preset": "fast"},
    "medium": {},
    "slow": {"preset": "slow"},
    "fast-low-delay": {"preset": "fast", "low_delay": True},
    "low-delay": {"low_delay": True},
    "slow-low-delay": {"preset": "slow", "low_delay": True},
    "fast-lossless": {"preset": "fast", "lossless": True},
    "lossless": {"lossless": True},
    "slow-lossless": {"preset": "slow", "lossless": True},
}
"""How each mode differs from the encoder's defaults."""


@dataclass(frozen=True)
class BenchSettings:
    """The fields are the options of `lfpcodec bench`."""

    modes: tuple[str, ...] = ("fast", "medium", "slow", "fast-low-delay", "low-delay", "fast-lossless", "lossless")
    anchors: tuple[str, ...] = ("x265",)
    predictors: tuple[str, ...] | None = None
    """Those to time alone. None means all that are installed."""
    encoder: EncoderSettings = field(
        default_factory=lambda: EncoderSettings(qp=DEFAULT_QP, embed=False, allow_non_portable=True)
    )

    def __post_init__(self) -> None:
        check_choices("mode", self.modes, BENCH_MODES)
