"""The decoder gives the encoder's frames on any number of threads and any processor, whatever it is fed."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import fuzz
import numpy as np
import pytest
from conformance import check
from support import SAMPLE, make_stream, read_stream, shown

from lfpcodec.bitstream.packets import frame_checksum
from lfpcodec.inference.executor import Executor
from lfpcodec.inference.reference import run_reference
from lfpcodec.inference.store import shipped_model, shipped_names

HAS_AVX2 = platform.machine() == "x86_64" and np._core._multiarray_umath.__cpu_features__["AVX2"]

CHECK_WITHOUT_AVX512 = """
import runpy, sys
from numpy._core._multiarray_umath import __cpu_features__
assert not __cpu_features__["AVX512F"]
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize(
    "options",
    [[], ["--preset", "fast", "--low-delay"], ["--preset", "slow"], ["--max-error", 1], ["--predictor", "previous"]],
    ids=str,
)
def test_threads_change_nothing(options, cli, here):
    for threads in (1, 2):
        outputs = [f"{threads}.lfp", "--recon", f"r{threads}.y4m"]
        cli("encode", SAMPLE, *outputs, *options, "--frames", 5, "--threads", threads)
        cli("decode", f"{threads}.lfp", f"d{threads}.y4m", "--threads", 3 - threads)
    assert (here / "1.lfp").read_bytes() == (here / "2.lfp").read_bytes()
    assert len({path.read_bytes() for path in here.glob("*.y4m")}) == 1


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """Small streams of every kind by their paths, with the checksums of the encoder's frames."""
    folder, made = tmp_path_factory.mktemp("streams"), {}
    for name, settings in fuzz.SEEDS.items():
        data, packets = make_stream(**settings)
        (folder / name).write_bytes(data)
        made[folder / name] = [str(frame_checksum(frame.planes)) for frame in shown(packets)]
    return made


def test_the_reference_executor_gives_the_same_frames(streams, monkeypatch):
    networks = set()

    def run(executor, inputs):
        networks.add(id(executor.network))
        return run_reference(executor.network, *inputs)

    monkeypatch.setattr(Executor, "_run", run)
    for path, checksums in streams.items():
        assert [str(frame_checksum(frame.planes)) for frame in read_stream(path.read_bytes())] == checksums
    assert len(networks) >= 3


def test_a_platform_that_computes_differently_writes_nothing(cli, refused, here, monkeypatch):
    cli("encode", SAMPLE, "s.lfp", "--frames", 1)
    exact = Executor._run
    monkeypatch.setattr(Executor, "_run", lambda executor, inputs: tuple(out ^ 1 for out in exact(executor, inputs)))
    for name in shipped_names():
        monkeypatch.setattr(shipped_model(name), "_executors", {})
    assert "known-answer test" in refused("encode", SAMPLE, "other.lfp")
    assert "known-answer test" in refused("decode", "s.lfp", "out.y4m")


@pytest.fixture(scope="module")
def other_build():
    """Runs Python with the kernels compiled with bounds checks and for AVX2. One such build serves both tests."""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    if HAS_AVX2:
        environment |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}

    def run(*words, under=()):
        result = subprocess.run([*under, sys.executable, *words], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_fuzzing_with_bounds_checks(streams, other_build):
    outcomes = other_build(Path(fuzz.__file__), "1", "400", *streams)
    assert "accepted" in outcomes and "refused" in outcomes


@pytest.mark.skipif(not (HAS_AVX2 and shutil.which("valgrind")), reason="needs valgrind on x86-64")
def test_a_processor_with_only_avx2_decodes_conformance_streams(other_build):
    stems = ["low-delay-fast", "rgb", "alpha", "crnn", "lossless-medium", "near-lossless-fast"]
    names = [f"format1/{stem}" for stem in stems] + ["format2/lossless-fields", "format2/near-lossless"]
    passed = [f"{name}: ok" for name in names]
    assert other_build(check.__file__, *names).splitlines() == passed  # compiling under valgrind takes ages
    valgrind = ["valgrind", "--tool=none", "--quiet"]
    assert other_build("-c", CHECK_WITHOUT_AVX512, check.__file__, *names, under=valgrind).splitlines() == passed
