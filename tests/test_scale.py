"""Local processes and a Dask cluster give the bytes of a serial run."""

import io
import os
import signal
import socket
import subprocess
import sys
from multiprocessing import active_children
from operator import length_hint
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from support import COMMAND, Pipe, assert_same, make_frames, make_stream, read_stream, shown, wait_for, y4m_bytes

import lfpcodec
from lfpcodec import EncoderSettings, StreamError, StreamReader, VideoFormat, WorkerError, open_workers
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model
from lfpcodec.video.format import parse_rate


@pytest.fixture(scope="module")
def workers():
    with open_workers(jobs=2) as pool:
        yield pool


def encoded(frames, workers=None, **settings):
    file, recon, packets = io.BytesIO(), io.BytesIO(), []
    lfpcodec.encode(frames, file, EncoderSettings(**settings), recon=recon, workers=workers, on_packet=packets.append)
    assert all(np.array_equal(packet.coded.source[0], frames[packet.coded.index].planes[0]) for packet in packets)
    return file.getvalue(), recon.getvalue()


def test_results_keep_their_order_and_few_tasks_are_in_flight(workers):
    tasks = iter(range(0, -30, -1))
    for number, result in enumerate(workers.map(abs, tasks)):
        assert result == number and 30 - length_hint(tasks) <= number + 4
    with pytest.raises(lfpcodec.SettingsError, match="fps must be"):
        list(workers.map(parse_rate, ["25", "fast"]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"low_delay": True, "preset": "fast"},
        {"lossless": True},
        {"max_error": 2},
        {"bitrate": 40},
        {"keyint": 1},
        {"keyint": 99},
    ],
    ids=str,
)
def test_jobs_change_nothing(settings, workers):
    frames, settings = make_frames(VideoFormat.of(24, 16), 14), {"keyint": 4, **settings}
    stream, recon = encoded(frames, **settings)
    assert encoded(frames, workers, **settings) == (stream, recon)
    output = io.BytesIO()
    lfpcodec.decode(StreamReader(Pipe(stream), workers=workers), output)
    assert output.getvalue() == recon
    assert not list(workers.courier.folder.iterdir())


@pytest.mark.parametrize("cut", [4, 5, 6, 7])
def test_a_scene_cut_near_the_edge_of_a_chunk_changes_nothing(cut, workers):
    video, random = VideoFormat.of(64, 64, "gray"), np.random.default_rng(0)
    scenes = random.integers(0, 256, (2, 64, 64), np.uint8)
    frames = [lfpcodec.Frame((scenes[int(index >= cut)],), video, index) for index in range(10)]
    assert encoded(frames, workers, keyint=5, qp=45) == encoded(frames, keyint=5, qp=45)


def test_a_model_that_does_not_ship_travels_to_the_workers(workers, here):
    crnn = shipped_model("crnn")
    Model.build(networks=crnn.networks, tables=crnn.tables, metadata=crnn.metadata | {"note": 1}).save("own.lfpm")
    frames, settings = make_frames(VideoFormat.of(16, 8, "gray"), 4), {"keyint": 2, "predictor": "own.lfpm"}
    stream, recon = encoded(frames, workers, embed=False, **settings)
    assert (stream, recon) == encoded(frames, embed=False, **settings)
    assert len(read_stream(stream, models=["own.lfpm"], workers=workers)) == 4


def test_seeking_damage_and_salvage_are_as_in_a_serial_run(workers):
    data, packets = make_stream(15, keyint=5)
    assert_same(read_stream(data, start=3, frames=9, workers=workers), shown(packets)[3:12])
    at = data.index(packets[7].data) + 3
    damaged, intact = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], shown(packets[:7] + packets[10:])
    assert_same(read_stream(damaged, frames=5, workers=workers), intact[:5])
    with pytest.raises(StreamError, match="damaged at frame 6"):
        read_stream(damaged, workers=workers)
    readers = [StreamReader(io.BytesIO(damaged), salvage=True, workers=each) for each in (None, workers)]
    for reader in readers:
        assert_same(list(reader), intact)
    assert (readers[0].lost, readers[0].damage) == (readers[1].lost, readers[1].damage)


def test_a_dead_process_is_an_error():
    with open_workers(jobs=2) as pool, pytest.raises(WorkerError, match="a worker process died"):
        list(pool.map(os._exit, [1]))
    assert not pool.courier.folder.exists()


def test_a_death_ends_the_other_workers_and_fails_the_next_task():
    others = set(active_children())

    def tasks():
        yield from ["import time; time.sleep(999)", "import os; os._exit(1)"]
        yield "pass"  # a pool watches a new process only from its next task or result on
        wait_for(lambda: set(active_children()) <= others)
        yield "pass"

    with open_workers(jobs=2) as pool, pytest.raises(WorkerError, match="a worker process died"):
        list(pool.map(exec, tasks()))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_and_their_files_go_with_their_parent(number, here):
    (here / "spool").mkdir()
    with subprocess.Popen(
        [COMMAND, "encode", "-", "s.lfp", "--jobs", "2", "--keyint", "2"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(here / "spool")},
    ) as process:
        process.stdin.write(y4m_bytes(lines=[""] * 3))
        process.stdin.flush()
        wait_for(lambda: len(list(here.glob("spool/.lfpcodec*/*"))) >= 3)  # two chunks, and a worker's result
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()  # which ends only once every worker has
    assert not list(here.glob("spool/.lfpcodec*"))


def test_options_that_conflict_or_lead_nowhere_are_named(refused, here, monkeypatch):
    (here / "in.y4m").write_bytes(y4m_bytes())
    monkeypatch.setattr("lfpcodec.parallel.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "can't reach a Dask scheduler" in refused("encode", "in.y4m", "s.lfp", "--cluster", address)
        assert "drop either" in refused("encode", "in.y4m", "s.lfp", "--cluster", address, "--jobs", 2)
        assert "jobs must be from 1" in refused("decode", "s.lfp", "out.y4m", "--jobs", 0)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "cluster extra" in refused("encode", "in.y4m", "s.lfp", "--cluster", address)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes that nothing restarts."""
    addresses = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **addresses) as scheduler:
        command = [Path(COMMAND).with_name("dask"), "worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--local-directory", tmp_path / "dask"]
        processes = {name: subprocess.Popen([*command, "--name", name], stderr=subprocess.DEVNULL) for name in "ab"}
        try:
            wait_for(lambda: len(scheduler.scheduler.running) == 2)
            yield scheduler, processes
        finally:
            for process in processes.values():
                process.kill()
                process.wait()


def test_a_cluster_survives_the_death_of_a_worker(cluster, cli, here):
    scheduler, processes = cluster
    (here / "in.y4m").write_bytes(y4m_bytes(lines=[""] * 40))
    cli("encode", "in.y4m", "serial.lfp", "--keyint", 4, "--recon", "recon.y4m")

    states = scheduler.scheduler.workers.values()

    def frames():
        for frame in lfpcodec.open_video("in.y4m"):
            if frame.index == 13:  # three chunks are out, and the workers are still starting on them
                victim = wait_for(lambda: next((state.name for state in states if state.processing), None))
                processes[victim].kill()
            yield frame

    with open_workers(cluster=scheduler.scheduler_address) as workers:
        lfpcodec.encode(frames(), "s.lfp", EncoderSettings(keyint=4), workers=workers)
    assert len(scheduler.scheduler.workers) == 1
    assert (here / "s.lfp").read_bytes() == (here / "serial.lfp").read_bytes()
    cli("decode", "s.lfp", "out.y4m", "--cluster", scheduler.scheduler_address)
    assert (here / "out.y4m").read_bytes() == (here / "recon.y4m").read_bytes()
