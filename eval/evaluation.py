"""A whole evaluation: from clips and settings to results and a report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import av

from lfpcodec.errors import InputError, LfpError
from lfpcodec.eval.anchors.codecs import ANCHORS
from lfpcodec.eval.anchors.imported import import_points
from lfpcodec.eval.clips import Found, InputOptions, find_clips
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.metrics.psnr import MAX_PSNR
from lfpcodec.eval.names import visible
from lfpcodec.eval.provenance import hardware, versions
from lfpcodec.eval.report.folder import ReportFolder
from lfpcodec.eval.results import Point, Problem, Results
from lfpcodec.eval.runs.cache import Cache, codec_digest, default_cache
from lfpcodec.eval.runs.plan import Plan, Task
from lfpcodec.eval.runs.points import first_scored_frame
from lfpcodec.eval.runs.schedule import Progress, Resources, run_tasks
from lfpcodec.eval.settings import EvalSettings
from lfpcodec.eval.training_logs import SUFFIX, read_logs
from lfpcodec.files import PathOrFile, private_folder
from lfpcodec.inference.store import shipped_model
from lfpcodec.parallel import thread_count
from lfpcodec.predictors.registry import model_files

_FILES_NAMED = 5


def evaluate(
    sources: Sequence[PathOrFile],
    out: Path,
    settings: EvalSettings | None = None,
    *,
    inputs: InputOptions | None = None,
    resources: Resources | None = None,
    cache: Path | None = None,
    pdf: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> Results:
    """Measures clips, or folders of them, and writes a report into `out`. What failed is in the results' `problems`.

    An earlier report in `out` is replaced without `overwrite` only if the new one holds all of its points.
    """
    settings, resources = settings or EvalSettings(), resources or Resources()
    folder = ReportFolder(out, "results.json", ("results.csv", "frames.csv"), settings.imports)
    plan = Plan(settings, resources.device)
    with private_folder() as spool:
        results = _begin(find_clips(sources, inputs or InputOptions(), spool, out), plan, settings)
        tasks = _needed(list(plan.tasks(results.clips, thread_count(resources.threads))), results)
        folder.check({task.key for task in tasks}, overwrite)
        outcomes = run_tasks(tasks, Cache(cache or default_cache()), resources, on_progress)
    for task in tasks:
        if isinstance(outcome := outcomes[task.key], Measurement):
            results.points.append(Point(task.clip, task.series, task.setting, outcome, task.key))
        elif (problem := Problem(task.clip.name, task.series.label, visible(outcome))) not in results.problems:
            results.problems.append(problem)
    if not any(point.key for point in results.points):
        raise LfpError(f"nothing could be measured: {results.problems[-1].reason}")
    results.notes += _exact_predictions(results.points)
    results.provenance = _provenance(plan, settings, resources, command)

    from lfpcodec.eval.report.evaluation import write_evaluation  # imports matplotlib

    write_evaluation(results, folder, pdf)
    return results


def _begin(found: Found, plan: Plan, settings: EvalSettings) -> Results:
    """All that needs no coding."""
    if not found.clips:
        raise InputError(next(iter(found.unreadable.values()), "there are no clips to evaluate"))
    rates = list(settings.rate_settings())
    results = Results(found.clips, plan.series, rates[(len(rates) - 1) // 2], "kbit/s" if settings.bitrates else "QP")
    results.problems = [Problem(name, None, visible(reason)) for name, reason in found.unreadable.items()]
    if found.passed_over:
        names = ", ".join(path.name for path in found.passed_over[:_FILES_NAMED])
        more = ", and more" if found.passed_over[_FILES_NAMED:] else ""
        results.notes.append(visible(f"These files aren't named like videos, and are left out: {names}{more}."))
    for path in settings.imports:
        points, notes = import_points(path, found.clips)
        ours = {series.name for series in results.series if series.predictor}  # an earlier run's results have them
        for point in points:
            name = point.series.name + " (imported)" * (point.series.name in ours)
            results.points.append(replace(point, series=replace(point.series, name=name)))
        results.notes += notes
    beside = [Path(path.removesuffix(".lfpm") + SUFFIX) for given in plan.predictors for path in model_files(given)]
    results.logs = read_logs([*settings.logs, *(path for path in beside if path.is_file() and path.stat().st_size)])
    return results


def _needed(tasks: Sequence[Task], results: Results) -> list[Task]:
    """Leaves out anchors that were imported or can't take a clip, and settles the series that the imports add."""
    imported = {(point.clip.name, point.series) for point in results.points}
    needed = []
    for task in tasks:
        anchor = None if task.series.predictor else ANCHORS[task.series.name]
        if (task.clip.name, task.series) in imported:
            continue
        if not anchor or not (obstacle := anchor.obstacle(task.clip.video.geometry)):
            needed.append(task)
        elif (problem := Problem(task.clip.name, task.series.name, obstacle, False)) not in results.problems:
            results.problems.append(problem)
    run = {task.series for task in needed}
    for series in dict.fromkeys(point.series for point in results.points):
        if series not in results.series:
            if any(series.name == other.name for other in results.series):
                raise InputError(f"the imported codec {series.name!r} is listed with two modes, so rename one")
            results.series.append(series)
        elif series in run:
            results.notes.append(f"For some clips, the points of {series.name} are {series.description}.")
        else:
            results.series[results.series.index(series)] = series
    _refuse_repeats(results.points)
    return needed


def _exact_predictions(points: Sequence[Point]) -> list[str]:
    """A note, if some clips repeat frames."""
    names = {
        point.clip.name: None
        for point in points
        if point.series.row == "prediction"
        and MAX_PSNR in point.measurement.frames["prediction_psnr"][first_scored_frame(point.clip.frames) :]
    }
    cause = f"They score {MAX_PSNR:g} dB, which swamps the mean prediction PSNR"
    return (
        [f"Some frames are predicted exactly, as repeated ones are, in: {', '.join(names)}. {cause}."] if names else []
    )


def _refuse_repeats(imported: Sequence[Point]) -> None:
    """Two runs under one name would be drawn as one curve."""
    sizes: dict[object, float] = {}
    for point in imported:
        place, size = (point.clip.name, point.series, point.setting), point.figures["bytes"]
        if (point.setting is not None or point.series.row == "lossless") and sizes.setdefault(place, size) != size:
            raise InputError(f"{point.series.name} is imported twice for {point.clip.name} at the same setting")


def _provenance(plan: Plan, settings: EvalSettings, resources: Resources, command: str | None) -> dict[str, str]:
    software = versions("numpy", "numba", "onnxruntime", "constriction", "av") | {"FFmpeg": av.ffmpeg_version_info}
    gpu = "; networks ran on a GPU" if resources.device == "cuda" else ""
    facts = {"Command": visible(command)} if command else {}
    facts |= {
        "Date": date.today().isoformat(),
        "Hardware": hardware() + gpu + ("; points were coded on a cluster" if resources.cluster else ""),
        "Software": ", ".join(f"{name} {number}" for name, number in software.items()),
        "Hash of the codec's code": codec_digest(),
    }
    modes = [*settings.rate_settings().values(), settings.encoder]
    models = {name: shipped_model(name) for mode in modes for name in mode.models}
    models |= {plan.names[given]: predictor.model for given, predictor in plan.predictors.items() if predictor.model}
    return facts | {f"SHA-256 of the model {name}": model.digest for name, model in models.items()}
