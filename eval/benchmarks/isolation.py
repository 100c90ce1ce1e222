"""Runs a measurement in a process of its own, so that its peak memory is its own too."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from lfpcodec.errors import WorkerError
from lfpcodec.kernels.jit import compiling_notice
from lfpcodec.parallel import COMPILING, Notify

Result = TypeVar("Result")


def in_fresh_process(work: Callable[[], Result], notify: Notify | None = None) -> Result:
    """If kernels had to be compiled, which takes time and memory, the work is done once more. `notify` must pickle."""
    # A spawned process would inherit its parent's peak on Linux.
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    for _ in range(2):
        with ProcessPoolExecutor(1, context, _end_with_parent) as pool:
            try:
                result, compiled = pool.submit(_watched, work, notify).result()
            except BrokenProcessPool:
                raise WorkerError("the measuring process died, perhaps for lack of memory") from None
        if not compiled:
            break
    return result


def _watched(work: Callable[[], Result], notify: Notify | None) -> tuple[Result, bool]:
    compiled = threading.Event()
    with compiling_notice(compiled.set), compiling_notice(lambda: notify and notify(COMPILING)):
        return work(), compiled.is_set()


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


def peak_memory() -> dict[str, float]:
    """This process's largest resident size so far in bytes, as a figure. Windows doesn't give it."""
    if sys.platform == "win32":
        return {}
    import resource

    return {
        "peak_memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    }
