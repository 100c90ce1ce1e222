"""Runs independent pieces of one frame's work at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def together(tasks: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Runs tasks that share nothing that they change. The first should be the longest."""
    if threads == 1 or len(tasks) == 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(task) for task in tasks[1:]]
        results = [tasks[0]()]
        taken = {at: tasks[at + 1]() for at in reversed(range(len(others))) if others[at].cancel()}
        return results + [taken[at] if at in taken else other.result() for at, other in enumerate(others)]
