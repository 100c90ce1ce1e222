"""Reading a video shares FFmpeg's log with other threads, and with a program that uses PyAV itself."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import av
import pytest
from support import read_video, write_with_pyav

from lfpcodec import InputError


class Interrupted(io.BytesIO):
    """A file that calls `meanwhile` the first time that FFmpeg reads from it."""

    def __init__(self, data, meanwhile):
        super().__init__(data)
        self._pending = [meanwhile]

    def read(self, size=-1):
        if size > 1000 and self._pending:
            self._pending.pop()()
        return super().read(size)


@pytest.fixture
def intact(here):
    write_with_pyav("in.mkv", "ffv1", "yuv420p", options={"level": "3"})
    yield (here / "in.mkv").read_bytes()
    av.logging.set_level(None)


@pytest.fixture
def damaged(intact):
    return intact[:-500] + bytes([intact[-500] ^ 1]) + intact[-499:]


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function).result()


@pytest.mark.parametrize("level", [None, av.logging.FATAL, av.logging.WARNING])
def test_another_thread_keeps_its_messages_and_its_errors(level, intact, caplog):
    def complain():
        av.logging.log(av.logging.WARNING, "ffv1", f"a warning at {level}")
        av.logging.log(av.logging.ERROR, "ffv1", f"an error at {level}")

    av.logging.set_level(level)
    assert len(read_video(Interrupted(intact, lambda: on_another_thread(complain)))) == 4
    assert caplog.messages == [f"a warning at {level}", f"an error at {level}"] * (level == av.logging.WARNING)
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (level, True)


def test_a_programs_own_capture_or_level_neither_hides_nor_invents_damage(intact, damaged):
    av.logging.set_level(av.logging.DEBUG)
    with av.logging.Capture():
        assert len(read_video(io.BytesIO(intact))) == 4
        for _ in range(2):  # PyAV would skip a repeated message
            with pytest.raises(InputError, match="damaged"):
                read_video(io.BytesIO(damaged))


def test_readers_may_overlap(intact):
    """The first to begin is the first to end, while the second is in the middle of a call to FFmpeg."""
    second_began, first_ended, second = threading.Event(), threading.Event(), []

    def wait_for_the_first():
        second_began.set()
        first_ended.wait(60)

    def begin_the_second():
        second.append(pool.submit(read_video, Interrupted(intact[:-500], wait_for_the_first)))
        second_began.wait(60)

    with ThreadPoolExecutor(1) as pool:
        try:
            assert len(read_video(Interrupted(intact, begin_the_second))) == 4
        finally:
            first_ended.set()
    assert "truncated" in str(second[0].exception())
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)
