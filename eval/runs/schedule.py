"""Runs tasks that aren't in the cache, survives those that fail, and estimates the time left."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from lfpcodec.errors import LfpError, WorkerError
from lfpcodec.eval.benchmarks.isolation import in_fresh_process
from lfpcodec.eval.measurement import Measurement
from lfpcodec.eval.results import Series
from lfpcodec.eval.runs.cache import Cache, codec_digest, key_of, measuring_digest
from lfpcodec.eval.runs.plan import Task
from lfpcodec.inference.device import Device, check_device
from lfpcodec.parallel import Notify, check_count, open_workers, usual_count

Outcome = Measurement | str
"""A measurement, or what went wrong."""


@dataclass(frozen=True)
class Progress:
    task: Task
    outcome: Outcome
    done: int
    total: int
    seconds_left: float


@dataclass(frozen=True)
class Resources:
    """`threads` is for each job. `notify` must be picklable."""

    jobs: int | None = None
    cluster: str | None = None
    threads: int | None = None
    notify: Notify | None = None
    device: Device = "cpu"

    def __post_init__(self) -> None:
        check_device(self.device)
        check_count("jobs", self.jobs)
        check_count("threads", self.threads)


def run_tasks(
    tasks: Sequence[Task], cache: Cache, resources: Resources, on_progress: Callable[[Progress], object]
) -> dict[str, Outcome]:
    """Gives each key's outcome. Long tasks go first, and costs are measured last, one at a time."""
    stored = {task.key: cache.get(task.key) for task in tasks}
    outcomes: dict[str, Outcome] = {key: Measurement(**value) for key, value in stored.items() if value}
    missing = {task.key: task for task in tasks if task.key not in outcomes}
    pending = sorted(missing.values(), key=lambda task: (task.series.row == "cost", -task.work))
    clock = _Clock(pending)
    for done, (task, (outcome, seconds)) in enumerate(
        zip(pending, _attempts(pending, cache, resources), strict=True), 1
    ):
        outcomes[task.key] = outcome
        if isinstance(outcome, Measurement) and (resources.cluster or task.series.row == "cost"):
            cache.put(task.key, asdict(outcome))
        on_progress(Progress(task, outcome, done, len(pending), clock.seconds_left(task, seconds)))
    return outcomes


def _attempts(tasks: Sequence[Task], cache: Cache, resources: Resources) -> Iterator[tuple[Outcome, float]]:
    shared = [task for task in tasks if task.series.row != "cost"]
    jobs = resources.jobs if resources.jobs is not None else 1 if resources.cluster else min(usual_count(), len(shared))
    suspect = False
    while shared:
        with open_workers(jobs, resources.cluster, resources.notify) as workers:
            threads = resources.threads or workers.threads or usual_count()
            attempt = partial(_attempt, _code(), None if resources.cluster else cache, threads)
            try:
                # After a worker's death, the next task runs alone, to learn whether it was the cause.
                for result in workers.map(attempt, shared[: 1 if suspect else None]):
                    del shared[0]
                    yield result
                suspect = False
            except WorkerError as error:
                if suspect:
                    del shared[0]
                    yield str(error), 0
                suspect = not suspect
    for task in tasks:
        if task.series.row == "cost":
            alone = partial(_attempt, _code(), None, resources.threads or usual_count(), task)
            try:
                yield in_fresh_process(alone, resources.notify)
            except WorkerError as error:
                yield str(error), 0


def _code() -> str:
    return key_of(codec_digest(), measuring_digest())


def _attempt(code: str, cache: Cache | None, threads: int, task: Task) -> tuple[Outcome, float]:
    """A local worker stores its own result, which would otherwise wait its turn and be lost to an interruption."""
    if code != _code():
        return "lfpcodec's code or models differ on a worker, or changed during the run", 0
    if cache and (stored := cache.get(task.key)):
        return Measurement(**stored), 0
    started = time.perf_counter()
    try:
        measurement = task.measure(threads)
    except Exception as error:
        return str(error) if isinstance(error, LfpError) else f"{type(error).__name__}: {error}", 0
    if cache:
        cache.put(task.key, asdict(measurement))
    return measurement, time.perf_counter() - started


class _Clock:
    """Scales the guessed work of each series by how long its finished tasks took."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._left: Counter[Series] = Counter()
        self._done: Counter[Series] = Counter()
        self._seconds: Counter[Series] = Counter()
        for task in tasks:
            self._left.update({task.series: task.work})
        self._started = time.perf_counter()

    def seconds_left(self, finished: Task, seconds: float) -> float:
        self._left.subtract({finished.series: finished.work})
        if seconds:
            self._done.update({finished.series: finished.work})
            self._seconds.update({finished.series: seconds})
        if not self._done:
            return 0
        usual = self._seconds.total() / self._done.total()
        paces = {series: self._seconds[series] / work for series, work in self._done.items()}
        busy = sum(work * paces.get(series, usual) for series, work in self._left.items())
        return max(busy * (time.perf_counter() - self._started) / self._seconds.total(), 0)
