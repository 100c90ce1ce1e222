"""The tables that `lfpcodec bench` prints."""

from lfpcodec.eval.benchmarks.bench import Benchmark, Timing
from lfpcodec.eval.benchmarks.stages import OTHER, STAGES
from lfpcodec.eval.report.document import Table, cell, cost_table, megabytes


def bench_tables(found: Benchmark) -> list[Table]:
    tables = [
        _speeds(found),
        _stages("Encoding", {name: coding.encode for name, coding in found.modes.items()}),
        _stages("Decoding", {name: coding.decode for name, coding in found.modes.items()}),
        cost_table("Predictors alone, on source frames", found.predictors),
    ]
    return [table for table in tables if table.rows]


def _speeds(found: Benchmark) -> Table:
    peers = list(found.anchors.items())[:1]
    ratios = [f"{side} / {name}" for name, _ in peers for side in ("Encode", "Decode")]
    caption = "Frames a second after start-up, and peak memory" + "".join(
        f"; ratios are to {n}'s encoding" for n, _ in peers
    )
    table = Table(caption, ["Mode", "Bytes", "Encode", "Decode", *ratios, "Encode MB", "Decode MB"])
    for name, coding in (found.modes | found.anchors).items():
        sides = coding.encode, coding.decode
        speeds = [side.frames_per_second for side in sides]
        speeds += [speed / peer.encode.frames_per_second for _, peer in peers for speed in speeds]
        memory = (megabytes(side.peak_memory) for side in sides)
        table.rows.append([name, f"{coding.bytes:,}", *(f"{speed:,.1f}" for speed in speeds), *memory])
    return table


def _stages(title: str, timings: dict[str, Timing]) -> Table:
    table = Table(f"{title}, milliseconds a frame", ["Stage", *timings])
    for stage in (*STAGES, OTHER):
        if any(stage in timing.stages for timing in timings.values()):
            table.rows.append([stage, *(cell(timing.stages.get(stage), ",.1f") for timing in timings.values())])
    if table.rows:
        table.rows.append(["total", *(f"{1000 / timing.frames_per_second:,.1f}" for timing in timings.values())])
    return table
