"""Runs a search over a frame's tiles on several threads, with the same result as on one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue


def run_wavefront(rows: int, columns: int, threads: int, search: Callable[[int, int], None]) -> None:
    """Calls `search(row, column)` once the tiles to its left and above right are done."""
    done: list[SimpleQueue[int]] = [SimpleQueue() for _ in range(rows)]

    def run_rows(first: int) -> None:
        try:
            for row in range(first, rows, threads):
                above = 0 if row else columns
                for column in range(columns):
                    while above < min(column + 2, columns):
                        above = done[row - 1].get()
                    search(row, column)
                    done[row].put(column + 1)
        except BaseException:
            for row in range(first, rows, threads):  # or the other threads would wait for ever
                done[row].put(columns)
            raise

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(run_rows, first) for first in range(1, min(threads, rows))]
        run_rows(0)
        for other in others:
            other.result()
