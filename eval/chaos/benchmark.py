"""Times `approximate_entropy` beside the antropy package's. Run it as `python -m lfpcodec.eval.chaos.benchmark`."""

import time
import timeit
from functools import partial

import numpy as np

from lfpcodec.eval.chaos.entropy import approximate_entropy

BITS = 8192


def main() -> None:
    from antropy import app_entropy

    bits = np.random.default_rng(0).integers(0, 2, BITS).astype(np.uint8)
    for m in (2, 4, 8):
        calls = {200: partial(approximate_entropy, bits, m), 1: partial(app_entropy, bits, m, 0.5)}
        difference = abs(np.subtract(*(call() for call in calls.values())))
        ours, theirs = (
            min(timeit.repeat(call, timer=time.process_time, number=n, repeat=3)) / n for n, call in calls.items()
        )
        times = f"{ours * 1e3:.3f} ms against {theirs * 1e3:.0f} ms, {theirs / ours:,.0f} times as fast"
        print(f"m = {m}: {times}; they differ by {difference:.0e}")


if __name__ == "__main__":
    main()
