"""Turns settings into the series of a report, and the tasks that measure them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import av

from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import SettingsError
from lfpcodec.eval.anchors.codecs import ANCHORS, measure_anchor
from lfpcodec.eval.benchmarks.costs import measure_cost
from lfpcodec.eval.clips import Clip
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.names import distinct_names, visible
from lfpcodec.eval.provenance import hardware
from lfpcodec.eval.results import Series
from lfpcodec.eval.runs.cache import codec_digest, key_of, measuring_digest, predictor_digest
from lfpcodec.eval.runs.points import measure_prediction, measure_stream
from lfpcodec.eval.settings import EvalSettings, check_choices
from lfpcodec.inference.device import Device
from lfpcodec.predictors.network import FRAME_NETWORK
from lfpcodec.predictors.registry import load_predictor, model_files

_TITLES = {"low-delay": "low delay", "predictor-only": "predictor only", "b-frames": "B-frames"}

# Rough work for a pixel, in microseconds. It orders the tasks, and seeds the estimate of the time left.
_CODING_WORK, _ANCHOR_WORK, _LIGHT_WORK, _MULTIPLY_ADD_WORK = 2.0, 6.0, 0.3, 1.5e-5


@dataclass(frozen=True)
class Task:
    """`measure` takes a number of threads. `work` is a guess at its duration."""

    clip: Clip
    series: Series
    setting: float | None
    key: str
    measure: Callable[[int], Measurement]
    work: float


class Plan:
    """Making one checks the settings and loads the predictors, so that a mistake shows before any work is done."""

    def __init__(self, settings: EvalSettings, device: Device = "cpu") -> None:
        self._device: Device = device
        self._settings, pairs = settings, settings.chosen_rows()
        self.predictors = {given: load_predictor(given) for given, _ in pairs}
        self._digests = {given: predictor_digest(predictor) for given, predictor in self.predictors.items()}
        self.names = self._name_predictors()
        for given, row in pairs:
            if f"{given}:{row}" in (settings.rows or ()) and not self._can_run(given, row):
                raise SettingsError(f"{given} only looks back, so it can't code B-frames")
        self._ours = {self._series(given, row): given for given, row in pairs if self._can_run(given, row)}
        self._anchors = [self._anchor_series(name) for name in dict.fromkeys(self._chosen_anchors())]

    @property
    def series(self) -> list[Series]:
        return [*self._ours, *self._anchors]

    def tasks(self, clips: Sequence[Clip], threads: int) -> Iterator[Task]:
        """`threads` is the number with which costs are measured, on the first clip."""
        for series, given in self._ours.items():
            for clip in clips[:1] if series.row == "cost" else clips:
                yield from self._our_tasks(clip, series, given, threads)
        keyint = self._settings.encoder.key_interval
        for series in self._anchors:
            anchor = ANCHORS[series.name]
            work = _LIGHT_WORK if anchor.encoder == "ffv1" else _ANCHOR_WORK
            for clip in clips:
                for setting in self._anchor_settings(series.name):
                    libraries = av.__version__, av.library_versions
                    key = key_of(measuring_digest(), clip.digest, series.name, setting, keyint, libraries)
                    measure = partial(_on_one_thread, partial(measure_anchor, anchor, clip, setting, keyint))
                    yield Task(
                        clip, series, None if series.row == "lossless" else setting, key, measure, work * clip.pixels
                    )

    def _our_tasks(self, clip: Clip, series: Series, given: str, threads: int) -> Iterator[Task]:
        identity = measuring_digest(), codec_digest(), self._digests[given], clip.digest
        model = self.predictors[given].model
        network = model.networks.get(FRAME_NETWORK) if model else None
        predicting = (_LIGHT_WORK + (network.multiply_adds * _MULTIPLY_ADD_WORK if network else 0)) * clip.pixels
        path = str(Path(given).absolute()) if model_files(given) else given
        if series.row == "cost":
            key = key_of(identity, "cost", threads, self._device, hardware())
            measure = partial(measure_cost, clip, path, device=self._device)
            yield Task(clip, series, None, key, measure, predicting / clip.frames)
        elif series.row == "prediction":
            measure = partial(measure_prediction, clip, path, device=self._device)
            yield Task(clip, series, None, key_of(identity), measure, predicting)
        else:
            for setting, encoder in self._encoder_settings(given, series.row).items():
                key = key_of(identity, replace(encoder, predictor=""))
                measure = partial(measure_stream, clip, replace(encoder, predictor=path), device=self._device)
                yield Task(clip, series, setting, key, measure, _CODING_WORK * clip.pixels + 2 * predicting)

    def _encoder_settings(self, given: str, row: str) -> dict[float | None, EncoderSettings]:
        """Streams are thrown away, so a predictor needn't be portable."""
        settings, inexact = self._settings, not self.predictors[given].portable
        if row == "lossless":
            exact = not settings.encoder.max_error
            return {None: replace(settings.encoder, lossless=exact, allow_non_portable=inexact)}
        low_delay, alone = row != "b-frames", row == "predictor-only"
        return {
            setting: replace(encoder, low_delay=low_delay, predictor_only=alone, allow_non_portable=inexact)
            for setting, encoder in settings.rate_settings().items()
        }

    def _can_run(self, given: str, row: str) -> bool:
        return row != "b-frames" or self.predictors[given].two_sided

    def _name_predictors(self) -> dict[str, str]:
        files = [given for given in self.predictors if model_files(given)]
        names = {given: given for given in self.predictors}
        names |= zip(files, distinct_names(map(Path, files)), strict=True)
        uses = Counter(names.values())
        return {given: visible(name if uses[name] == 1 else given) for given, name in names.items()}

    def _series(self, given: str, row: str) -> Series:
        name = self.names[given]
        if row in ("prediction", "cost"):
            return Series(name, row, name)
        points = self._encoder_settings(given, row)
        first = next(iter(points.values()))
        flags = {"--lossless": first.lossless, f"--max-error {first.max_error}": first.max_error}
        flags |= {"--low-delay": first.low_delay, "--predictor-only": first.predictor_only}
        flags |= {"--no-embed": not first.embed, "--allow-non-portable": first.allow_non_portable}
        words = [f"lfpcodec encode --predictor {given} --preset {first.preset} --keyint {first.key_interval}"]
        words += [flag for flag, used in flags.items() if used]
        if row != "lossless":
            words.append(f"--{'bitrate' if first.bitrate else 'qp'} Q, for Q in {_listed(points)}")
        title = _TITLES.get(row) or ("lossless" if first.lossless else f"max error {first.max_error}")
        return Series(f"{name}, {title}", row, name, visible(" ".join(words)))

    def _chosen_anchors(self) -> Sequence[str]:
        if self._settings.anchors is not None:
            check_choices("anchor", self._settings.anchors, ANCHORS)
            return self._settings.anchors
        rows = {series.row.replace("predictor-only", "low-delay") for series in self._ours}
        coding = rows - {"prediction", "cost"}
        return [name for name, anchor in ANCHORS.items() if anchor.structure in rows or (name == "ffv1" and coding)]

    def _anchor_settings(self, name: str) -> Sequence[int]:
        return ANCHORS[name].settings or sorted(set(self._settings.qps))

    def _anchor_series(self, name: str) -> Series:
        anchor = ANCHORS[name]
        values = "" if anchor.structure == "lossless" else f", for Q in {_listed(self._anchor_settings(name))}"
        values += ", plus 12 at 10 bits" * (name == "x264-ld")
        return Series(
            name, anchor.structure, None, f"ffmpeg {anchor.command(self._settings.encoder.key_interval, 1)}{values}"
        )


def _on_one_thread(measure: Callable[[int], Measurement], _: int) -> Measurement:
    """The anchors' bytes depend on their number of threads."""
    return measure(1)


def _listed(values: Iterable[float | None]) -> str:
    return ", ".join(f"{value:g}" for value in values)
