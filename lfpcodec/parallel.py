"""Spreads independent tasks over local processes or a Dask cluster, behind one interface."""

from __future__ import annotations

import atexit
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from typing import Any, Generic, TypeVar

from lfpcodec.errors import OutputError, SettingsError, WorkerError, check_kind, whole_number
from lfpcodec.files import os_errors_as, private_folder

Task = TypeVar("Task")
Result = TypeVar("Result")
Notify = Callable[[str], object]

MAX_COUNT = 256
"""The most jobs, or threads."""
CONNECT_SECONDS = 10
COMPILING = "Compiling for this machine. Later runs start at once."

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
"""Ctrl-C and the polite kills."""

_USUAL_AT_MOST = 8
_MOST_ON_WINDOWS = 61
"""A process pool there can wait for no more."""
_IN_FLIGHT_PER_WORKER = 2


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usual_count() -> int:
    """The default number of jobs, or of threads."""
    return min(available_cores(), _USUAL_AT_MOST)


def check_count(name: str, count: int | None) -> None:
    if count is not None:
        whole_number(name, count, 1, MAX_COUNT)


def thread_count(threads: int | None) -> int:
    """The number that was asked for, or the usual one."""
    check_count("threads", threads)
    return int(threads or usual_count())


@dataclass(frozen=True)
class Courier:
    """Packs long runs of items, such as frames, to travel in a task or a result. It may be part of a task itself."""

    folder: Path | None = None
    """Where all the processes can keep files, so that a run needn't fit in memory."""

    def pack(self, items: Iterable[Task]) -> Iterable[Task]:
        """The result may be read any number of times, and a last time through `unpack`."""
        if self.folder is None:
            return list(items)
        path, count = self.folder / os.urandom(8).hex(), 0
        action = f"keep frames in {self.folder.parent} (set TMPDIR to use another folder)"
        with os_errors_as(OutputError, action):
            path.touch(exist_ok=False)
        for item in items:  # whose own errors are no fault of the folder
            with os_errors_as(OutputError, action), path.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
            count += 1
        return _Parcel(path, count)


@dataclass(frozen=True)
class _Parcel(Generic[Task]):
    path: Path
    count: int

    def __iter__(self) -> Iterator[Task]:
        with self.path.open("rb") as file:
            for _ in range(self.count):
                yield pickle.load(file)


@contextmanager
def unpack(parcel: Iterable[Task]) -> Iterator[Iterator[Task]]:
    """Gives the items that a `Courier` packed, and then frees the room that they took."""
    try:
        yield iter(parcel)
    finally:
        if isinstance(parcel, _Parcel):
            parcel.path.unlink(missing_ok=True)


class Workers:
    """Runs tasks in this process. `open_workers` gives the kinds that run them elsewhere."""

    threads: int | None = None
    """How many threads a task should use, or None for the usual number."""
    courier = Courier()
    remote = False

    @property
    def count(self) -> int:
        """How many tasks run at once."""
        return 1

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Gives results in the order of `tasks`, which it takes only as room frees up: two for each worker.

        The function, tasks and results must be picklable. A task may run twice. Its exception is raised here.
        Threads that call this at once share the room.
        """
        return map(function, tasks)


class _Remote(Workers):
    remote = True

    def __init__(
        self,
        submit: Callable[[Callable[[], Any]], Any],
        count: Callable[[], int],
        failures: dict[type[BaseException], str],
        threads: int,
        courier: Courier,
    ) -> None:
        self._submit, self._count, self._failures = submit, count, failures
        self.threads, self.courier = threads, courier
        self._callers: set[int] = set()

    @property
    def count(self) -> int:
        return self._count()

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        futures: deque[Any] = deque()
        self._callers.add(caller := threading.get_ident())
        try:
            for task in tasks:
                futures.append(self._submit(partial(function, task)))
                while futures and (futures[0].done() or len(futures) >= self._room()):
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()
        except tuple(self._failures) as error:
            raise WorkerError(next(text for kind, text in self._failures.items() if isinstance(error, kind))) from error
        finally:
            self._callers.discard(caller)
            for future in futures:
                future.cancel()

    def _room(self) -> int:
        return _IN_FLIGHT_PER_WORKER * self.count // max(len(self._callers), 1)


@contextmanager
def open_workers(jobs: int = 1, cluster: str | None = None, notify: Notify | None = None) -> Iterator[Workers]:
    """Gives `jobs` local processes, or the workers of the Dask scheduler at `cluster`. One job runs in this process.

    `notify`, which must be picklable, is told why nothing seems to happen yet.
    """
    jobs = whole_number("jobs", jobs, 1, MAX_COUNT)
    check_kind("cluster", cluster, str | None, "an address")
    if cluster is not None and jobs > 1:
        raise SettingsError("a cluster has its own workers, so drop either jobs or cluster")
    with ExitStack() as stack:
        if cluster is not None:
            yield _connect(cluster, notify, stack)
        else:
            yield _start_processes(jobs, notify, stack) if jobs > 1 else Workers()


class _Process(SpawnProcess):
    terminate = SpawnProcess.kill  # it is deaf to SIGTERM, and a broken pool waits for all its workers to end


class _Context(SpawnContext):
    """A fork would lack the threads of onnxruntime's pools."""

    Process = _Process


def _start_processes(jobs: int, notify: Notify | None, stack: ExitStack) -> Workers:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    jobs = min(jobs, _MOST_ON_WINDOWS) if sys.platform == "win32" else jobs
    folder = stack.enter_context(private_folder())
    context = _Context()
    lifeline, held = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _prepare_process, (lifeline, folder, context.Semaphore(), notify))
    stack.callback(pool.shutdown, cancel_futures=True)
    stack.enter_context(lifeline)
    stack.enter_context(held)
    return _Remote(
        _deaf_to_interrupts()(pool.submit),
        lambda: jobs,
        {BrokenProcessPool: "a worker process died, perhaps for lack of memory"},
        max(available_cores() // jobs, 1),
        Courier(folder),
    )


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Processes started meanwhile inherit the mask, so that a signal to the group leaves their parent to finish."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _prepare_process(lifeline: Any, folder: Path, first: Any, notify: Notify | None) -> None:
    """A worker ends as soon as its parent closes the lifeline or dies, even in the middle of a task."""

    def end_with_parent() -> None:
        lifeline.poll(None)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no masks
    threading.Thread(target=end_with_parent, daemon=True).start()
    if notify:
        from lfpcodec.kernels.jit import compiling_notice

        _for_life.enter_context(compiling_notice(lambda: first.acquire(block=False) and notify(COMPILING)))


_for_life = ExitStack()
atexit.register(_for_life.close)  # or it closes after numba has gone, with a traceback


def _connect(address: str, notify: Notify | None, stack: ExitStack) -> Workers:
    try:
        import dask.config
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError, FutureCancelledError
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise SettingsError("a cluster needs Dask, so install lfpcodec with its cluster extra") from None
    # Frames travel inside their tasks, because Dask can't recover scattered data from a dead worker.
    stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
    log = logging.getLogger("distributed.client")  # it prints tracebacks of the failures that it goes on to raise
    stack.callback(log.setLevel, log.level)
    log.setLevel(logging.CRITICAL)
    try:
        client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, RuntimeError) as error:
        raise WorkerError(f"can't reach a Dask scheduler at {address!r}: {error}") from error
    if notify and not client.nthreads():
        notify("Waiting for the cluster's first worker.")
    lost = (ClosedClientError, CommClosedError, FutureCancelledError)
    return _Remote(
        partial(client.submit, pure=False),
        lambda: max(sum(client.nthreads().values()), 1),
        {
            KilledWorker: "several workers died on the same task, perhaps for lack of memory",
            **dict.fromkeys(lost, f"the connection to the Dask scheduler at {address!r} was lost"),
        },
        1,
        Courier(),
    )
