"""Runs a search over a frame's tiles on several threads, with the same result as on one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore


def run_wavefront(rows: int, columns: int, threads: int, search: Callable[[int, int], None]) -> None:
    """Calls `search(row, column)` once the tiles to its left and above right are done."""
    done = [Semaphore(0) for _ in range(rows)]

    def run_rows(first: int) -> None:
        try:
            for row in range(first, rows, threads):
                for column in range(columns):
                    for _ in range(1 + (column == 0) if row else 0):
                        done[row - 1].acquire()
                    search(row, column)
                    done[row].release(1 + (column == columns - 1))
        except BaseException:
            for row in range(first, rows, threads):  # or the other threads would wait for ever
                done[row].release(columns + 1)
            raise

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(run_rows, first) for first in range(1, min(threads, rows))]
        run_rows(0)
        for other in others:
            other.result()
