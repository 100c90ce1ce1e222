"""Goes through a tree, several videos at a time."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from lfpcodec.bitstream.limits import MAX_PIXELS
from lfpcodec.decoder.models import ModelPaths, list_models
from lfpcodec.encoder.settings import EncoderSettings
from lfpcodec.errors import InputError, OutputError, SettingsError, WorkerError, check_kind, switch, whole_number
from lfpcodec.files import os_errors_as, writing
from lfpcodec.parallel import Notify, Workers, check_count, open_workers
from lfpcodec.predictors.registry import load_predictor, model_files
from lfpcodec.trees.manifest import MANIFEST, Entry, Manifest, Outcome, read_manifest
from lfpcodec.trees.sources import find_sources, find_streams
from lfpcodec.trees.streams import Job, Task
from lfpcodec.video.format import parse_rate

Folder = str | os.PathLike[str]
OnEntry = Callable[[Entry], object]
_Opener = Callable[[], AbstractContextManager[Workers]]

_MOST_AT_ONCE = 32
"""Videos. This process reads them all, so more would only wait."""


@dataclass(frozen=True)
class TreeReport:
    entries: tuple[Entry, ...]
    manifest: Path

    @property
    def failed(self) -> bool:
        return any(entry.failed for entry in self.entries)

    @property
    def complete(self) -> bool:
        """Whether every source has a stream that lacks nothing, and every stream a source."""
        return all(entry.complete for entry in self.entries)


def encode_tree(
    tree: Folder,
    mirror: Folder,
    settings: EncoderSettings | None = None,
    *,
    manifest: Folder | None = None,
    size: tuple[int, int] | None = None,
    pix_fmt: str | None = None,
    fps: Fraction | float | str | None = None,
    salvage: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    on_entry: OnEntry | None = None,
    notify: Notify | None = None,
) -> TreeReport:
    """Encodes and verifies each video in `tree` that `mirror` lacks, losslessly unless `settings` give a quality.

    A video's failure is no error, but an entry of the report and the manifest. `overwrite` replaces streams that
    aren't of today's source and settings. `size` and `pix_fmt` describe raw files, and `fps` those and images.
    `jobs`, `cluster` and `notify` are as for `open_workers`, which is called again if a worker dies.
    """
    check_kind("tree", tree, str | os.PathLike, "a path")
    check_kind("settings", settings, EncoderSettings | None, "an EncoderSettings")
    settings = settings or EncoderSettings()
    if settings.qp is None and settings.bitrate is None and not settings.max_error:
        settings = replace(settings, lossless=True, max_error=None)
    load_predictor(settings.predictor_name)
    models = list_models([*model_files(settings.predictor_name), *settings.find_tools().values()])
    job = Job(_path(mirror), settings, models, MAX_PIXELS, threads, size=size, pix_fmt=pix_fmt, fps=parse_rate(fps))
    job = replace(job, overwrite=switch("overwrite", overwrite), salvage=switch("salvage", salvage))
    return _run(tree, job, manifest, partial(open_workers, jobs, cluster, notify), on_entry)


def verify_tree(
    tree: Folder | None,
    mirror: Folder,
    *,
    manifest: Folder | None = None,
    models: ModelPaths = (),
    max_pixels: int = MAX_PIXELS,
    threads: int | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    on_entry: OnEntry | None = None,
    notify: Notify | None = None,
) -> TreeReport:
    """Decodes each stream in `mirror`, and compares it with the manifest, and with its source unless `tree` is None."""
    job = Job(_path(mirror), None, list_models(models), whole_number("max_pixels", max_pixels, 1), threads)
    return _run(tree, job, manifest, partial(open_workers, jobs, cluster, notify), on_entry)


def _path(given: Folder) -> Path:
    check_kind("a folder or a manifest", given, str | os.PathLike, "a path")
    if not os.fspath(given):
        raise SettingsError("a folder's or a manifest's name is empty")
    return Path(given)


def _run(tree: Folder | None, job: Job, named: Folder | None, opener: _Opener, on_entry: OnEntry | None) -> TreeReport:
    check_kind("on_entry", on_entry, Callable | None, "a function")
    check_count("threads", job.threads)
    root, usual = None if tree is None else _path(tree), job.mirror / MANIFEST
    path = usual if named is None else _path(named)
    _check_folders(root, job)
    rows = (entry for file in dict.fromkeys((usual, path)) for entry in read_manifest(file) if entry.stream_sha256)
    recorded = list({entry.stream: entry for entry in sorted(rows, key=lambda entry: entry.verified)}.values())
    tasks, entries = _plan(root, job, path, recorded), []
    with ExitStack() as stack:
        first = stack.enter_context(ExitStack())
        workers = first.enter_context(opener())
        with writing(job.mirror):
            job.mirror.mkdir(parents=True, exist_ok=True)
        manifest = Manifest(path, recorded)
        try:
            stack.enter_context(manifest.keeping())
        except OutputError as error:
            error.add_note("--manifest FILE (manifest= in Python) writes it elsewhere")
            raise
        for task in stack.enter_context(closing(_finished(deque(tasks), workers, first, opener))):  # type: ignore[type-var]
            if root is None and task.entry.outcome == Outcome.NO_SOURCE:
                task.entry = replace(task.entry, outcome=Outcome.VERIFIED)
            manifest.add(task.entry)
            try:
                task.install()
            except OutputError as error:
                task.fail(str(error))
                manifest.add(task.entry)
            entries.append(task.entry)
            if on_entry:
                on_entry(task.entry)
    return TreeReport(tuple(sorted(entries, key=lambda entry: entry.source or entry.stream)), path)


def _check_folders(tree: Path | None, job: Job) -> None:
    for folder in filter(None, (tree, None if job.settings else job.mirror)):
        with os_errors_as(InputError, f"read the folder {folder}"):
            os.scandir(folder).close()
    if tree and Path(os.path.realpath(tree)).is_relative_to(os.path.realpath(job.mirror)):
        raise OutputError(f"{job.mirror} holds the sources, so give the mirror a folder of its own")


def _plan(tree: Path | None, job: Job, manifest: Path, recorded: list[Entry]) -> list[Task]:
    """A task for each source, and for each other stream that the mirror or the manifest has."""
    known = {entry.stream: entry for entry in recorded}
    sources = find_sources(tree, job.mirror, manifest) if tree else []
    present = find_streams(job.mirror) if job.mirror.is_dir() else []
    orphans = sorted({*present, *known} - {source.stream for source in sources})
    if not (sources or orphans):
        raise InputError(f"{tree} is empty" if tree else f"{job.mirror} holds no streams")
    tasks = [Task(job, each, known.get(each.stream) or Entry(each.name, each.stream)) for each in sources]
    return tasks + [Task(job, None, known.get(name) or Entry(stream=name)) for name in orphans]


def _finished(waiting: deque[Task], workers: Workers, held: ExitStack, opener: _Opener) -> Iterator[Task]:
    """A worker's death fails all the tasks in hand. Each then has a second try alone, so that one can't fail others."""
    struck: deque[Task] = deque()
    while waiting or struck:
        if not workers.remote:
            waiting[0].run(workers, lambda _: None)
            yield waiting.popleft()
            continue
        if not struck:
            yield from _together(waiting, workers, struck)
            if not struck:
                return
        else:
            task = struck.popleft()
            try:
                task.run(workers, lambda _: None)
            except WorkerError as error:
                task.fail(str(error))
                yield task
            else:
                yield task
                continue
        held.close()
        workers = held.enter_context(opener())


def _together(waiting: deque[Task], workers: Workers, struck: deque[Task]) -> Iterator[Task]:
    """Threads feed the workers, as a short video alone can't keep them busy. None starts once a worker has died."""
    running: dict[Future[None], Task] = {}
    stopped = threading.Event()

    def go_on(_: object) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt

    threads = ThreadPoolExecutor(_MOST_AT_ONCE)
    try:
        while running or (waiting and not struck):
            while waiting and not struck and len(running) < min(workers.count, _MOST_AT_ONCE):
                task = waiting.popleft()
                running[threads.submit(task.run, workers, go_on)] = task
            for future in wait(running, 1, FIRST_COMPLETED).done:  # workers may join a cluster meanwhile
                struck.append(running.pop(future))
                with suppress(WorkerError):
                    future.result()
                    yield struck.pop()
    finally:
        stopped.set()
        threads.shutdown(wait=False)
